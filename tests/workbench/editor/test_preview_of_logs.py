from tests.telemetry.files.logs.support import write_json_mcap
from tests.telemetry.files.support import zipped
from tests.workbench.editor.test_preview import on_file, preview  # noqa: F401


def test_a_log_or_a_zipped_folder_serves_in_place_of_history(preview, tmp_path):  # noqa: F811
    rows = [(0, "/m", {"volts": 12}), (10, "/m", {"volts": 10.5}), (20, "/m", {"volts": 12})]
    log = write_json_mcap(tmp_path / "a.mcap", rows).read_bytes()
    assert "00:00:10 monday 10 s volts = 10.5" in preview(**on_file(log, "monday.mcap"))
    assert "00:00:10 bag 10 s" in preview(
        **on_file(zipped({"b/b_0.mcap": log, "b/metadata.yaml": ""}), "bag.zip")
    )


def test_a_topic_that_stops_before_its_log_does_is_silent(preview, tmp_path):  # noqa: F811
    rows = [(0, "/m", {"volts": 12}), (10, "/m", {"volts": 12}), (100, "/other", {"a": 1})]
    log = write_json_mcap(tmp_path / "a.mcap", rows).read_bytes()
    assert "fired 1 time in 2 messages" in preview(condition="", silence="30s", **on_file(log, "a.mcap"))
