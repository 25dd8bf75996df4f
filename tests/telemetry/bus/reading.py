import time

from telemetry.bus.contract import BusUnavailableError, MessageRun


def read_all(reader, timeout=90):
    """All that was published before now, as (topic, body, received), and the positions after it."""
    started, found = time.time_ns(), []
    while time.time_ns() - started < timeout * 10**9:
        try:
            reading = reader.read(0)
        except BusUnavailableError:
            time.sleep(0.1)
            continue
        found += flattened(reading.arrivals)
        if (reading.caught_up_at or 0) >= started:
            return found, reading.positions
    raise AssertionError(f"never caught up; read {len(found)}")


def bodies_from(reader):
    return [body for _, body, _ in read_all(reader)[0]]


def flattened(arrivals):
    for arrival in arrivals:
        if isinstance(arrival, MessageRun):
            for body, received in zip(arrival.bodies, arrival.received, strict=True):
                yield arrival.topic, body, received
        else:
            yield arrival.entry.topic, arrival.entry.body, arrival.received
