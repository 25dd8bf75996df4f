"""What the embedded log and Pulsar both promise."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from telemetry.bus.contract import BusMismatchError, Entry
from telemetry.messages import Origin
from tests.support.services import wait_until
from tests.telemetry.bus.reading import bodies_from, read_all


@pytest.fixture(params=["log", pytest.param("pulsar", marks=pytest.mark.cluster)])
def bus(request, tmp_path):
    if request.param == "pulsar":
        yield request.getfixturevalue("pulsar_bus")
        return
    from telemetry.bus.log import LogBus

    log = LogBus(tmp_path / "bus.sqlite3")
    yield log
    log.close()


def publish(bus, *numbers):
    bus.publish([Entry("/t", b"%d" % number) for number in numbers])


def numbers_from(reader):
    return [int(body) for body in bodies_from(reader)]


def test_entries_come_back_as_they_were_published_even_before_any_reader(bus):
    entries = [
        Entry("/robot/état", '[{"name": "é\\u0000"}]'.encode()),
        Entry("/db/cpu", b"cpu v=1 1\n", "lines", key='a "key" ü', options={"precision": "s"}),
        Entry("/t", b"\xff\x00", origin=Origin("fleet", 2, 7, simulated=False, deliver=True)),
        Entry("", b"", "pulse"),
    ]
    before = time.time_ns()
    bus.publish(entries)
    after = time.time_ns()
    reader, arrivals = bus.reader({}), []

    wait_until(lambda: arrivals.extend(reader.read(1).arrivals) or len(arrivals) >= len(entries))

    assert [arrival.entry for arrival in arrivals] == entries
    assert all(before - 10**6 <= arrival.received <= after for arrival in arrivals)


def test_what_was_read_but_not_committed_comes_again(bus):
    publish(bus, 1, 2)
    first = bus.reader({})
    assert numbers_from(first) == [1, 2]
    first.close()

    assert numbers_from(bus.reader({})) == [1, 2]


@pytest.mark.parametrize("acknowledged", [False, True])
def test_what_was_committed_does_not_come_again(bus, acknowledged):
    publish(bus, 1, 2)
    first = bus.reader({})
    _, positions = read_all(first)
    if acknowledged:
        first.acknowledge()
    first.close()
    publish(bus, 3)

    assert numbers_from(bus.reader(orjson.loads(orjson.dumps(positions)))) == [3]


def test_crashes_at_any_point_lose_and_repeat_nothing(bus):
    chance, committed, positions, published = random.Random(1), [], {}, 0
    reader = bus.reader(positions)
    for _ in range(25):
        count = chance.randrange(4)
        publish(bus, *range(published, published + count))
        published += count
        found, reached = read_all(reader)
        crash = chance.choice(["before the commit", "before the acknowledgement", "after it", None])
        if crash != "before the commit":
            committed, positions = committed + [int(body) for _, body, _ in found], reached
        if crash in ("after it", None):
            reader.acknowledge()
        if crash:
            reader.close()
            reader = bus.reader(positions)

    assert committed + numbers_from(reader) == list(range(published))


def test_concurrent_publishers_each_keep_their_order(bus):
    def publish_from(start):
        for number in range(start, start + 30):
            publish(bus, number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish_from, range(0, 400, 100)))
    found, _ = read_all(bus.reader({}))

    for start in range(0, 400, 100):
        own = [int(body) for _, body, _ in found if start <= int(body) < start + 100]
        assert own == list(range(start, start + 30))
    assert [received for *_, received in found] == sorted(received for *_, received in found)


def test_a_long_backlog_comes_in_pieces_and_is_not_called_caught_up_early(bus):
    started = time.time_ns()
    for _ in range(48):
        bus.publish([Entry("/t", b"1" * (1 << 20))])
    reader, count = bus.reader({}), 0
    while count < 48:
        reading = reader.read(1)
        count += len(reading.arrivals)
        assert len(reading.arrivals) < 40
        assert count == 48 or (reading.caught_up_at or 0) <= started


def test_an_idle_bus_is_caught_up(bus):
    reader = bus.reader({})
    before = time.time_ns()

    reading = reader.read(0.05)

    assert reading.arrivals == []
    assert reading.caught_up_at <= time.time_ns()
    assert reading.caught_up_at >= before - 10**9


def test_a_waiting_read_gets_what_is_published_meanwhile(bus):
    publish(bus, 1)
    reader = bus.reader({})
    read_all(reader)
    later = threading.Timer(0.1, publish, [bus, 2])
    later.start()

    arrivals = wait_until(lambda: reader.read(2).arrivals)

    later.join()
    assert [arrival.entry.body for arrival in arrivals] == [b"2"]


def test_the_backlog_rises_with_publishing_and_falls_with_acknowledging(bus):
    bus.publish([Entry("/t", b"1" * 500_000)])
    wait_until(lambda: bus.backlog() >= 400_000, timeout=10)
    reader = bus.reader({})
    read_all(reader)

    reader.acknowledge()

    wait_until(lambda: bus.backlog() < 100_000, timeout=10)


def test_positions_of_another_bus_are_refused(bus, tmp_path):
    from telemetry.bus.log import LogBus

    other = LogBus(tmp_path / "other.sqlite3")
    publish(other, 1)
    _, positions = read_all(other.reader({}))
    other.close()
    publish(bus, 1, 2, 3)

    with pytest.raises(BusMismatchError):
        bus.reader(positions)
