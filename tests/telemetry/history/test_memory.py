"""What is held at once stays bounded, whatever the messages are like."""

import io

import pytest

from infrastructure.errors import InputError
from infrastructure.times import DAY, EARLIEST, NEVER
from telemetry.history import blocks, export, scanning
from telemetry.history.columns import scan
from telemetry.history.models import Block
from telemetry.history.replay import replay
from telemetry.history.writing import write_history
from telemetry.messages import Batch
from telemetry.models import Topic
from tests.telemetry.history.support import T0, one_by_one, settle, small

__all__ = ["small"]
pytestmark = pytest.mark.django_db


def test_a_long_key_is_not_repeated_for_each_field_below_it(small):
    batch = Batch("/a", [{"x" * 20_000: {f"k{number}": number for number in range(60)}}] * 10, T0)
    write_history([batch])

    settle()

    assert sum(len(block.parquet) + len(block.columns) for block in Block.objects.all()) < 100_000
    assert one_by_one(replay(None)) == one_by_one([batch])
    with pytest.raises(InputError, match="envelopes"):
        export.write_csv(io.BytesIO(), "/a", 0, NEVER)


def test_whole_messages_whose_keys_keep_changing_make_no_frame_too_wide(small, monkeypatch):
    for day in range(20):
        write_history([Batch("/a", [{f"session{day}": {"x": 1, "y": 2}}] * 10, T0 + 2 * day * DAY)])
    settle()
    monkeypatch.setattr(scanning, "MAX_CELLS", 1_000)

    frames = list(scanning.Scan("/a", EARLIEST, NEVER))

    assert sum(map(len, frames)) == 200 and max(frame.height * frame.width for frame in frames) <= 1_000


def test_a_step_takes_no_second_chunk_that_would_overfill_it(small, monkeypatch):
    Topic.objects.create(name="/a", device_field="id")
    for day in range(4):
        times = [T0 + 2 * day * DAY + place for place in range(90)]
        write_history([Batch("/a", [{"id": place % 3} for place in range(90)], times[-1], times)])
    settle()
    monkeypatch.setattr(scanning, "MAX_STEP", 130 * 64)

    assert [frame.height for frame in scan("/a", ["id"])] == [90] * 4


def test_the_newest_messages_of_a_lone_device_take_one_block(small):
    write_history([Batch("/a", [{"v": 1}] * 300, T0, [T0 + place for place in range(300)])])
    settle()

    assert next(scan("/a", ["v"], newest_first=True)).height == blocks.BLOCK_ROWS


def test_the_topics_of_a_replay_share_its_memory(small, monkeypatch):
    batches = [Batch(f"/t{topic}", [{"v": 1}] * 64, list(range(topic, 256, 4))) for topic in range(4)]
    write_history(batches)
    settle()
    monkeypatch.setattr("telemetry.history.replay._LARGE", 100)
    pieces, chunk_from = [], blocks.chunk_from
    monkeypatch.setattr(
        blocks, "chunk_from", lambda *given: pieces.append(len(given[0])) or chunk_from(*given)
    )

    assert one_by_one(replay(None)) == sorted(one_by_one(batches), key=lambda one: one[1])
    assert sum(pieces) == 256 and max(pieces) <= 70 // 4
