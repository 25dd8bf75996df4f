"""A topic's tags and fields, in InfluxDB's terms."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from infrastructure.times import EARLIEST, NEVER
from streams.influx.results import Allowance
from telemetry.fields import read_field
from telemetry.history.catalog import Catalog, catalog_of
from telemetry.history.reading import device_field_of, read_messages, read_records
from telemetry.models import LastValues
from telemetry.values import as_number

_TYPES = ("float", "integer", "string", "boolean")  # a field that has had several is shown as the first
MAX_SAMPLED = 1000


@dataclass
class Schema:
    """A JSON topic has one tag: its device field."""

    topic: str

    @cached_property
    def device_field(self) -> str:
        return device_field_of(self.topic)

    @cached_property
    def _catalog(self) -> Catalog:
        return catalog_of(self.topic)

    @cached_property
    def tag_sets(self) -> list[dict[str, str]]:
        """One for each series."""
        if self._catalog.series_texts or not self.device_field:
            return [series.tags for series in self._catalog.series()] or [{}]
        devices = LastValues.objects.filter(topic=self.topic).values_list("device", flat=True)
        return [{self.device_field: device} for device in devices]

    def tag_sets_between(
        self, start: int | None, end: int | None, allowance: Allowance
    ) -> Iterator[dict[str, str]]:
        """Those with a message in that time. Unlike the rest, this reads the messages."""
        seen = set()
        for message in read_messages(
            self.topic, EARLIEST if start is None else start, NEVER if end is None else end
        ):
            allowance.check_time()
            series = message.series
            if (name := series.device if series else message.device) not in seen:
                seen.add(name)
                yield series.tags if series else {self.device_field: name} if name else {}

    @cached_property
    def tag_keys(self) -> set[str]:
        if not self._catalog.series_texts:
            return {self.device_field} - {""}
        return set().union(*self.tag_sets)

    @cached_property
    def field_types(self) -> dict[str, str]:
        """A list is shown as a string."""
        shown = {}
        for name, types in self._catalog.fields().items():
            is_tag = name in self.tag_keys and (types == ["string"] or name == self.device_field)
            if types and not is_tag and name != "time":
                shown[name] = next((each for each in _TYPES if each in types), "string")
        return shown

    @cached_property
    def number_fields(self) -> set[str]:
        """With those that the newest JSON messages give as text. Line protocol says itself what is a string."""
        found = {name for name, kind in self.field_types.items() if kind in ("float", "integer")}
        texts = [name for name, kind in self.field_types.items() if kind == "string"]
        if texts and not self._catalog.series_texts:
            newest = next(read_records(self.topic, EARLIEST, NEVER, newest_first=True), [])[:MAX_SAMPLED]
            for name in texts:
                kinds = {type(as_number(read_field(record[3], name))) for record in newest}
                if str not in kinds and kinds & {int, float}:
                    found.add(name)
        return found
