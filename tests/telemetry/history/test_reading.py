import pytest

from infrastructure.times import EARLIEST, HOUR, NEVER, SECOND
from telemetry.history import scanning
from telemetry.history.jobs import compact_history
from telemetry.history.reading import read_batches, read_messages
from telemetry.history.writing import correct_rows, write_history
from telemetry.messages import Batch, Series
from telemetry.models import Topic
from tests.telemetry.history.support import T0, points, write_at_random

pytestmark = pytest.mark.django_db
A, B = {"host": "a"}, {"host": "b"}


def expected(written, topic, start, end):
    kept = {}
    for batch in written:
        if isinstance(batch, Batch) and batch.topic == topic:
            for place, (time, payload) in enumerate(zip(batch.times, batch.payloads, strict=True)):
                key = time, batch.series[place].device if batch.series else len(kept)
                kept[key] = kept.get(key, {}) | payload
    return sorted(((key[0], kept[key]) for key in kept if start <= key[0] < end), key=lambda pair: pair[0])


def read(*arguments, **options):
    return [(message.time, message.payload) for message in read_messages(*arguments, **options)]


@pytest.mark.parametrize("seed", range(2))
def test_messages_come_in_order_of_time_with_later_values_standing(seed):
    written = write_at_random(seed)
    for _ in ("loose", "compacted"):
        for topic in ("/a", "/db/cpu"):
            for start, end in [(EARLIEST, NEVER), (T0 + 5 * HOUR, T0 + 30 * HOUR), (0, T0)]:
                wanted = expected(written, topic, start, end)
                assert wanted
                assert read(topic, start, end) == wanted
                assert read(topic, start, end, newest_first=True) == wanted[::-1]
        compact_history()


def test_compaction_during_a_read_loses_and_repeats_nothing():
    written = write_at_random(5)
    going = read_messages("/a")
    begun = [next(going) for _ in range(3)]

    compact_history()

    assert [(m.time, m.payload) for m in [*begun, *going]] == expected(written, "/a", EARLIEST, NEVER)


def test_one_device_is_chosen_by_the_topics_field_or_by_series():
    Topic.objects.create(name="/robots", device_field="id")
    write_history([Batch("/robots", [{"id": 7}, {"id": 8}, {"id": "7"}], 5)])
    write_history([points("/db/cpu", [(1, A, {"v": 1}), (2, B, {"v": 2})])])

    assert read("/robots", device="7") == [(5, {"id": 7}), (5, {"id": "7"})]
    assert [(m.device, m.payload["v"]) for m in read_messages("/db/cpu", device="host=b")] == [("host=b", 2)]


def test_a_correction_changes_removes_and_adds_rows():
    write_history([points("/out", [(0, A, {"x": 1, "y": 1}), (0, B, {"x": 1})], derived=True)])
    correct_rows(
        points("/out", [(0, A, {"x": 2, "y": None}), (0, B, {"x": None}), (9, B, {"x": 3, "y": None})])
    )

    assert read("/out") == [(0, A | {"x": 2}), (9, B | {"x": 3})]


def test_filtered_json_messages_of_one_time_are_all_kept_until_a_correction_removes_them():
    series = Series(A, "a", distinct=True)
    write_history([Batch("/out", [A | {"v": 1}, A], T0, [5, 5], [series] * 2, derived=True)])
    assert read("/out") == [(5, A | {"v": 1}), (5, A)]

    correct_rows(Batch("/out", [A, A | {"v": 2}], T0, [5, 5], [series] * 2))

    assert read("/out") == [(5, A | {"v": 2})]


def test_history_can_be_read_as_it_stood():
    write_history([points("/db/cpu", [(1, A, {"v": 1})], 10), points("/db/cpu", [(1, A, {"v": 2})], 20)])

    assert [batch.payloads for batch in read_batches("/db/cpu", received_by=19)] == [[A | {"v": 1}]]
    assert [batch.payloads for batch in read_batches("/db/cpu")] == [[A | {"v": 2}]]


def test_an_hour_opens_only_its_own_chunks_though_one_clock_is_always_wrong(monkeypatch):
    for hour in range(50):
        now = T0 + hour * HOUR
        write_history([Batch("/a", [{"hour": hour}, {"clock": "unset"}], now, [now, hour * SECOND])])
    opened = []
    monkeypatch.setattr(
        scanning, "unpack", lambda *stored, unpack=scanning.unpack: opened.append(1) or unpack(*stored)
    )

    assert read("/a", T0 + 20 * HOUR, T0 + 21 * HOUR) == [(T0 + 20 * HOUR, {"hour": 20})]
    assert len(opened) == 1


def test_the_first_and_last_possible_times_share_a_chunk():
    write_history([Batch("/a", [{}, {}], T0, [NEVER - 1, EARLIEST])])

    assert read("/a") == [(EARLIEST, {}), (NEVER - 1, {})]
