"""Chooses which candidates to try, and ranks them."""

import heapq
import math
import random
from collections.abc import Callable, Iterator
from itertools import product

from workbench.tuning.scoring import Score
from workbench.tuning.space import Point, Space

AT_RANDOM = 0.3  # of the tries; the rest go near the best so far
ROUND = 20  # tries between two rankings
MAX_TRADE_OFFS = 2
MAX_STEADYING_ROUNDS = 10


class Search:
    """It is seeded, so the same input gives the same answer."""

    def __init__(self, space: Space, score: Callable[[Point], Score], spent: Callable[[int], float]) -> None:
        """`spent` says how much of the effort is used, from 0 to 1, after so many tries."""
        self.space, self._score, self._spent = space, score, spent
        self.scores: dict[Point, Score] = {}
        self.is_complete = False  # every candidate was tried
        self._random = random.Random(0)

    def run(self, tries: int, first: list[Point]) -> None:
        fits = math.prod(self.space.sizes) <= tries
        self._try(iter([*first, self.space.start]), 1)
        if fits:
            points = list(product(*map(range, self.space.sizes)))
            self._random.shuffle(points)  # in case time runs out
            self.is_complete = self._try(iter(points), 1)
        else:
            self._try(self._anywhere(20 * tries), AT_RANDOM)
            self._try(self._near_the_best(20 * tries), 1)

    def best(self, count: int) -> list[Point]:
        """The last places go to those that catch fewer but have fewer false alarms, if there are any."""
        for _ in range(MAX_STEADYING_ROUNDS):
            leaders = self._leaders(count, untried=True)
            near = dict.fromkeys(one for point in leaders for one in self.space.neighbours(point))
            near |= dict.fromkeys(self._towards_the_start(leaders[0]) if leaders else ())
            if near.keys() <= self.scores.keys() or not self._try(iter(near), 1.5):
                break
        leaders = self._leaders(count, untried=False)
        front = [point for point in self._front()[1:] if self.scores[point].caught]
        quieter = [point for point in front if point not in leaders][: min(MAX_TRADE_OFFS, count // 3)]
        self._try((one for point in quieter for one in self.space.neighbours(point)), 1.5)
        return leaders[: count - len(quieter)] + quieter

    def steadiness(self, point: Point, untried: bool = False) -> float:
        """The share of its neighbours that do as well. `untried` is whether those not yet tried count."""
        own, near = self.scores[point].mistakes, list(map(self.scores.get, self.space.neighbours(point)))
        return sum(one.mistakes <= own if one else untried for one in near) / len(near) if near else 1

    def _leaders(self, count: int, untried: bool) -> list[Point]:
        """Of those with the very same score, only the best, while there are others to show."""
        scores = self.scores
        worst = max(heapq.nsmallest(count, (score.mistakes for score in set(scores.values()))), default=())

        def rank(point: Point) -> tuple[object, ...]:
            moved = sum(abs(place - start) for place, start in zip(point, self.space.start, strict=True))
            return scores[point].mistakes, -self.steadiness(point, untried), scores[point].rank, moved

        ranked = sorted((point for point in scores if scores[point].mistakes <= worst), key=rank)
        first = {scores[point]: point for point in reversed(ranked)}
        return sorted(ranked, key=lambda point: first[scores[point]] != point)[:count]

    def _front(self) -> list[Point]:
        """The best, then the best with fewer false alarms than that, and so on."""
        front: list[Point] = []
        for point in sorted(self.scores, key=lambda point: self.scores[point].rank):
            if not front or self.scores[point].false < self.scores[front[-1]].false:
                front.append(point)
        return front

    def _try(self, points: Iterator[Point], until_spent: float) -> bool:
        """Whether it got through them."""
        for point in points:
            if point not in self.scores and point in self.space:
                if self.scores and self._spent(len(self.scores)) >= until_spent:
                    return False
                self.scores[point] = self._score(point)
        return True

    def _towards_the_start(self, point: Point) -> Iterator[Point]:
        """A value that the labels do not settle, as is often so of a `clear`, should stay near the user's."""
        for axis, (place, start) in enumerate(zip(point, self.space.start, strict=True)):
            for share in (1, 0.75, 0.5, 0.25):
                moved = (*point[:axis], place + round((start - place) * share), *point[axis + 1 :])
                if moved in self.space:
                    yield moved

    def _anywhere(self, count: int) -> Iterator[Point]:
        for _ in range(count):
            yield tuple(map(self._random.randrange, self.space.sizes))

    def _near_the_best(self, count: int) -> Iterator[Point]:
        """Also near those that miss a few: the best rule is often one step from missing a label."""
        choose, sizes = self._random, self.space.sizes
        while count > 0 and self.scores:
            by_rank = heapq.nsmallest(ROUND, self.scores, key=lambda point: self.scores[point].rank)
            by_total = heapq.nsmallest(ROUND, self.scores, key=lambda point: sum(self.scores[point].mistakes))
            tried = len(self.scores)
            for _ in range(20 * ROUND):
                parents = by_rank if choose.random() < 0.6 else by_total
                point = list(parents[int(len(parents) * choose.random() ** 2)])
                for axis in choose.sample(range(len(sizes)), choose.randint(1, min(3, len(sizes)))):
                    point[axis] += choose.choice((-1, 1)) * int(sizes[axis] ** choose.random() ** 2)
                count -= 1
                yield tuple(point)
                if len(self.scores) >= tried + ROUND:
                    break
