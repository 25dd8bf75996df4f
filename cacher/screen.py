"""The hot loop. It passes over messages that cannot change anything, and only stores their values.

It is written out as Python for each topic. The plain version is `Admission._take_one`, which gets every
message that the loop stops at, and a property test holds the two equal.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

from cacher.addressing import SERIES
from data_collection.firing.calm import CalmPlan, Computed
from telemetry.expressions.compiled import NAMESPACE, python_source
from telemetry.fields import ABSENT, path_steps, read_field
from telemetry.messages import Batch, Origin
from telemetry.times import FAR_AHEAD, SECOND, read_time
from telemetry.topics import NO_FIELD, device_name

# Takes rows until one needs more than storing, and passes the time of each one that it has stored to `note`.
# The arguments: rows, note, received, origin, and when the next timer is due.
Screen = Callable[[Iterator[Any], Callable[[int], None], int, Origin | None, int], None]
Shape = tuple[bool, bool, bool]  # whether the batch has a `received`, a time and a series for each message


def shape_of(batch: Batch) -> Shape:
    return isinstance(batch.received, list), batch.times is not None, batch.series is not None


def rows_of(batch: Batch) -> Iterator[Any]:
    columns = [column for column in (batch.received, batch.times, batch.series) if isinstance(column, list)]
    return zip(batch.payloads, *columns, strict=False) if columns else iter(batch.payloads)


def build_screen(plan: CalmPlan, shape: Shape) -> Screen:
    topic = plan.topic
    columns = [name for name, given in zip(("received", "sent", "series"), shape, strict=True) if given]
    unpacked, checks, stores = ["stamp", "size"], [], []
    for index, field in enumerate(plan.fields):
        unpacked.append(f"r{index}")
        if field in plan.ranged:
            unpacked += [f"low{index}", f"high{index}"]
        elif field in plan.pinned:
            unpacked.append(f"text{index}")
        checks += _field_checks(plan, index, field)
        stores += _field_stores(plan, index, field)
    for index, computed in enumerate(plan.computed):
        unpacked += [f"false{index}", *(f"piece{index}_{n}" for n in range(len(computed.pieces)))]
        checks += _computed_checks(plan, index, computed)
    tried = [
        *(["if received >= due: return"] if shape[0] else []),
        *_track_lines(plan, has_series=shape[2]),
        "if (calm := track.calm) is None: return",
        f"{', '.join(unpacked)} = calm",
        *([] if shape[1] else _time_lines(plan)),
        "if stamp.time < sent <= received: time = sent; anchor = received",
        "else:",
        "    time = sent if sent < received else received",
        f"    if time < stamp.time or sent - received > {FAR_AHEAD}: return",
        "    anchor = received if time > stamp.time else stamp.anchor",
        *checks,
    ]
    done = [
        *stores,
        "stamp.time = time",
        "stamp.anchor = anchor",
        "stamp.received = received",
        "stamp.origin = origin",
        *(_value_stores(plan) if topic.keeps_values else []),
        "touch(track)",
        "note(sent)",
    ]
    lines = [
        "def screen(rows, note, received, origin, due):",
        f"    for {', '.join(['payload', *columns])} in rows:",
        "        try:",
        *(f"            {line}" for line in tried),
        "        except Exception: return",
        *(f"        {line}" for line in done),
    ]
    namespace: dict[str, Any] = (
        NAMESPACE | _TOOLS | {"tracks": topic.tracks, "touch": topic.touched.add, "zone": topic.settings.zone}
    )
    namespace |= {_key(plan, key): key for key in plan.usual_keys}
    exec("\n".join(lines), namespace)
    return namespace["screen"]


_TOOLS: dict[str, Any] = {"ABSENT": ABSENT} | {
    tool.__name__: tool
    for tool in (Exception, dict, int, len, str, math.floor, device_name, read_field, read_time)
}


def _key(plan: CalmPlan, key: str) -> str:
    """Source for a key. A dict finds the parser's own object for it several times as fast as an equal text."""
    return f"key{plan.usual_keys[key]}" if key in plan.usual_keys else repr(key)


