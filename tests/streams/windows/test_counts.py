"""Counts that have yet to be taken outlive a change of the streams, or of their topic's settings."""

import pytest

from telemetry.topics import TopicSettings
from tests.streams.windows.driver import Driver, batches, message, stream

FILTER = 'v FROM "/m" WHERE v > 0'
WINDOWS = 'mean(v) FROM "/m" GROUP BY time(1m)'


def counts_after(before, after):
    driver = Driver(stream(before))
    driver.windows.take(*batches(message(1, 1, d="a", v=1), message(2, 2, d="a", v=2)), 0)
    driver.topics = {"/m": TopicSettings("/m", device_field="d")}
    driver.configure(*map(stream, after))
    driver.windows.take(*batches(message(3, 3, d="a", v=3)), 0)
    counts = driver.windows.take_effects().counts["s"]
    assert driver.windows.take_effects().counts == {}
    return counts.points, counts.rows, counts.open_windows


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (FILTER, [FILTER], (3, 3, 0)),
        (FILTER, [WINDOWS], (3, 2, 1)),
        (FILTER, [], (2, 2, 0)),
        (WINDOWS, [WINDOWS], (3, 0, 1)),
        (WINDOWS, [WINDOWS.replace("mean", "max")], (3, 0, 1)),
        (WINDOWS, [], (2, 0, 0)),
    ],
)
def test_no_count_is_lost(before, after, expected):
    assert counts_after(before, after) == expected
