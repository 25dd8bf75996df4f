import tracemalloc
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from telemetry.files import input_file, ordering
from telemetry.files.rows import Label, Rows
from telemetry.messages import Series
from tests.telemetry.files.support import recording, rows_of

NEARLY_IN_ORDER = st.lists(st.integers(0, 2), min_size=1, max_size=60).map(
    lambda jitter: [index // 2 + late for index, late in enumerate(jitter)]
)
ANY_ORDER = st.lists(st.integers(0, 9), min_size=1, max_size=60)


@given(st.lists(NEARLY_IN_ORDER | ANY_ORDER, min_size=1, max_size=3))
def test_any_files_come_in_time_order_with_ties_in_file_order(files):
    rows = [[{"t": time, "at": [n, row]} for row, time in enumerate(file)] for n, file in enumerate(files)]
    expected = sorted((row for file in rows for row in file), key=lambda row: row["t"])
    contents = ["\n".join(str(row).replace("'", '"') for row in file) for file in rows]
    with (
        mock.patch.object(input_file, "BLOCK", 70),
        mock.patch.multiple(ordering, BLOCKS_PER_RUN=3, PARTS_PER_RUN=2),
        recording(*contents, topic={"time_field": "t", "time_unit": "s", "device_field": "none"}) as recorded,
    ):
        assert [row for _, row in rows_of(recorded.batches())] == expected
        assert [row for _, row in recorded.replay(rows_of)] == expected


def test_points_keep_their_series_through_the_temporary_file():
    series = Series({"host": "a"}, "host=a")
    blocks = (Rows([time], [{"v": time}], [Label("/db/cpu", series, time)]) for time in range(200, 0, -1))
    labels = [label for rows in ordering.sort(blocks) for label in rows.labels]
    assert labels == [Label("/db/cpu", series, time) for time in range(1, 201)]


def test_sorting_ten_times_the_rows_takes_little_more_memory(monkeypatch):
    monkeypatch.setattr(ordering, "BLOCKS_PER_RUN", 16)
    monkeypatch.setattr(ordering, "PARTS_PER_RUN", 64)

    def peak(blocks):
        spans = (range(start, 100 * blocks, blocks) for start in range(blocks))
        tracemalloc.start()
        for _ in ordering.sort(Rows(list(span), [{"v": n} for n in span], "/m") for span in spans):
            pass
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    assert peak(160) < 2 * peak(16)
