"""A heap of timers, one for each key."""

import heapq

from telemetry.times import NEVER

TimerKey = tuple[str, str]


class Timers:
    """A timer is only ever moved earlier. When it comes due, its owner checks it and may set it again.

    Timers that are due together come in the order of their keys, so a restart changes no order.
    """

    def __init__(self) -> None:
        self.next_due = NEVER
        self._due: dict[TimerKey, int] = {}
        self._heap: list[tuple[int, TimerKey]] = []

    def set(self, key: TimerKey, due: int) -> None:
        if due < self._due.get(key, NEVER):
            self._due[key] = due
            heapq.heappush(self._heap, (due, key))
            if len(self._heap) > 2 * len(self._due) + 1000:
                self._heap = sorted((due, key) for key, due in self._due.items())
            self.next_due = self._heap[0][0]

    def pop(self) -> TimerKey:
        heap = self._heap
        _, key = heapq.heappop(heap)
        del self._due[key]
        while heap and self._due.get(heap[0][1]) != heap[0][0]:
            heapq.heappop(heap)
        self.next_due = heap[0][0] if heap else NEVER
        return key
