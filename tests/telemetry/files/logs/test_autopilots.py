"""ULog, DataFlash, tlog and GPX, each beside what its library reads by itself."""

import struct
from collections import defaultdict

import gpxpy
import pytest
from pymavlink import DFReader, mavutil
from pyulog import ULog

from infrastructure.errors import InputError
from infrastructure.times import SECOND, parse_time
from telemetry.fields import read_field
from tests.support.effort import EFFORT
from tests.telemetry.files.logs.support import comparable, notes, read, targets, ulog2csv


@pytest.mark.parametrize("name", ["hop", pytest.param("indoor", marks=pytest.mark.long)])
def test_a_ulog_has_the_values_that_pyulog_reads(logs, name):
    _, topics = read(logs / f"{name}.ulg")
    log = ULog(str(logs / f"{name}.ulg"))
    assert len(topics) == len(log.data_list) + 1
    for data in log.data_list:
        rows = topics[f"/{data.name}/{data.multi_id}".removesuffix("/0")]
        assert len(rows) == len(data.data["timestamp"])
        for field in data.field_data:
            if field.type_str != "char" and "_padding" not in field.field_name:
                ours = [read_field(payload, field.field_name) for _, payload in rows[::7]]
                assert ours == comparable(data.data[field.field_name][::7].tolist())
    assert [row["message"] for _, row in topics["/log"]] == [
        one.message.strip() for one in log.logged_messages
    ]
    assert len(topics["/vehicle_attitude"][0][1]["q"]) == 4


def test_a_ulog_is_dated_by_its_gps_or_else_counts_from_boot(logs):
    hop, topics = read(logs / "hop.ulg", targets(log=["message"]))
    assert topics["/log"][0][0] - hop.start == (22_683_736 - 20_309_082) * 1000
    assert hop.start == (1_618_986_658_600_345 - 20_471_648 + 20_309_082) * 1000
    indoor, _ = read(logs / "indoor.ulg", targets(log=["message"]))
    assert (indoor.start, indoor.topics["/log"].time_unit) == (468_504_411_000, "ns")


def test_stamps_far_outside_a_flight_do_not_stretch_it(logs):
    hop, topics = read(logs / "hop.ulg", targets(mission=["timestamp"], test_motor=["timestamp"]))
    assert [row["timestamp"] for rows in topics.values() for _, row in rows] == [1_194_367_328, 0]
    assert all(abs(time - hop.start) < SECOND for rows in topics.values() for time, _ in rows)
    assert "far outside the log" in notes(hop) and 6 < (hop.end - hop.start) / SECOND < 7


def test_only_the_topics_and_fields_that_are_read_are_given(logs):
    _, topics = read(logs / "hop.ulg", targets(sensor_accel__1=["x"], vehicle_attitude=["q[1]"]))
    assert {name: list(rows[0][1]) for name, rows in topics.items()} == {
        "/sensor_accel/1": ["x"],
        "/vehicle_attitude": ["q"],
    }


@pytest.mark.long
def test_the_folder_of_ulog2csv_gives_the_messages_of_its_log(logs, tmp_path):
    _, native = read(logs / "hop.ulg")
    del native["/log"]
    assert read(ulog2csv(logs / "hop.ulg", tmp_path / "hop"))[1] == native


def test_a_logs_name_is_told_from_its_topics_in_a_folder_of_a_few(logs, tmp_path):
    (log := tmp_path / "log_3_2026-1-5.ulg").symlink_to(logs / "hop.ulg")
    folder = ulog2csv(log, tmp_path / "few", "vehicle_attitude,vehicle_air_data")
    assert set(read(folder)[1]) == {"/vehicle_attitude", "/vehicle_air_data"}
    (folder / "log_4_vehicle_attitude_0.csv").write_text("timestamp,q[0]\n1,1\n")
    with pytest.raises(InputError, match="several logs"):
        read(folder)


def test_dataflash_has_the_values_and_times_that_pymavlink_reads(logs):
    expected = defaultdict(list)
    with DFReader.DFReader_binary(str(logs / "sub.BIN")) as log:
        while message := log.recv_msg():
            row = message.to_dict()
            topic = f"/{row.pop('mavpackettype')}/{row.get(message.fmt.instance_field) or ''}".rstrip("/")
            if "TimeUS" in row:
                expected[topic].append((round(message._timestamp * 1e6) * 1000, comparable(row)))
    recording, topics = read(logs / "sub.BIN")
    assert topics == {name: sorted(rows, key=lambda row: row[0]) for name, rows in expected.items()}
    assert {"/BAT", "/BARO", "/BARO/1"} < set(topics) and not recording.notes
    _, second = read(logs / "sub.BIN", targets(BARO__1=["Press"]))
    assert [row["Press"] for _, row in second.pop("/BARO/1")] == [
        row["Press"] for _, row in topics["/BARO/1"]
    ]
    assert not second


