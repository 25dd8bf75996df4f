"""ArduPilot's DataFlash. pymavlink reads its formats; its own indexer may end the process on a damaged log."""

import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pymavlink.DFReader import FORMAT_TO_STRUCT, DFFormat

from infrastructure.times import DAY, MICROSECOND, MILLISECOND, SECOND
from telemetry.files.logs.log import ALL_FIELDS, CUT_OFF, DAMAGED, Log, Message, needed
from telemetry.messages import Payload

HEAD = b"\xa3\x95"  # then the type's number, then the fields
FMT = DFFormat(0x80, "FMT", 89, "BBnNZ", "Type,Length,Name,Format,Columns")
GPS_EPOCH = (315_964_800 - 18) * SECOND  # less the leap seconds, as of 2017
MAX_PADDING = 528  # bytes after the last message, in a log from a flash chip

Decoder = Callable[[Any, int], Payload]  # of the message at an offset


class DataFlash(Log):
    def open(self) -> None:
        self.content = self.mapped()
        self.formats = {FMT.type: FMT}
        for defined in self._search(FMT):
            letters, columns = defined["Format"], defined["Columns"]
            if set(letters) <= FORMAT_TO_STRUCT.keys() and len(letters) == len(columns.split(",")):
                kind = DFFormat(defined["Type"], defined["Name"], defined["Length"], letters, columns)
                if struct.calcsize(kind.msg_struct) + 3 == kind.len:
                    self.formats.setdefault(kind.type, kind)
        named = {kind.name: kind for kind in self.formats.values()}
        for units in self._search(named["FMTU"]) if "FMTU" in named else ():
            if (kind := self.formats.get(units["FmtType"])) and 0 <= units["UnitIds"].find("#") < len(
                kind.columns
            ):
                kind.instance_field = kind.columns[units["UnitIds"].find("#")]
        timed = [kind for kind in self.formats.values() if _clock(kind)]
        self.boot_time = self._boot_time(named["GPS"]) if "GPS" in named else 0
        first = next(self._walk(timed), None)
        self.start = self._time(*first) if first else 0
        tail = self.content.find(HEAD, max(0, len(self.content) - 4 * MAX_PADDING))
        last = sorted(self._time(*one) for one in self._walk(timed, max(0, tail), is_noted=False))
        self.end = last[len(last) // 2] if last else 0  # the median, since the last bytes are often damaged
        self.instances: dict[int, dict[Any, str]] = defaultdict(dict)  # the topics of each type
        for kind in timed if first else ():
            self.types[f"/{kind.name}"] = kind.name
            if self.wanted.is_at_or_below(f"/{kind.name}"):
                self._declare_instances(kind)

    def _time(self, kind: DFFormat, at: int) -> int:
        column, unit = _clock(kind) or ("", 0)
        return self.boot_time + _decoder(kind, [column])(self.content, at)[column] * unit

    def _declare_instances(self, kind: DFFormat) -> None:
        field = kind.instance_field
        samples = self._search(kind, field) if field else [{}] * bool(next(self._search(kind), None))
        for instance in (sample.get(field) for sample in samples):
            if topic := self.declare(f"/{kind.name}/{instance or ''}", kind.name):
                self.instances[kind.type][instance] = topic

    def _boot_time(self, gps: DFFormat) -> int:
        """By the first message with a GPS week. 0 with none."""
        column, unit = _clock(gps) or ("", 0)
        week, in_week = ("GWk", "GMS") if "GWk" in gps.columns else ("Week", "TimeMS")
        for fix in self._search(gps) if {column, week, in_week} <= set(gps.columns) else ():
            if 0 < fix[week] < 5000:
                return GPS_EPOCH + fix[week] * 7 * DAY + fix[in_week] * MILLISECOND - fix[column] * unit
        return 0

    def messages(self) -> Iterator[Message]:
        readers = {}
        for number, topics in self.instances.items():
            kind = self.formats[number]
            column, unit = _clock(kind) or ("", 0)
            fields = [self.topics[topic] for topic in topics.values()]
            names = needed(kind.columns, frozenset().union(*fields) if all(fields) else ALL_FIELDS)
            decode = _decoder(kind, [*names, column, kind.instance_field])
            readers[number] = decode, topics, kind.instance_field, column, unit
        content, boot_time = self.content, self.boot_time
        for kind, at in self._walk([self.formats[number] for number in readers]):
            decode, topics, instance_field, column, unit = readers[kind.type]
            payload = decode(content, at)
            if topic := topics.get(payload.get(instance_field)):
                yield boot_time + payload[column] * unit, topic, payload

    def _search(self, kind: DFFormat, distinct: str = "") -> Iterator[Payload]:
        """One type's messages, without a walk past all others. With `distinct`, one for each value of that field."""
        before, size = 0, kind.len - 3
        if distinct:
            before, size = _places(kind)[distinct]
        after = kind.len - 3 - before - size
        pattern = rb"(?s)%b\x%02x.{%d}(.{%d}).{%d}(?=%b|\xa3?\Z)" % (
            HEAD,
            kind.type,
            before,
            size,
            after,
            HEAD,
        )
        decode = _decoder(kind, [distinct] if distinct else kind.columns)
        found: Iterable[bytes] = (one[1] for one in re.finditer(pattern, self.content))
        for part in sorted(set(found)) if distinct else found:
            yield decode(bytes(3 + before) + part + bytes(after), 0)

    def _walk(
        self, kinds: list[DFFormat], at: int = 0, is_noted: bool = True
    ) -> Iterator[tuple[DFFormat, int]]:
        """Where each message of these types is. A pattern steps over the others, many times as fast as a loop."""
        others = _any_of(kind for kind in self.formats.values() if kind not in kinds)
        step = re.compile(b"(?s)(?:%b){0,4096}+(%b)?" % (others, _any_of(kinds))).match
        content, formats, file = self.content, self.formats, self.file
        while at < len(content) and (found := step(content, at)):
            if (start := found.start(1)) >= 0:
                yield formats[content[start + 2]], start
            if found.end() > at:
                file.position = at = found.end()
                continue
            if is_noted and len(content) - at > MAX_PADDING:
                self.note(DAMAGED)
            elif is_noted and HEAD.startswith(content[at : at + 2]):
                self.note(CUT_OFF)
            if (at := content.find(HEAD, at + 1)) < 0:
                return


def _any_of(kinds: Iterable[DFFormat]) -> bytes:
    by_length: dict[int, bytes] = defaultdict(bytes)
    for kind in kinds:
        by_length[kind.len - 3] += rb"\x%02x" % kind.type
    return b"%b(?:%b)" % (
        HEAD,
        b"|".join(b"[%b].{%d}" % (types, n) for n, types in by_length.items()) or b"(?!)",
    )


def _clock(kind: DFFormat) -> tuple[str, int] | None:
    """The column that counts from boot, and its unit. Logs from before 2015 count milliseconds."""
    if "TimeUS" in kind.columns:
        return "TimeUS", MICROSECOND
    column = "T" if "Week" in kind.columns else "TimeMS"
    return (column, MILLISECOND) if column in kind.columns else None


def _places(kind: DFFormat) -> dict[str, tuple[int, int]]:
    """Each field's offset and size."""
    sizes = [struct.calcsize(f"<{FORMAT_TO_STRUCT[letter][0]}") for letter in kind.format]
    return {name: (sum(sizes[:at]), sizes[at]) for at, name in enumerate(kind.columns)}


def _decoder(kind: DFFormat, wanted: list[str]) -> Decoder:
    """Gives the values that pymavlink's messages do, of the wanted fields only."""
    layout, names, conversions = "<3x", [], list[tuple[str, Callable[[Any], Any]]]()
    for name, letter in zip(kind.columns, kind.format, strict=True):
        code, multiplier, _ = FORMAT_TO_STRUCT[letter]
        if name not in wanted:
            layout += f"{struct.calcsize(f'<{code}')}x"
            continue
        layout += code
        names.append(name)
        if multiplier:
            conversions.append((name, (1 / multiplier).__rtruediv__))
        elif letter == "a":
            conversions.append((name, lambda raw: list(struct.unpack("<32h", raw))))
        elif code.endswith("s"):
            conversions.append((name, lambda raw: raw.partition(b"\0")[0].decode(errors="replace")))
    unpack = struct.Struct(layout).unpack_from

    def decode(content: Any, at: int) -> Payload:
        payload = dict(zip(names, unpack(content, at), strict=True))
        for name, convert in conversions:
            payload[name] = convert(payload[name])
        return payload

    return decode
