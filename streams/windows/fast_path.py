"""A batch into a stream's windows, with the effect that `WindowedStream.take` has on each of its messages.

The batch is read by column. Most of its points then go to the window that took their group's last one, and close
none. Such a point needs no object or call of its own, and nothing outside the stream can tell when it was taken.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, repeat
from typing import Any

from infrastructure.times import NEVER
from streams.windows.open_groups import Group, clock_time
from streams.windows.windowed import WindowedStream
from telemetry.messages import Batch

_NO_GROUP = Group((), NEVER, 0)


def take_batch(stream: WindowedStream, batch: Batch, first: int) -> Iterator[int]:
    """Before any other point, it yields that point's position, so that timers and other streams can catch up."""
    places, columns, counted = _read(stream, batch, first)
    state, context, origin = stream.state, stream.context, batch.origin
    find, timers, is_simulated = state.groups.get, context.timers, origin is not None
    held, max_held, log, due = state.held, state.max_held(), state.log, context.next_due
    for place, entry in zip(places, zip(*columns, strict=False), strict=False):
        key, time, now, series, point = entry
        group = find(key, _NO_GROUP)
        window = group.latest
        if (
            window.start <= time < window.end
            and time < group.closes_at
            and now < due
            and held < max_held
            and (window.origin is None or is_simulated)
            and (
                window.by_arrival
                if series is None
                else (points := window.recent.get(series))
                and time not in points
                and (series not in window.folded or time > window.folded[series][1])
            )
        ):
            if series is None:
                window.lines += point
            else:
                points[time] = point  # type: ignore[index]
            held += 1
            if log is not None:
                log += entry
            if time > now:
                time = clock_time(time, now)
            if time > group.newest:
                group.newest, group.heard = time, now
                if group.due > group.closes_at and (sooner := group.closes_at - time + now) < group.due:
                    context.set_timer(group, sooner)
                    due = timers[0]
        else:
            state.held = held
            yield place
            stream.add(key, time, now, series, point, origin, False, counted[place - first])
            held, max_held, log, due = state.held, state.max_held(), state.log, timers[0] if timers else NEVER
    state.held = held


def _read(stream: WindowedStream, batch: Batch, first: int) -> tuple[Sequence[int], list[Any], Sequence[Any]]:
    """The positions of the messages that the stream takes, their columns, and for all whether they count."""
    calculation, grouping, test = stream.calculation, stream.grouping, stream.calculation.test
    payloads, times, arrivals = batch.payloads, batch.times or [], batch.received_each()
    places: Sequence[int] = range(first, first + len(payloads))
    counted: Sequence[Any]
    columns: list[Any]
    if batch.series is None:
        counted = list(map(test, payloads)) if test else [True] * len(payloads)
        if test:
            places, payloads, times, arrivals = _chosen(counted, places, payloads, times, arrivals)
        if not places:
            return places, [], counted
        columns = [grouping.keys(payloads), times, arrivals, repeat(None), calculation.lines(payloads, times)]
    else:
        known = list(map(stream.known_series.get, map(id, batch.series)))
        if not all(known):
            known = list(map(stream.know, batch.series))
        _, names, keys, counted = zip(*known, strict=True)
        if not all(keys) and None in keys:
            keys = tuple(map(grouping.key, payloads, batch.series))
        columns = [keys, times, arrivals, names, calculation.points(payloads, names)]
        if test:
            places, *columns = _chosen([passes is not False for passes in counted], places, *columns)
            counted = [
                test(one) if passes is None else passes for passes, one in zip(counted, payloads, strict=True)
            ]
    if places:
        calculation.counts.points += sum(counted) if test else len(places)
        calculation.counts.lag = columns[2][-1] - columns[1][-1]
    return places, columns, counted


def _chosen(wanted: Sequence[Any], *columns: Any) -> list[list[Any]]:
    return [list(compress(column, wanted)) for column in columns]
