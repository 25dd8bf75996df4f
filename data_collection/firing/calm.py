"""When a message cannot change anything, so that no trigger needs evaluating.

A track is calm once a message has left every trigger with nothing to do. It stays so while its messages carry
the same fields and no part of any condition changes its truth. `CalmPlan` says how to tell that for a topic:
a number stays between two thresholds, any other value stays the same, or a computed part keeps its truth.
`cacher.screen` turns the plan into a loop.
"""

import ast
import copy
import math
import sys
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from data_collection.firing.gates import NUMBERS, Gates, comparison
from data_collection.firing.watch import Cause, Source, Watch
from telemetry.expressions import Expression, Unknown
from telemetry.expressions.checking import inputs_of
from telemetry.tracks import MOST_SHARED_FIELDS, TopicTracks, Track

MOST_COMPUTED = 64
_LARGEST = sys.float_info.max


@dataclass(slots=True)
class Computed:
    """A part of a condition that the loop works out for each message."""

    watch: Watch
    part: Expression
    tree: ast.expr  # with each piece that does not depend on this topic replaced by a name, `#0` and so on
    pieces: list[Expression]
    inputs: dict[str, tuple[str, str]]  # by input: its function (or "") and its field
    fields: set[str] = field(default_factory=set)


class CalmPlan:
    def __init__(self, topic: TopicTracks, gates: Gates) -> None:
        self.topic = topic
        self.gates = gates
        self.fields = list(topic.watched)
        self.optional: set[str] = set()  # fields that some calm message has lacked
        self.usual_keys: dict[str, int] = {}  # of the first calm message that has few, with their places
        self.revision = 0  # goes up with either of those
        self.pinned: set[str] = set()
        self.computed: list[Computed] = []
        self.supplies: set[str] = set()  # triggers with a part that another topic's loop computes
        self._thresholds: dict[str, dict[Watch, list[float]]] = {}  # by field
        self._timed = {watch for watch in gates.watches.values() if _depends_on_time(watch)}
        for watch in gates.watches.values():
            if not watch.rule.silence:
                for expression in watch.rule.expressions:
                    for part in expression.parts():
                        self._add(watch, part)
        self.ranged = self._thresholds.keys() - self.pinned

    def _add(self, watch: Watch, part: Expression) -> None:
        sources = {name: source for name in part.inputs if (source := _source(watch, name))}
        own = {name: source for name, source in sources.items() if source.topic is self.topic}
        if not own:
            return
        compared = comparison(part.tree, watch, self.topic)
        if compared and type(compared.constant) in (int, float):
            self._thresholds.setdefault(compared.field, {}).setdefault(watch, []).append(compared.constant)
            return
        fields = {source.field for source in own.values()}
        has_history = any(name != source.name for name, source in own.items())
        is_plain = compared is not None or (isinstance(part.tree, ast.Name) and not has_history)
        # Of the topics that a part reads, the one with the first variable computes it.
        computes = min(sources.values(), key=watch.sources.index).topic is self.topic
        if not computes:
            self.supplies.add(watch.key)
        if is_plain or not computes or (len(self.computed) >= MOST_COMPUTED and not has_history):
            self.pinned |= fields
            return
        pieces: list[Expression] = []
        tree = _without_foreign_pieces(part.tree, set(own), pieces)
        inputs = {
            name: (name.partition("(")[0] if name != s.name else "", s.field) for name, s in own.items()
        }
        self.computed.append(Computed(watch, part, tree, pieces, inputs, fields))

    def calm(self, track: Track, candidates: list[Watch], cause: Cause) -> tuple[Any, ...] | None:
        """What the loop compares the track's next messages with, in the order in which it unpacks it."""
        carried = cause.carried
        for watch in self._timed.intersection(candidates):
            if not all(s.topic is self.topic and s.field in carried for s in watch.sources):
                return None
        if not self.usual_keys and 0 < len(cause.payload) <= MOST_SHARED_FIELDS:
            self.usual_keys = {key: place for place, key in enumerate(cause.payload)}
            self.revision += 1
        is_usual = track.values.keys() == self.usual_keys.keys()
        calm: list[Any] = [track.stamp, len(self.usual_keys) if is_usual else -1]
        for name in self.fields:
            value = carried.get(name)
            calm.append(track.readings[name] if name in carried else None)
            if name in self.ranged:
                if name in carried and type(value) not in NUMBERS:
                    return None
                calm += self._range(name, value, candidates) if name in carried else (0, 0)
            elif name in self.pinned:
                calm.append(_shared(value) if type(value) is str and len(value) < 100 else math.nan)
        for computed in self.computed:
            if computed.watch not in candidates or computed.fields.isdisjoint(carried):
                calm += [None] * (1 + len(computed.pieces))
                continue
            values = computed.watch.values(track.device, track.stamp.time, cause)
            results = [expression.evaluate(values) for expression in (computed.part, *computed.pieces)]
            if not computed.fields <= carried.keys() or any(type(result) is Unknown for result in results):
                return None
            calm += [not results[0], *results[1:]]
        if len(carried) < len(self.fields) and (lacking := set(self.fields) - carried.keys() - self.optional):
            self.optional |= lacking
            self.revision += 1
        return tuple(calm)

    def _range(self, name: str, value: Any, candidates: list[Watch]) -> tuple[float, float]:
        """The closed range around `value` in which no comparison changes."""
        nearby: list[float] = []
        thresholds = self._thresholds[name]
        for watch in candidates:
            nearby += thresholds.get(watch, ())
        if gates := self.gates.by_field.get(name):
            place = bisect_left(gates.numbers, value)
            nearby += gates.numbers[place and place - 1 : place + 1]
        low, high = -_LARGEST, _LARGEST
        for threshold in nearby:
            if threshold == value:
                return value, value
            if low < threshold < value:
                low = threshold
            elif value < threshold < high:
                high = threshold
        return _between(low, high)


# Cached so that tracks share these values, and the loop finds them in the processor's cache.
@lru_cache(maxsize=4096)
def _between(low: float, high: float) -> tuple[float, float]:
    return math.nextafter(low, math.inf), math.nextafter(high, -math.inf)


@lru_cache(maxsize=4096)
def _shared(text: str) -> str:
    return text


def _source(watch: Watch, name: str) -> Source | None:
    variable = name.partition("(")[2].removesuffix(")") or name
    return next((source for source in watch.sources if source.name == variable), None)


def _depends_on_time(watch: Watch) -> bool:
    rule = watch.rule
    return not rule.silence and (rule.max_age > 0 or any(source.has_history for source in watch.sources))


def _without_foreign_pieces(node: ast.expr, own: set[str], pieces: list[Expression]) -> ast.expr:
    inputs = inputs_of(node)
    if inputs and inputs.isdisjoint(own) and not isinstance(node, ast.Slice):
        pieces.append(Expression("", node))
        return ast.Name(f"#{len(pieces) - 1}")
    node = copy.copy(node)
    for name, child in ast.iter_fields(node):
        if isinstance(child, ast.expr) and name != "func":
            setattr(node, name, _without_foreign_pieces(child, own, pieces))
        elif isinstance(child, list) and name != "ops":
            setattr(node, name, [_without_foreign_pieces(item, own, pieces) for item in child])
    return node
