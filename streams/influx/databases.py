"""Topics as InfluxDB's clients see them: `/db/cpu` and `/db/rp/cpu` are measurements in a database.

The second is listed as `rp/cpu`, since clients select a listed name with no retention policy.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from infrastructure.errors import InputError, suggestion
from streams.influx.models import Database
from streams.language.patterns import matcher
from streams.language.syntax import DEFAULT_RETENTION, Measurement, Regex
from streams.measurements import measurement_name
from streams.models import Stream
from telemetry.models import Topic
from telemetry.topic_names import EVENTS_TOPIC, is_reserved, topic_name

MAX_DATABASES = 1_000


class Source(NamedTuple):
    name: str  # as results show it
    topic: str


class _Place(NamedTuple):
    database: str
    retention: str
    measurement: str
    topic: str

    @property
    def listed(self) -> str:
        return (
            self.measurement
            if self.retention == DEFAULT_RETENTION
            else f"{self.retention}/{self.measurement}"
        )


def topic_prefix(database: str, retention: str = "") -> str:
    """What comes before the measurement in the topics that a write goes to."""
    prefix = database if retention in ("", DEFAULT_RETENTION) else f"{database}/{retention}"
    if not database:
        raise InputError("database is required")
    if "/" in database + retention or topic_name(f"/{prefix}") != f"/{prefix}":
        raise InputError(f'invalid name "{prefix}": it cannot hold a slash or end in a space')
    if is_reserved(f"/{prefix}/any"):
        raise InputError(
            f'invalid name "{database}": "tidegate" and names that start with "tidegate_" are reserved'
        )
    return prefix


def create_database(name: str) -> None:
    topic_prefix(name)
    if not Database.objects.filter(name=name).exists():
        if Database.objects.count() >= MAX_DATABASES:
            raise InputError(f"there are {MAX_DATABASES} databases already, which is the limit")
        Database.objects.get_or_create(name=name)


def database_names() -> list[str]:
    created = Database.objects.values_list("name", flat=True)
    return sorted({*created, *(place.database for place in _places())})


def retention_policies(database: str) -> dict[str, int | None]:
    """Each with the shortest time for which one of its topics keeps messages. None is for ever."""
    if database:
        _check_exists(database)
    derived = {EVENTS_TOPIC, *Stream.objects.values_list("target", flat=True)}  # these never expire
    lengths: dict[str, list[int | None]] = defaultdict(list)
    for topic in Topic.objects.only("name", "retention"):
        if database in ("", (place := _place(topic.name)).database):
            policy = place.retention if database else DEFAULT_RETENTION
            lengths[policy].append(None if topic.name in derived else topic.kept_for)
    default = lengths.pop(DEFAULT_RETENTION, [Topic().kept_for])
    return {
        policy: min((length for length in its if length is not None), default=None)
        for policy, its in [(DEFAULT_RETENTION, default), *sorted(lengths.items())]
    }


def selected_sources(measurements: Sequence[Measurement], database: str, retention: str) -> list[Source]:
    """What a SELECT reads, in order of name."""
    sources = set()
    for measurement in measurements:
        if isinstance(measurement.name, Regex):
            sources.update(_matching(measurement, database, retention or DEFAULT_RETENTION))
            continue
        topic = measurement.topic(database, retention)
        if measurement.is_topic or Topic.objects.filter(name=topic).exists():
            sources.add(Source(measurement.name, topic))
        else:
            found = _matching(measurement, database, retention or DEFAULT_RETENTION)
            sources.update(found or [Source(measurement.name, topic)])
    return sorted(sources)


def shown_sources(measurements: Sequence[Measurement], database: str) -> list[Source]:
    """What a SHOW describes: as in InfluxDB, a measurement in every retention policy unless one is named."""
    found = {
        source
        for each in measurements or [Measurement(Regex(""))]
        for source in _matching(each, database, "")
    }
    return sorted(found)


def _matching(measurement: Measurement, database: str, retention: str) -> list[Source]:
    """With no database, every topic is a measurement, under its whole name."""
    database, retention = measurement.database or database, measurement.retention or retention
    name = measurement.name
    if isinstance(name, Regex):
        matches = matcher(name.pattern)
    elif measurement.is_topic or not database:
        topic = measurement.topic()
        return [Source(name, topic)] if Topic.objects.filter(name=topic).exists() else []
    else:
        matches = name.__eq__
    if not database:
        return [Source(place.topic, place.topic) for place in _places() if matches(place.topic)]
    _check_exists(database)
    # As in InfluxDB, a name or pattern with no slash stays within the policy.
    by_path = "/" in name.pattern or not retention if isinstance(name, Regex) else "/" in name
    found = []
    for place in _places():
        if place.database == database and by_path and matches(place.listed):
            found.append(Source(place.listed, place.topic))
        elif place.database == database and retention in ("", place.retention) and matches(place.measurement):
            found.append(Source(place.measurement if retention or not by_path else place.listed, place.topic))
    return found


def _check_exists(database: str) -> None:
    if not database:
        raise InputError("database name required")
    if database not in (names := database_names()):
        hint = suggestion(database, names)
        raise InputError(f"database not found: {database}{hint and '.'}{hint}")


def _places() -> list[_Place]:
    return list(map(_place, Topic.objects.values_list("name", flat=True)))


def _place(topic: str) -> _Place:
    """A topic of one level is in the database of that name, and keeps its slash."""
    database, retention, measurement = measurement_name(topic)
    return _Place(database or topic[1:], retention or DEFAULT_RETENTION, measurement, topic)
