"""Tunes a trigger on messages that are held in memory. The command and the editor both come here."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median_high

import numpy as np

from cacher.engine import Effects, Rules
from data_collection.trigger_rule import TriggerRule
from infrastructure.errors import InputError, suggestion
from infrastructure.times import NEVER, format_duration
from telemetry.messages import Batch, OutageMark
from workbench.backtest.running import run_backtest
from workbench.backtest.text_table import counted, shown_time
from workbench.tuning.evaluations import Evaluations, is_traceable
from workbench.tuning.scoring import Firings, Label, Score, Scorer
from workbench.tuning.search import Search
from workbench.tuning.space import Point, Space, Variations, number_text

TRIES = 2000
SHOWN = 6
MIN_LABELS_TO_HOLD_OUT = 9


class OutOfTimeError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Candidate:
    rule: TriggerRule
    score: Score  # of a backtest, on all the labels
    held_out: Score | None  # the part of that which the search did not see
    steadiness: float | None  # the share of its neighbours that do as well

    @property
    def settings(self) -> dict[str, str]:
        """As they are written in a rules file or a form."""
        rule = self.rule
        return {
            "condition": rule.condition.text if rule.condition else "",
            "clear": rule.clear.text if rule.clear else "",
            "hold": format_duration(rule.hold) if rule.hold else "",
            "fire": rule.fire,
        }


@dataclass(frozen=True, slots=True)
class Tuning:
    candidates: list[Candidate]  # the best first
    as_it_is: Candidate
    tried: int
    is_complete: bool  # there are no others to try
    held_out_from: int | None
    notes: list[str]


@dataclass(frozen=True, slots=True)
class Replay:
    """Messages, and the rules that the trigger needs around it."""

    around: Rules
    items: Sequence[Batch | OutageMark]
    until: int | None = None

    def backtest(
        self, rule: TriggerRule, devices: list[str | None], check: Callable[[], None] = lambda: None
    ) -> Firings:
        """`devices` gains any that it lacks. `check` is called now and then, and may raise."""
        fired: list[tuple[str | None, int]] = []

        def watch(effects: Effects, _: object) -> None:
            fired.extend(
                (one.device, one.fired) for one in effects.triggers.opened if one.trigger == rule.key
            )
            check()

        triggers = (*self.around.triggers, replace(rule, creates_event=True, requested_data=()))
        run_backtest(replace(self.around, triggers=triggers), self.items, self.until, watch)
        devices += {device for device, _ in fired} - set(devices)
        places = {device: place for place, device in enumerate(devices)}
        rows = np.array(sorted((places[device], at) for device, at in fired), np.int64).reshape(-1, 2)
        return Firings(*rows.T)


class Tuner:
    def __init__(
        self,
        replay: Replay,
        variations: Variations,
        labels: Sequence[Label],
        only: Collection[str | None] | None = None,
        seconds: float = math.inf,
        show: Callable[[str, float], None] = lambda doing, share: None,
    ) -> None:
        """With `only`, the firings of other devices do not count. Raises OutOfTimeError after `seconds`."""
        self.replay, self.rule, self.only, self.show = replay, variations.rule, only, show
        self.deadline = time.monotonic() + seconds
        self.evaluations = Evaluations(replay.around, self.rule, self._items(), replay.until)
        self._check_time()
        if not self.evaluations.devices:
            raise InputError(
                f'No message has a field of trigger "{self.rule.key}", so there is nothing to tune.'
            )
        self.devices = list(dict.fromkeys([*self.evaluations.devices, *(label.device for label in labels)]))
        self.notes = list(self._check_labels(labels))
        if in_inputs := [number_text(one.value) for one in variations.fixed if one.is_in_input]:
            self.notes.append(
                f"Numbers inside a window or a fleet function stayed as they are: {', '.join(in_inputs)}. "
                "`tidegate tune --vary` searches them, more slowly."
            )
        self.split = _held_out_from(labels)
        self.all = Scorer(labels, self.devices)
        self.seen = Scorer(labels, self.devices, end=self.split)
        self.unseen = Scorer(labels, self.devices, start=self.split)
        lengths = [label.end - label.start for label in labels if label.start < self.split]
        self.space = Space(variations, self.evaluations, median_high(lengths))
        self.is_quick = is_traceable(self.rule) and not any(one.is_in_input for one in variations.numbers)

    def run(self, tries: int = TRIES, shown: int = SHOWN) -> Tuning:
        """The quick scores only choose the candidates. Where a backtest disagrees, backtests search again."""
        began = time.monotonic()
        as_it_is = self._candidate(self._backtest(self.rule), self.rule, None)
        reserve = 2 * shown * (time.monotonic() - began)  # for the backtests of the best
        search = self._search(self._quick if self.is_quick else self._backtest, tries, reserve, [])
        found, agrees = self._checked(search, shown)
        if not agrees and self.deadline - time.monotonic() > 3 * reserve:
            with suppress(OutOfTimeError):
                again = self._search(self._backtest, tries, reserve, list(found))
                search, found = again, self._checked(again, shown)[0]
        if not found:
            raise InputError(
                "With the values of --vary, the clear is always on the wrong side of the condition."
            )
        best = sorted(
            found.values(), key=lambda one: (one.score.mistakes, -(one.steadiness or 0), one.score.rank)
        )
        split = None if self.split == NEVER else self.split
        return Tuning(best, as_it_is, len(search.scores), search.is_complete, split, self.notes)

    def _checked(self, search: Search, shown: int) -> tuple[dict[Point, Candidate], bool]:
        """Backtests the best, as far as time allows. Also whether each did as the search had found."""
        found, agrees, best = dict[Point, Candidate](), True, search.best(shown)
        try:
            for point in best:
                self.show("Backtesting the best", len(found) / len(best))
                firings = self._backtest(rule := self.space.rule_at(point))
                agrees &= self.seen.score(firings).mistakes == search.scores[point].mistakes
                found[point] = self._candidate(firings, rule, search.steadiness(point))
        except OutOfTimeError:
            if not found:
                raise
        return found, agrees

    def _search(
        self, firings: Callable[[TriggerRule], Firings], tries: int, reserve: float, first: list[Point]
    ) -> Search:
        began = time.monotonic()
        left = self.deadline - began
        seconds = max(left / 4, (left - reserve) / 1.6)  # the neighbours of the best take up to half again

        def spent(tried: int) -> float:
            by_count = min(1, tried / tries)
            self.show("Searching", by_count)
            return max(by_count, (time.monotonic() - began) / seconds)

        search = Search(self.space, lambda point: self.seen.score(firings(self.space.rule_at(point))), spent)
        search.run(tries, first)
        return search

    def _candidate(self, firings: Firings, rule: TriggerRule, steadiness: float | None) -> Candidate:
        held_out = None if self.split == NEVER else self.unseen.score(firings)
        return Candidate(rule, self.all.score(firings), held_out, steadiness)

    def _quick(self, rule: TriggerRule) -> Firings:
        return self._counted(self.evaluations.firings(rule))

    def _backtest(self, rule: TriggerRule) -> Firings:
        return self._counted(self.replay.backtest(rule, self.devices, self._check_time))

    def _counted(self, firings: Firings) -> Firings:
        if self.only is None:
            return firings
        counts = np.array([device in self.only for device in self.devices])[firings.devices]
        return Firings(firings.devices[counts], firings.times[counts])

    def _items(self) -> Iterator[Batch | OutageMark]:
        for place, item in enumerate(self.replay.items):
            self._check_time()
            self.show("Tracing the trigger", place / len(self.replay.items))
            yield item

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTimeError

    def _check_labels(self, labels: Sequence[Label]) -> Iterator[str]:
        """Labels that nothing could catch are most often in another time zone, or misspelt."""
        first, last = int(self.evaluations.times.min()), int(self.evaluations.times.max())
        heard = {None, *self.evaluations.devices}
        outside = [label for label in labels if label.end < first or label.start > last]
        strangers = [label for label in labels if label.device not in heard]
        problems: list[tuple[list[Label], str]] = []
        if outside:
            problem = (
                f"The label from {shown_time(outside[0].start)} is outside the data, which runs from "
                f"{shown_time(first)} to {shown_time(last)} UTC."
            )
            problems.append((outside, problem))
        if strangers:
            name, names = strangers[0].device or "", [device for device in heard if device]
            hint = suggestion(name, names) if names else " Its messages name no device."
            problems.append((strangers, f'A label is for "{name}", which the trigger never hears.{hint}'))
        for faulty, problem in problems:
            if len(faulty) == len(labels):
                raise InputError(f"No label can be caught. {problem}")
            yield f"{counted(len(faulty), 'label')} cannot be caught. {problem}"


def _held_out_from(labels: Sequence[Label]) -> int:
    """The last third of the labels, and half of the quiet time before them. NEVER if there are too few."""
    if len(labels) < MIN_LABELS_TO_HOLD_OUT:
        return NEVER
    first_unseen = sorted(label.start for label in labels)[-(len(labels) // 3)]
    ends = [label.end + 1 for label in labels if label.start < first_unseen]
    return (min(max(ends), first_unseen) + first_unseen) // 2 if ends else NEVER
