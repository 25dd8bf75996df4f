"""Finds files that cover the same time on one topic and device, as separate runs of one vehicle do."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

from infrastructure.errors import InputError
from infrastructure.times import to_iso
from telemetry.files.input_file import InputFile
from telemetry.files.rows import Rows
from telemetry.messages import Batch
from telemetry.reading.reader import SERIES, read_devices
from telemetry.topics import TopicSettings


class Overlaps:
    def __init__(self) -> None:
        # By topic and device, then by file: the first time and the last.
        self._spans: dict[tuple[str, str | None], dict[InputFile, tuple[int, int]]] = defaultdict(dict)

    def watch(
        self, file: InputFile, source: Iterator[Rows], topics: Mapping[str, TopicSettings]
    ) -> Iterator[Rows]:
        for rows in source:
            for batch in rows.in_order().batches():
                assert isinstance(batch, Batch)
                keyed_by = topics[batch.topic].device_field if batch.series is None else SERIES
                devices, times = read_devices(batch, keyed_by), batch.received_each()
                firsts = dict(zip(reversed(devices), reversed(times), strict=True))
                for device, last in dict(zip(devices, times, strict=True)).items():
                    spans = self._spans[batch.topic, device]
                    so_far = spans.get(file, (last, last))
                    spans[file] = min(so_far[0], firsts[device]), max(so_far[1], last)
            yield rows

    def check(self) -> None:
        """One file may begin at the moment at which another ends."""
        for (topic, device), spans in self._spans.items():
            for one, other in pairwise(sorted(spans, key=spans.__getitem__)):
                if spans[other][0] < spans[one][1]:
                    whose = f' for "{device}"' if device else ""
                    raise InputError(
                        f"{one.name} and {other.name} both have messages on {topic}{whose} around "
                        f"{to_iso(spans[other][0])}, and a backtest would mix them as one device's. "
                        "To take each file as a run of its own, use `tidegate verify`."
                    )
