"""The fields and series that a topic's history holds, without reading its messages."""

from dataclasses import dataclass, field

import orjson
from django.db.models import Min

from infrastructure.times import EARLIEST, NEVER
from telemetry.history.chunks import JSON, compress, decompress, unpack_summary
from telemetry.history.field_types import MAX_FIELDS, FieldTypes
from telemetry.history.models import Kind, StoredCatalog, StoredChunk
from telemetry.history.store import MAX_FETCHED, newest_position
from telemetry.line_protocol.series import read_series
from telemetry.messages import Series
from telemetry.topic_names import pulsar_name, topic_name

MAX_SERIES = 1_000_000
WORTH_SAVING = 20  # chunks; readers add the summaries of fewer themselves
_NULL = "null"


@dataclass(slots=True)
class Catalog:
    """Each entry has the `received` that it expires by."""

    through: int = 0  # sequence number
    typed_fields: dict[str, dict[str, int]] = field(default_factory=dict)
    series_texts: dict[bytes, int] = field(default_factory=dict)

    def fields(self) -> FieldTypes:
        """By path, tags included. One that was only ever null has no type."""
        return {path: sorted(types.keys() - {_NULL}) for path, types in sorted(self.typed_fields.items())}

    def series(self) -> list[Series]:
        return list(map(read_series, self.series_texts))


def catalog_of(topic: str) -> Catalog:
    topic_key = pulsar_name(topic_name(topic))
    catalog = _stored(topic_key)
    _add_newer_chunks(catalog, topic_key)
    return catalog


def fields_seen(topic: str) -> FieldTypes:
    """Such as `{"battery.volts": ["float"]}`. Types: float, integer, string, boolean, list, object."""
    return catalog_of(topic).fields()


def save_catalog(topic_key: str, expired_before: int = EARLIEST) -> None:
    """Stores the catalog if enough is new in it, or some of it has expired."""
    stored = StoredCatalog.objects.filter(topic_key=topic_key).values_list("through", "oldest").first()
    through, oldest = stored or (0, NEVER)
    # Messages outlive their retention while their chunk has later ones, or is held.
    sent = StoredChunk.objects.filter(topic_key=topic_key, kind=Kind.SENT)
    if expired_before > EARLIEST:
        expired_before = min(expired_before, sent.aggregate(at=Min("first_received", default=NEVER))["at"])
    newer = StoredChunk.objects.filter(topic_key=topic_key, kind__in=Kind.values, last__gt=through)
    if oldest >= expired_before and newer[:WORTH_SAVING].count() < WORTH_SAVING:
        return
    catalog = _stored(topic_key)
    _add_newer_chunks(catalog, topic_key)
    series = {text.decode(): at for text, at in catalog.series_texts.items() if at >= expired_before}
    fields = {
        path: kept
        for path, types in catalog.typed_fields.items()
        if (kept := {name: at for name, at in types.items() if at >= expired_before})
    }
    oldest = min([NEVER, *series.values(), *(at for types in fields.values() for at in types.values())])
    entries = compress(orjson.dumps([fields, series]))
    values = {"through": catalog.through, "oldest": oldest, "format": JSON, "entries": entries}
    StoredCatalog.objects.update_or_create(topic_key=topic_key, defaults=values)


def _stored(topic_key: str) -> Catalog:
    stored = StoredCatalog.objects.filter(topic_key=topic_key).first()
    if stored is None:
        return Catalog()
    fields, series = orjson.loads(decompress(stored.format, bytes(stored.entries)))
    return Catalog(stored.through, fields, {text.encode(): at for text, at in series.items()})


def _add_newer_chunks(catalog: Catalog, topic_key: str) -> None:
    newest = newest_position()
    for kind in (Kind.SENT, Kind.DERIVED, Kind.CORRECTION):
        chunks = StoredChunk.objects.filter(topic_key=topic_key, kind=kind, first__lte=newest).order_by(
            "last"
        )
        summaries = chunks.values_list("last", "last_received", "format", "summary")
        after = catalog.through
        while rows := list(summaries.filter(last__gt=after)[:MAX_FETCHED]):
            for _, received, version, stored in rows:
                summary = unpack_summary(version, bytes(stored))
                _add(catalog, summary.fields, summary.series, received if kind == Kind.SENT else NEVER)
            after = rows[-1][0]
    catalog.through = newest


def _add(catalog: Catalog, fields: FieldTypes, series: list[bytes], received: int) -> None:
    for path, names in fields.items():
        if path in catalog.typed_fields or len(catalog.typed_fields) < MAX_FIELDS:
            types = catalog.typed_fields.setdefault(path, {})
            types.update({name: max(received, types.get(name, received)) for name in names or [_NULL]})
    known = catalog.series_texts
    for text in series:
        if known.get(text, EARLIEST) < received and (len(known) < MAX_SERIES or text in known):
            known[text] = received