def test_dataflash_is_dated_by_its_first_gps_week(tmp_path):
    def record(number, layout, *values):
        return b"\xa3\x95" + bytes([number]) + struct.pack(f"<{layout}", *values)

    (path := tmp_path / "1.BIN").write_bytes(
        record(128, "BB4s16s64s", 128, 89, b"FMT", b"BBnNZ", b"Type,Length,Name,Format,Columns")
        + record(128, "BB4s16s64s", 9, 25, b"GPS", b"QIHLL", b"TimeUS,GMS,GWk,Lat,Lng")
        + record(9, "QIHii", 5_000_000, 0, 0, 0, 0)
        + record(9, "QIHii", 7_000_000, 345_618_000, 2399, 634_170_622, 104_082_151)
    )
    recording, topics = read(path)
    with DFReader.DFReader_binary(str(path)) as log:
        assert log.recv_match(type="GPS")._timestamp * SECOND == pytest.approx(recording.start, abs=1000)
    assert topics["/GPS"][1][0] == parse_time("2026-01-01T00:00:00Z") == recording.start + 2 * SECOND
    assert recording.track().points == [(topics["/GPS"][1][0], 10.4082151, 63.4170622)]


def test_a_tlog_has_what_pymavlink_reads_under_each_senders_topic(logs, tmp_path):
    expected = defaultdict(list)
    (path := tmp_path / "sub.tlog").write_bytes((logs / "sub.tlog").read_bytes()[: 150_000 * EFFORT])
    log = mavutil.mavlink_connection(str(path))
    while message := log.recv_msg():
        row, system, component = message.to_dict(), message.get_srcSystem(), message.get_srcComponent()
        name = row.pop("mavpackettype")
        if name.startswith("COMMAND_"):
            row |= {"source_system": system, "source_component": component}
        elif (system, component) != (1, 1):
            name = f"{system}_{component}/{name}"
        expected[f"/{name}"].append((round(message._timestamp * 1e6) * 1000, comparable(row)))
    log.close()
    assert len(expected.pop("/0_0/BAD_DATA")) == 4
    recording, topics = read(path)
    assert topics == expected
    assert {"/HEARTBEAT", "/255_190/HEARTBEAT", "/1_100/HEARTBEAT", "/COMMAND_LONG"} < set(topics)
    assert "wrong checksum" in notes(recording)


@pytest.mark.parametrize("version", ["v10", "signed"])
def test_a_tlog_may_hold_mavlink_1_or_signed_packets(tmp_path, version):
    from pymavlink.dialects.v10 import common as old
    from pymavlink.dialects.v20 import common as new

    link = (old if version == "v10" else new).MAVLink(None, 7, 1)
    link.signing.secret_key, link.signing.sign_outgoing = bytes(32), version == "signed"
    packets = [
        link.heartbeat_encode(2, 12, 0, 0, 4),
        link.statustext_encode(4, b"Low"),
        link.vfr_hud_encode(*[1] * 6),
    ]
    stamp = struct.pack(">Q", 1_767_225_600_000_000)
    (path := tmp_path / "a.tlog").write_bytes(b"".join(stamp + packet.pack(link) for packet in packets))
    recording, topics = read(path)
    assert list(topics) == ["/HEARTBEAT", "/STATUSTEXT", "/VFR_HUD"] and not recording.notes
    assert topics["/STATUSTEXT"][0][1]["text"] == "Low"


def test_gpx_has_the_points_that_gpxpy_reads(logs):
    points = gpxpy.parse((logs / "car.gpx").read_text()).walk(only_points=True)
    expected = [
        (
            int(one.time.timestamp()) * SECOND,
            {"lat": one.latitude, "lon": one.longitude, "elevation": one.elevation},
        )
        for one in points
    ]
    assert read(logs / "car.gpx")[1] == {"/track": expected} and len(expected) == 104


@pytest.mark.parametrize(
    "name, topic, is_geographic",
    [
        ("hop.ulg", "/vehicle_gps_position", True),
        ("indoor.ulg", "/vehicle_local_position", False),
        ("turtlebot.bag", "/location", False),
    ],
)
def test_a_track_is_found_whatever_the_rules_read(logs, name, topic, is_geographic):
    track = read(logs / name, {})[0].track()
    assert (track.topic, track.is_geographic) == (topic, is_geographic)
    assert all(abs(east) < 11 and abs(north) < 64 for _, east, north in track.points)


def test_a_ulog_goes_on_after_damage_and_ends_where_a_crash_dump_was_appended(logs, tmp_path):
    content, wanted = bytearray((logs / "hop.ulg").read_bytes()), targets(vehicle_attitude=["q"])
    whole = read(logs / "hop.ulg", wanted)[1]["/vehicle_attitude"]
    content[400_000:404_096] = bytes(4096)
    content[27], content[35:43] = 1, struct.pack("<Q", len(content) - 7)
    (path := tmp_path / "hop.ulg").write_bytes(content[:-7] + b"\x0a\x00M" + bytes(10))
    recording, topics = read(path, wanted)
    assert len(whole) - 10 < len(topics["/vehicle_attitude"]) < len(whole)
    assert topics["/vehicle_attitude"][-100] in whole
    assert "damaged" in notes(recording) and "cut off" not in notes(recording)