def _lookup(plan: CalmPlan, field: str, optional: bool = False) -> str:
    """Source for the field's value. Unless it is `optional`, a missing one may raise."""
    steps, key = path_steps(field), _key(plan, field)
    if len(steps) == 1:
        return f"payload.get({key}, ABSENT)" if optional else f"payload[{key}]"
    if optional or not all(isinstance(step, str) for step in steps):
        return f"read_field(payload, {field!r})"
    return (
        f"payload[{field!r}] if {field!r} in payload else payload{''.join(f'[{step!r}]' for step in steps)}"
    )


def _track_lines(plan: CalmPlan, has_series: bool) -> list[str]:
    device_field = plan.topic.keyed_by
    if device_field in (NO_FIELD, SERIES):
        device = "series.device" if device_field == SERIES and has_series else "None"
        return ["if type(payload) is not dict: return", f"track = tracks[{device}]"]
    return [
        f"device = {_lookup(plan, device_field)}",
        "track = tracks[device if type(device) is str else device_name(device) or '']",
    ]


def _time_lines(plan: CalmPlan) -> list[str]:
    time_field = plan.topic.settings.time_field
    if time_field in ("", NO_FIELD):
        return ["sent = received"]
    return [
        f"sent = {_lookup(plan, time_field)}",
        "if type(sent) is float and 0.0 < sent < 9e9: sent = floor(sent * 1e6 + 0.5) * 1000",
        f"elif type(sent) is int and {10**11} <= sent < {9 * 10**12}: sent *= 1000000",
        f"elif type(sent) is int and 0 <= sent < {9 * 10**9}: sent *= {SECOND}",
        "elif (sent := read_time(sent, zone)) is None: sent = received",
    ]


def _field_checks(plan: CalmPlan, index: int, field: str) -> list[str]:
    value, reading = f"v{index}", f"r{index}"
    if field in plan.ranged:
        differs = f"not low{index} <= {value} <= high{index}"
    elif field in plan.pinned:
        differs = f"{value} != {reading}.value or type({value}) is not type({reading}.value)"
        differs = f"{value} != text{index} and ({differs})"
    else:
        differs = f"{value} - {value} if type({value}) is float else {value} is ABSENT"
    optional = field in plan.optional
    if optional:
        differs = f"{value} is not ABSENT if {reading} is None else ({differs})"
    return [f"{value} = {_lookup(plan, field, optional)}", f"if {differs}: return"]


def _field_stores(plan: CalmPlan, index: int, field: str) -> list[str]:
    reading = f"r{index}"
    lines = [f"{reading}.value = v{index}"]
    if plan.topic.watched[field]:
        keep = f"{reading}.previous = {reading}.value; {reading}.previous_time = stamp.time"
        lines.insert(0, f"if {reading}.value is not None: {keep}")
    return (
        [f"if {reading} is not None:", *(f"    {line}" for line in lines)]
        if field in plan.optional
        else lines
    )


def _value_stores(plan: CalmPlan) -> list[str]:
    """A message with just the fields that the track has takes their place, which is quicker than a merge."""
    needed = {*plan.fields} - plan.optional  # the loop has looked these up already
    if plan.topic.keyed_by not in (NO_FIELD, SERIES):
        needed.add(plan.topic.keyed_by)
    found = {field for field in needed if path_steps(field) == (field,)}
    same = [f"{_key(plan, key)} in payload" for key in plan.usual_keys if key not in found]
    return [
        f"if {' and '.join(['len(payload) == size == len(track.values)', *same])}: track.values = payload",
        "else: track.merge(payload)",
    ]


def _computed_checks(plan: CalmPlan, index: int, computed: Computed) -> list[str]:
    sources = {f"#{n}": f"piece{index}_{n}" for n in range(len(computed.pieces))}
    needed = set()
    for name, (function, field) in computed.inputs.items():
        at = plan.fields.index(field)
        value, before = f"v{at}", f"r{at}.value"
        if field not in plan.ranged:  # or else both are known to be numbers
            needed |= {value} if function in ("", "last", "age") else {value, before}
        sources[name] = {
            "": value,
            "last": value,
            "prev": before,
            "changed": f"({value} != {before})",
            "age": "(0.0)",
            "rate": f"known(({value} - {before}) / ((time - stamp.time) / {SECOND}))",
        }[function]
    differs = [f"{value} is None" for value in sorted(needed)]
    differs.append(f"(not {python_source(computed.tree, sources)}) is not false{index}")
    return [f"if false{index} is not None and ({' or '.join(differs)}): return"]
