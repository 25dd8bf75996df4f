import random

from infrastructure.times import DAY, HOUR, SECOND
from telemetry.history.writing import write_history
from telemetry.line_protocol.series import series_of
from telemetry.messages import Batch, Origin, OutageMark

T0 = 1_767_607_200 * SECOND  # 2026-01-05T10:00:00Z


def points(topic, rows, received=T0, **more):
    """Each row is a time, tags and fields."""
    times = [time for time, _, _ in rows]
    series = [series_of(tags) for _, tags, _ in rows]
    return Batch(topic, [tags | fields for _, tags, fields in rows], received, times, series, **more)


def one_by_one(items):
    """Batches and outage marks as a list in which the batches' bounds do not show."""
    flat = []
    for item in items:
        if isinstance(item, OutageMark):
            flat.append(item)
            continue
        for place, received in enumerate(item.received_each()):
            point = (item.times[place], item.series[place]) if item.series else None
            flat.append((item.topic, received, item.payloads[place], point, item.origin))
    return flat


def write_at_random(seed, commits=120):
    """Small commits of JSON and points on several topics, with wrong clocks. Returns all that was written."""
    chance = random.Random(seed)
    written, now, number = [], T0, 0
    for _ in range(commits):
        accepted = []
        for _ in range(chance.randint(1, 4)):
            now += chance.choice([0, 0, SECOND, HOUR])
            if chance.random() < 0.05:
                accepted.append(OutageMark(now, "mqtt", chance.random() < 0.5, ("/a",)))
                continue
            count = chance.randint(1, 5)
            times = [now + chance.choice([0, 0, -SECOND, -HOUR, -20_000 * DAY, DAY]) for _ in range(count)]
            values = [{chance.choice("vw"): (number := number + 1)} for _ in times]
            topic = chance.choice(["/a", "/b/c", "/db/cpu"])
            if topic == "/db/cpu":
                rows = [
                    (time, {"host": chance.choice("xy")}, value)
                    for time, value in zip(times, values, strict=True)
                ]
                accepted.append(points(topic, rows, now))
            else:
                accepted.append(
                    Batch(topic, values, now, times, origin=chance.choice([None, Origin("g", 1, 2)]))
                )
        write_history(accepted)
        written += accepted
    return written
