"""What holds for every kind of log: how it is known, and what comes of one that is cut off or damaged."""

import gzip
import random
import shutil
import sys

import pytest

from infrastructure.errors import InputError
from telemetry.files.options import ReadOptions
from telemetry.files.recording import Recording
from tests.support.effort import EFFORT
from tests.telemetry.files.logs.support import START, notes, read, targets, write_json_mcap

READ = {
    "hop.ulg": targets(vehicle_attitude=["q"], log=[]),
    "sub.BIN": targets(BARO__1=["Alt"], MSG=[]),
    "sub.tlog": targets(SYS_STATUS=[]),
    "turtlebot.bag": targets(battery=[]),
    "gnss.db3": targets(novatel__oem7__fix=[]),
    "pressure.mcap": targets(fluid_pressure=[], rosout=[]),
    "car.gpx": targets(track=[]),
}


@pytest.mark.parametrize("name", READ)
def test_a_log_is_known_by_its_content_also_when_gzipped(logs, tmp_path, name):
    (path := tmp_path / "run.dat.gz").write_bytes(gzip.compress((logs / name).read_bytes(), 1))
    recording, topics = read(path, READ[name])
    assert topics and topics == read(logs / name, READ[name])[1]
    assert recording.name == "run" and "cut off" not in notes(recording) and "damaged" not in notes(recording)


@pytest.mark.parametrize("name", READ)
def test_a_log_that_is_cut_off_gives_what_it_has_and_says_so(logs, tmp_path, name):
    content = (logs / name).read_bytes()
    (path := tmp_path / name).write_bytes(
        content[: int(len(content) * ({"pressure.mcap": 0.4}.get(name, 0.8)))]
    )
    recording, topics = read(path, READ[name])
    whole = read(logs / name, READ[name])[1]
    assert topics and topics != whole and "cut off" in notes(recording)
    assert all(rows == whole[topic][: len(rows)] for topic, rows in topics.items())


@pytest.mark.parametrize("name", READ)
def test_no_cut_or_flipped_byte_gives_a_traceback_or_stray_output(logs, tmp_path, capfd, name):
    chance, whole = random.Random(name), (logs / name).read_bytes()[:120_000]
    for _ in range(12 * EFFORT):
        content = bytearray(whole[: chance.choice([len(whole), int(len(whole) ** chance.random())])])
        for _ in range(chance.choice([0, 1, 30])):
            content[int(len(content) ** chance.random()) - 1] = chance.randrange(256)
        (path := tmp_path / name).write_bytes(content)
        try:
            read(path, READ[name])[0].track()
        except InputError as refusal:
            assert str(refusal).startswith(str(path))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.ulg", b"", "no PX4 ULog log: it is empty"),
        ("a.mcap", b"<html>Not found</html>", "no MCAP log: it does not start as one does"),
        ("a.ulg", b"ULog\x01\x12\x35\x01", "damaged or cut off"),
        ("a.bag", b"#ROSBAG V2.0\n", "damaged or cut off"),
        ("a.dat", bytes(range(256)), "no kind of file that Tidegate reads"),
        (
            "a.gpx",
            b'<gpx version="1.1"><rte><rtept lat="1" lon="2"/></rte></gpx>',
            "no track points with a time",
        ),
    ],
)
def test_what_is_no_log_is_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_without_the_extra_the_refusal_gives_the_command(logs, monkeypatch):
    monkeypatch.delitem(sys.modules, "telemetry.files.logs.dataflash", raising=False)
    monkeypatch.setitem(sys.modules, "pymavlink.DFReader", None)
    with pytest.raises(InputError, match=r"pip install '\.\[logs\]'"):
        read(logs / "sub.BIN")


def test_a_messages_own_device_and_time_are_kept_but_not_taken(tmp_path):
    path = write_json_mcap(tmp_path / "run.mcap", [(0, "/imu", {"device": "imu0", "time": 5})])
    assert read(path)[1] == {"/imu": [(START, {"own_device": "imu0", "own_time": 5})]}
    assert read(path, targets(imu=["device", "time"]))[1] == {
        "/imu": [(START, {"device": "imu0", "time": 5})]
    }


@pytest.fixture
def tables(tmp_path):
    (folder := tmp_path / "monday").mkdir()
    (folder / "motor.csv").write_text(
        "time;Amps;device_id\n2026-01-01 00:00:02;1,5;7\n2026-01-01 00:00:01;2,5;8\n"
    )
    (folder / "door.CSV").write_text("time,open\n2026-01-01 00:00:00,true\n")
    (folder / "parts.csv").write_text("name,price\nbolt,2\n")
    return folder


def test_a_folder_of_csv_files_is_one_device_with_a_topic_for_each(tables):
    recording, topics = read(tables, targets(motor=["amps"]))
    assert [row["amps"] for _, row in topics.pop("/motor")] == [2.5, 1.5] and not topics
    assert (recording.name, recording.start) == ("monday", START)
    assert read(tables, targets(door=["open"]))[0].end == START + 2 * 10**9
    assert '--device-field "device_id"' in notes(recording)
    recording, topics = read(tables)
    assert list(topics) == ["/door", "/motor"] and "parts.csv" in notes(recording)


def test_a_setting_names_the_devices_in_a_folder_of_csv_files(tables):
    with Recording(ReadOptions(device_field="device_id")) as recording:
        recording.add(tables, None)
        rows = [(row, recording.topics[one.topic]) for one in recording.batches() for row in one.payloads]
    assert [str(row[topic.device_field]) for row, topic in rows] == ["monday", "8", "7"]


def test_a_zipped_folder_is_that_folder(tables):
    archive = shutil.make_archive(tables, "zip", tables.parent, tables.name)
    recording, topics = read(archive)
    assert (recording.name, topics) == ("monday", read(tables)[1])


def test_a_folder_of_logs_is_not_taken_for_one(tmp_path):
    for name in ("monday", "tuesday"):
        write_json_mcap(tmp_path / f"{name}.mcap", [(0, "/a", {})])
    with pytest.raises(InputError, match="If it holds logs, give each"):
        read(tmp_path)
