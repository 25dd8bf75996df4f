"""A topic's tags and fields, in InfluxDB's terms."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from infrastructure.times import EARLIEST, NEVER
from streams.influx.columns import values
from streams.influx.results import Allowance
from telemetry.history.catalog import MAX_SERIES, Catalog, catalog_of
from telemetry.history.columns import scan
from telemetry.history.reading import device_field_of
from telemetry.line_protocol.series import read_series
from telemetry.messages import Series
from telemetry.models import LastValues
from telemetry.values import as_number, number_in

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
    def series(self) -> list[Series]:
        """Those of its points, if the catalog could hold them all."""
        return self._catalog.series() if len(self._catalog.series_texts) < MAX_SERIES else []

    @cached_property
    def tag_sets(self) -> list[dict[str, str]]:
        """One for each series."""
        if self._catalog.series_texts or not self.device_field:
            return [series.tags for series in self._catalog.series()] or [{}]
        return [{self.device_field: device} for device in self._devices]

    @cached_property
    def _devices(self) -> list[str]:
        return list(LastValues.objects.filter(topic=self.topic).values_list("device", flat=True))

    @cached_property
    def devices_by_number(self) -> dict[object, list[str]]:
        """The known ones, by the number that their names spell."""
        found = defaultdict(list)
        for device in self._devices:
            found[number_in(device)].append(device)
        return found

    def tag_sets_between(
        self, start: int | None, end: int | None, allowance: Allowance
    ) -> Iterator[dict[str, str]]:
        """Those with a message in that time, perhaps more than once. Unlike the rest, this reads the messages."""
        start, end = EARLIEST if start is None else start, NEVER if end is None else end
        for frame in scan(self.topic, [], start, end, also=("series", "device")):
            allowance.check_time()
            for series, device in frame.select("series", "device").unique().iter_rows():
                yield (
                    read_series(series.encode()).tags
                    if series
                    else {self.device_field: device}
                    if device
                    else {}
                )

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
            found |= {
                name for name, kinds in self._sampled(texts) if str not in kinds and kinds & {int, float}
            }
        return found

    def holds(self, name: str) -> str:
        """Of a field: "numbers" if it has any, even as text; or else what it has in their place."""
        if self.field_types[name] != "string":
            return "booleans" if self.field_types[name] == "boolean" else "numbers"
        [(_, kinds)] = self._sampled([name])
        others = [
            word for kind, word in ((list, "lists"), (bool, "booleans"), (str, "text")) if kind in kinds
        ]
        return others[0] if others and not kinds & {int, float} else "numbers"

    def _sampled(self, names: list[str]) -> Iterator[tuple[str, set[type]]]:
        """The types in the newest messages, with text read as numbers."""
        newest, wanted = [], MAX_SAMPLED
        for frame in scan(self.topic, names, also=("sequence",), newest_first=True):
            newest.append(frame.top_k(wanted, by=["time", "sequence"]))
            if not (wanted := wanted - newest[-1].height):
                break
        for name in names:
            yield name, {type(as_number(value)) for frame in newest for value in values(frame, name)}
