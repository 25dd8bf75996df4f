"""The fast way into a window, for line protocol. Its effect is that of `WindowedStream.take`.

Most points go where the last one of their series went. A lane remembers that place, so such a point needs no
object, key or window lookup of its own. Any other point takes the plain way, and lays its series' lane anew.
"""

from collections.abc import Callable

from streams.windows.windowed import WindowedStream
from telemetry.messages import Batch, Message


def take_points(stream: WindowedStream, batch: Batch, received: int, run_timers: Callable[[], None]) -> None:
    assert batch.series and batch.times
    state, context, payloads = stream.state, stream.context, batch.payloads
    lanes, changed = state.lanes, state.changed_windows
    is_real, taken, last_taken = batch.origin is None, 0, -1
    columns = batch.series, batch.times, stream.calculation.read_all(payloads), range(len(payloads))
    for series, time, point, position in zip(*columns, strict=True):
        if is_real and (lane := lanes.get(id(series))):
            start, end, group, points, window, name = lane
            if start <= time < end and time <= received and end > group.closed_to and time not in points:
                if time > group.newest:
                    group.newest, group.heard = time, received
                    if time >= group.closes_at:
                        context.position = position
                        stream.close_passed(group)
                        run_timers()
                    elif group.closes_at - time + received < group.due:
                        stream.set_timer(group)
                points[time] = point
                if window.unsaved is not None:  # or else it is among the changed ones already
                    window.unsaved.append((name, time, point))
                    changed[window] = group
                taken, last_taken = taken + 1, position
                state.held += 1
                if state.held > state.least_room:
                    state.fold_if_full()
                continue
        context.position = position
        stream.take(
            Message(batch.topic, payloads[position], received, time, None, series, batch.origin), False
        )
        run_timers()
    counts = stream.calculation.counts
    counts.points += taken
    if taken and (last_taken == len(payloads) - 1 or counts.lag is None):
        counts.lag = received - batch.times[last_taken]
