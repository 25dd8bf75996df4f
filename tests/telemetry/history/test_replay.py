import pytest

from infrastructure.errors import InputError
from infrastructure.times import HOUR
from telemetry.history.jobs import compact_history
from telemetry.history.models import StoredChunk
from telemetry.history.replay import batches_after, newest_position, replay
from telemetry.history.writing import correct_rows, write_history
from telemetry.messages import Batch, OutageMark
from tests.telemetry.history.support import T0, one_by_one, points, write_at_random

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("seed", range(2))
def test_a_replay_is_what_was_written_before_and_after_compaction(seed):
    written = one_by_one(write_at_random(seed))
    assert one_by_one(replay(None)) == written
    chunks = StoredChunk.objects.count()

    compact_history()

    assert StoredChunk.objects.count() < chunks / 4
    assert one_by_one(replay(None)) == written


def test_a_replay_takes_the_chosen_topics_and_times():
    written = [item for item in one_by_one(write_at_random(3)) if not isinstance(item, OutageMark)]
    compact_history()
    start, end = T0 + 10 * HOUR, T0 + 40 * HOUR

    replayed = one_by_one(item for item in replay(["a", "_b_c"], start, end) if isinstance(item, Batch))

    assert replayed == [item for item in written if item[0] != "/db/cpu" and start <= item[1] < end]
    assert len(replayed) > 50


def test_compaction_during_a_replay_loses_and_repeats_nothing():
    written = one_by_one(write_at_random(4))
    going = replay(None)
    begun = [next(going) for _ in range(7)]

    compact_history()
    write_history([Batch("/a", [{"after": "it began"}], T0 + 1000 * HOUR)])

    assert one_by_one([*begun, *going]) == written


def test_an_outage_that_began_earlier_is_part_of_a_replay():
    write_history(
        [OutageMark(1, "web"), OutageMark(2, "web", ended=True), OutageMark(3, "mqtt", topics=("/a",))]
    )
    write_history([OutageMark(20, "mqtt", ended=True)])

    assert list(replay(["/a"], 10, 30)) == [
        OutageMark(10, "mqtt", topics=("/a",)),
        OutageMark(20, "mqtt", ended=True),
    ]


def test_stream_rows_are_replayed_only_if_asked_for_and_corrections_never():
    write_history([Batch("/in", [{"v": 1}], 5), points("/out", [(0, {}, {"sum": 1})], 6, derived=True)])
    correct_rows(points("/out", [(0, {}, {"sum": 2})], 7))

    assert [batch.payloads for batch in replay(None)] == [[{"v": 1}]]
    assert [batch.payloads for batch in replay(["/in"], rows_of=["/out"])] == [[{"v": 1}], [{"sum": 1}]]


def test_bodies_are_stored_as_they_came():
    write_history(
        [
            Batch("/a", [{"v": 1}, {"v": 2.0}], 1, body=b' [ {"v": 1},\n{"v": 2.0} ]\n'),
            Batch("/a", [{"v": "\0"}], 2, body=rb'{"v": "\u0000"}'),
            Batch("/a", [{"v": 2**64 - 1}], 3),
        ]
    )

    [batch] = replay(["/a"])

    assert batch.payloads == [{"v": 1}, {"v": 2.0}, {"v": "\0"}, {"v": 2**64 - 1}]
    assert batch.received == [1, 1, 2, 3]


def test_following_history_goes_on_from_a_position():
    write_history([Batch("/a", [{"v": 1}], 1)])
    position = newest_position()
    write_history([Batch("/a", [{"v": 2}, {"v": 3}], 2, [7, 8]), Batch("/other", [{}], 2)])

    [(reached, batch)] = batches_after(position, ["/a"])

    assert (batch.payloads, batch.times) == ([{"v": 2}, {"v": 3}], [7, 8])
    assert [batch.payloads for _, batch in batches_after(reached - 1, ["/a"])] == [[{"v": 3}]]
    assert list(batches_after(reached, ["/a"])) == []


def test_a_newer_format_is_refused():
    write_history([Batch("/a", [{"v": 1}], 1)])
    StoredChunk.objects.update(format=99)

    with pytest.raises(InputError, match="format 99.*Upgrade"):
        list(replay(None))
