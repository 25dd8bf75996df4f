"""A period's events, summed up by trigger, device and attribute. Times are seconds, and Polars does the sums."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl
from django.db.models import FloatField, Func, Min, Q, QuerySet
from django.db.models.functions import Coalesce

from data_collection.effects import EndReason
from data_collection.loading import load_triggers
from data_collection.models import Event, TriggerVersion
from infrastructure.errors import InputError
from infrastructure.times import SECOND, parse_time, to_datetime
from telemetry.devices import DeviceSettings
from telemetry.models import LastValues, Topic
from telemetry.models.devices import filter_where, load_devices
from telemetry.topic_names import pulsar_name
from telemetry.where import Where, attribute_values
from workbench.weekly.flapping import Flapping, find_flapping

MAX_EVENTS = 1_000_000
USUAL_ATTRIBUTE = "site"
_AT_ONCE = 20_000
_COLUMNS: dict[str, Any] = {
    "id": pl.Int64,
    "trigger": pl.String,
    "device": pl.String,
    "is_open": pl.Boolean,
    "end_reason": pl.String,
    **dict.fromkeys(("fired", "end", "received", "acknowledged"), pl.Float64),
}


@dataclass(frozen=True, slots=True)
class Row:
    name: str  # empty for events that have no trigger, device or such attribute
    events: int
    acknowledged: int
    median_to_acknowledge: float | None
    longest_to_acknowledge: float | None
    time_open: float
    median_open: float | None
    availability: float | None  # a share; None where no trigger watches for silence


@dataclass(frozen=True, slots=True)
class Figures:
    where: Where
    total: Row
    triggers: list[Row]
    devices: list[Row]
    groups: list[Row]
    attribute: str  # of the groups
    attributes: list[str]
    flapping: list[Flapping]
    is_simulated: bool
    has_other_kind: bool  # there are also real events, or simulated ones


class _Seconds(Func):
    """Since 1970. To make datetimes of them would take ten times as long as all the rest."""

    template = "EXTRACT(EPOCH FROM %(expressions)s)::float8"
    output_field = FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **more: Any) -> Any:
        return self.as_sql(compiler, connection, template="(julianday(%(expressions)s) - 2440587.5) * 86400")


def work_out(
    start: int, end: int, where: Where, attribute: str = "", simulated: bool | None = None
) -> Figures:
    """Real and simulated events are never mixed. Unless told, it takes the simulated only if there are no others."""
    end = max(start, min(end, time.time_ns()))
    lasting = (
        Q(fired_datetime__gte=to_datetime(start)) | Q(is_open=True) | Q(end_datetime__gt=to_datetime(start))
    )
    stored = Event.objects.filter(lasting, fired_datetime__lt=to_datetime(end), retracted=False).order_by()
    stored = filter_where(stored, where)
    has = {kind: stored.filter(simulated=kind).exists() for kind in (False, True)}
    simulated = has[True] and not has[False] if simulated is None else simulated
    first, last = start // 10**6 / 1000, end / SECOND
    events = _with_lengths(_read(stored.filter(simulated=simulated)), first, last)

    listed = {one.name: one for one in load_devices() if where.matches(one.attributes)}
    available = _availability(events, listed, where, simulated, first, last)
    names = sorted({name for one in listed.values() for name in one.attributes})
    attribute = attribute or _usual_attribute(listed, names)
    present = {name for name, one in listed.items() if not one.retired}
    groups = _groups({*events["device"].unique(), *available["device"], *present}, listed, attribute)
    everyone, by_device = pl.lit("").alias("name"), pl.col("device").alias("name")
    return Figures(
        where=where,
        total=(_rows(events.with_columns(everyone), available.with_columns(everyone)) or [_NOTHING])[0],
        triggers=_rows(events.rename({"trigger": "name"}), available.clear().with_columns(by_device)),
        devices=_rows(events.with_columns(by_device), available.with_columns(by_device)),
        groups=_rows(events.join(groups, "device"), available.join(groups, "device")) if attribute else [],
        attribute=attribute,
        attributes=names,
        flapping=find_flapping(events.filter("is_new", pl.col("trigger") != "")),
        is_simulated=simulated,
        has_other_kind=has[not simulated],
    )


_NOTHING = Row("", 0, 0, None, None, 0, None, None)


def _read(stored: QuerySet[Event]) -> pl.DataFrame:
    if stored[MAX_EVENTS:].exists():
        raise InputError(f"That is over {MAX_EVENTS:,} events. Choose a shorter period, or fewer devices.")
    times = map(_Seconds, ("fired_datetime", "end_datetime", "received_datetime", "acknowledged_at"))
    key = Coalesce("trigger__key", "trigger_key")  # as it is named now
    rows = stored.values_list("id", key, "device", "is_open", "end_reason", *times).iterator(_AT_ONCE)
    frames = [pl.DataFrame(schema=_COLUMNS)]
    while some := list(islice(rows, _AT_ONCE)):
        frames.append(pl.DataFrame(dict(zip(_COLUMNS, zip(*some, strict=True), strict=True)), _COLUMNS))
    # A rise clears the acknowledgement, and the first one is what counts.
    earlier = {
        pk: parse_time(moment) / SECOND
        for pk, rises in stored.filter(rises__isnull=False).values_list("id", "rises")
        for rise in reversed(rises or [])
        if (moment := rise.get("acknowledged_at"))
    }
    first = pl.col("id").replace_strict(earlier, default=pl.col("acknowledged"), return_dtype=pl.Float64)
    return pl.concat(frames).with_columns(acknowledged=first).with_columns(pl.col(pl.Float64).round(3))


def _with_lengths(events: pl.DataFrame, first: float, last: float) -> pl.DataFrame:
    """One that fired before the period is not `new`, and adds only to the time open."""
    fired, received, acknowledged = pl.col("fired"), pl.col("received"), pl.col("acknowledged")
    until = pl.when("is_open").then(last).otherwise("end").clip(first, last)
    # Nobody could answer before it was recorded, unless it was brought in with its acknowledgement.
    known = pl.when(received <= acknowledged).then(received).otherwise(fired)
    return events.with_columns(
        is_new=fired >= first,
        until=until,
        open=(until - fired.clip(first)).clip(0),
        waited=pl.when(fired >= first).then((acknowledged - known).clip(0)),
    )


def _rows(events: pl.DataFrame, available: pl.DataFrame) -> list[Row]:
    """By the column `name`, those with most events first."""
    waited, length = pl.col("waited"), pl.col("open")
    sums = events.group_by("name").agg(
        events=pl.col("is_new").sum(),
        acknowledged=waited.count(),
        median_to_acknowledge=waited.median(),
        longest_to_acknowledge=waited.max(),
        time_open=length.sum(),
        median_open=length.median(),
    )
    shares = available.group_by("name").agg(pl.col("availability").mean())
    both = sums.join(shares, "name", "full", coalesce=True)
    both = both.with_columns(pl.col("events", "acknowledged", "time_open").fill_null(0))
    return [
        Row(*row) for row in both.sort("events", "time_open", "name", descending=[True, True, False]).rows()
    ]


def _availability(
    events: pl.DataFrame,
    listed: Mapping[str, DeviceSettings],
    where: Where,
    simulated: bool,
    first: float,
    last: float,
) -> pl.DataFrame:
    """Of the time for which a trigger has watched a device for silence, the share in which it was not silent."""
    rules = [rule for rule in load_triggers() if rule.silence and rule.creates_event]
    # It was silent from its last message on. With a condition, only the time for which that held counts.
    before = {rule.key: 0.0 if rule.condition else rule.silence / SECOND for rule in rules}
    trigger = pl.col("trigger")
    began = pl.col("fired") - trigger.replace_strict(before, default=0.0, return_dtype=pl.Float64)
    silences = events.filter(trigger.is_in(list(before)) | (pl.col("end_reason") == EndReason.HEARD.value))
    silences = silences.select("device", "until", began=began.clip(first)).sort("device", "began")
    counted_to = pl.col("until").cum_max().shift().over("device")  # two triggers may see one silence
    length = (pl.col("until") - pl.max_horizontal("began", counted_to)).clip(0)
    sums = silences.with_columns(length=length).group_by("device").agg(pl.min("began"), pl.sum("length"))
    silent = {device: length for device, _, length in sums.rows()}
    since = {device: began for device, began, _ in sums.rows()}

    versions = TriggerVersion.objects.filter(trigger__key__in=list(before)).order_by()
    made = dict(versions.values_list("trigger__key").annotate(first=Min(_Seconds("changed_at"))))
    watched: dict[str, float] = {}  # by topic: since when
    for rule in rules:
        for key in rule.topic_keys:
            watched[key] = min(watched.get(key, last), max(first, made.get(rule.key, first)))
    topics = Topic.objects.filter(pulsar_name__in=list(watched)).values("name")
    heard = filter_where(LastValues.objects.filter(topic__in=topics, simulated=simulated), where)
    expected = [(topic, one.name) for one in listed.values() if not one.retired for topic in one.expected_on]
    for topic, device in [*heard.values_list("topic", "device"), *(() if simulated else expected)]:
        since[device] = min(since.get(device, last), watched.get(pulsar_name(topic), last))
    shares = [(name, 1 - silent.get(name, 0) / (last - at)) for name, at in since.items() if at < last]
    return pl.DataFrame(shares, {"device": pl.String, "availability": pl.Float64}, orient="row")


def _usual_attribute(listed: Mapping[str, DeviceSettings], names: list[str]) -> str:
    texts = (
        name for one in listed.values() for name, value in one.attributes.items() if isinstance(value, str)
    )
    return next((name for name in names if name.casefold() == USUAL_ATTRIBUTE), None) or min(
        texts, default=""
    )


def _groups(devices: set[str], listed: Mapping[str, DeviceSettings], attribute: str) -> pl.DataFrame:
    """As in `where`, letter case does not count, and a device with a list is in each of its groups."""
    spellings: dict[str, str] = {}
    pairs = {
        (device, spellings.setdefault(value.casefold(), value))
        for device in sorted(devices)
        for value in attribute_values(listed[device].attributes if device in listed else {}, attribute)
        or [""]
    }
    return pl.DataFrame(list(pairs), {"device": pl.String, "name": pl.String}, orient="row")
