"""ROS bags and MCAP, each beside what its library reads by itself. Those made here come from the makers' writers."""

import dataclasses
import shutil
import sqlite3
from collections import defaultdict

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, struct_pb2, timestamp_pb2
from mcap.writer import CompressionType, Writer
from mcap_protobuf.writer import Writer as ProtobufWriter
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from tests.telemetry.files.logs.support import START, comparable, notes, read, targets, write_json_mcap

HUMBLE = get_typestore(Stores.ROS2_HUMBLE)
FLOAT = "std_msgs/msg/Float64"


def plain(value):
    if dataclasses.is_dataclass(value):
        names = (one.name for one in dataclasses.fields(value) if one.default is dataclasses.MISSING)
        return {name: plain(getattr(value, name)) for name in names}
    return (
        value.tolist()
        if isinstance(value, np.ndarray)
        else list(map(plain, value))
        if type(value) is list
        else value
    )


@pytest.mark.parametrize("name", ["turtlebot.bag", "gnss.db3", "pressure.mcap"])
def test_a_bag_has_what_rosbags_reads_at_the_time_of_recording(logs, name):
    expected = defaultdict(list)
    with AnyReader([logs / name], default_typestore=HUMBLE) as bag:
        span = bag.start_time, bag.end_time - 1
        chosen = [
            one
            for one in bag.connections
            if one.msgtype in bag.typestore.types and one.topic != "/local_plan"
        ]
        for connection, time, data in bag.messages(chosen):
            expected[connection.topic].append(
                (time, comparable(plain(bag.deserialize(data, connection.msgtype))))
            )
    recording, topics = read(logs / name, targets(**{topic[1:]: [] for topic in expected}))
    assert topics == expected and (recording.start, recording.end) == span


def test_a_type_with_no_definition_is_named_and_the_others_are_read(logs):
    recording, topics = read(logs / "gnss.db3")
    assert sum(map(len, topics.values())) == 22
    assert "/novatel/oem7/gps: its type gps_msgs/msg/GPSFix has no definition" in notes(recording)


def test_only_the_fields_that_are_read_are_converted_unless_one_is_misspelt(logs):
    def first(*fields):
        return read(logs / "gnss.db3", targets(novatel__oem7__odom=fields))[1]["/novatel/oem7/odom"][0][1]

    assert first("pose.pose.orientation.w", "header.frame_id") == {
        "pose": {"pose": {"orientation": {"w": 1.0}}},
        "header": {"frame_id": "odom"},
    }
    assert "twist" in first("pose.pose.orientatoin.w")


def write_ros2(folder, storage, compression=None, count=300):
    writer = rosbag2.Writer(folder, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    types = HUMBLE.types
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](0, 0), "")
    image = types["sensor_msgs/msg/CompressedImage"](header, "jpeg", np.array([1, 2], np.uint8))
    with writer:
        camera = writer.add_connection("/camera", image.__msgtype__, typestore=HUMBLE)
        volts = writer.add_connection("/volts", FLOAT, typestore=HUMBLE)
        writer.write(camera, START, HUMBLE.serialize_cdr(image, image.__msgtype__))
        for number in range(count):
            writer.write(volts, START + number, HUMBLE.serialize_cdr(types[FLOAT](number), FLOAT))
    return folder


def numbers(count):
    return [(START + number, {"data": number}) for number in range(count)]


@pytest.mark.parametrize(
    "storage, compression",
    [("SQLITE3", None), ("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE"), ("MCAP", "STORAGE")],
)
def test_a_bags_folder_is_one_log_and_its_images_come_only_when_read(tmp_path, storage, compression):
    folder = write_ros2(tmp_path / "run.1", storage, compression)
    recording, topics = read(folder)
    assert (recording.name, topics) == ("run.1", {"/volts": numbers(300)})
    assert "Left out /camera" in notes(recording)
    assert read(folder, targets(camera=["data"]))[1] == {"/camera": [(START, {"data": [1, 2]})]}


def test_a_bag_that_lost_its_power_has_no_metadata_and_an_empty_last_part(tmp_path):
    (folder := tmp_path / "run").mkdir()
    for part in (0, 2, 10):
        write_json_mcap(folder / f"run_{part}.mcap", [(part, "/a", {"n": part})])
    (folder / "run_11.mcap").touch()
    recording, topics = read(folder)
    assert [row["n"] for _, row in topics["/a"]] == [0, 2, 10]
    assert "run_11.mcap: This is no MCAP log: it is empty" in notes(recording)


def test_messages_in_the_journal_of_a_killed_recorder_are_read(tmp_path):
    (path,) = write_ros2(tmp_path / "run", "SQLITE3", count=1).glob("*.db3")
    recorder = sqlite3.connect(path, isolation_level=None)
    recorder.execute("PRAGMA journal_mode = WAL")
    recorder.execute(
        "INSERT INTO messages SELECT 9, topic_id, timestamp + 1, data FROM messages WHERE id = 2"
    )
    left = shutil.copytree(path.parent, tmp_path / "left #1?")
    recorder.close()
    assert len(read(left)[1]["/volts"]) == 2


@pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])
def test_a_ros1_bag_gives_its_chunks_with_or_without_its_index(tmp_path, compression):
    store, writer = get_typestore(Stores.ROS1_NOETIC), rosbag1.Writer(path := tmp_path / "a.bag")
    writer.chunk_threshold = 2000
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    with writer:
        volts = writer.add_connection("volts", FLOAT, typestore=store)
        for number in range(300):
            writer.write(volts, START + number, store.serialize_ros1(store.types[FLOAT](number), FLOAT))
    assert read(path)[1] == {"/volts": numbers(300)}
    path.write_bytes(path.read_bytes()[:-20])
    recording, topics = read(path)
    assert topics == {"/volts": numbers(300)} and "cut off" in notes(recording)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": CompressionType.LZ4, "chunk_size": 100},
        {"use_chunking": False},
        {"repeat_channels": False, "repeat_schemas": False},
    ],
)
def test_mcap_with_json(tmp_path, options):
    rows = [(2, "/a", {"v": [1, 2]}), (1, "b", 5), (1, "/a", {"v": float("nan")}), (3, "/a", b"{")]
    recording, topics = read(write_json_mcap(tmp_path / "a.mcap", rows, **options))
    one, two = START + 10**9, START + 2 * 10**9
    assert topics == {"/a": [(one, {"v": None}), (two, {"v": [1, 2]})], "/b": [(one, {"data": 5})]}
    assert recording.start == one and "Left out 1 of the messages on /a" in notes(recording)


def test_mcap_with_protobuf_keeps_zeros_and_leaves_out_what_is_unset(tmp_path):
    nested = descriptor_pb2.DescriptorProto(name="a", field=[{"number": 3, "type": "TYPE_BOOL"}])
    with open(path := tmp_path / "a.mcap", "wb") as file, ProtobufWriter(file) as writer:
        writer.write_message("/clock", timestamp_pb2.Timestamp(seconds=2**40), START, 0)
        writer.write_message("/map", struct_pb2.Struct(fields={"volts": {"number_value": 0}}), START, 0)
        writer.write_message("/nested", nested, START, 0)
    rows = {topic: rows[0][1] for topic, rows in read(path)[1].items()}
    assert rows["/clock"] == {"seconds": 2**40, "nanos": 0}
    assert rows["/map"] == {"fields": {"volts": {"number_value": 0}}}
    assert rows["/nested"]["field"] == [{"number": 3, "type": 8}] and "options" not in rows["/nested"]


def test_a_damaged_chunk_of_mcap_is_left_out_and_the_others_are_read(tmp_path):
    rows = [(n, "/a", {"text": f"row {n}"}) for n in range(3)]
    path = write_json_mcap(tmp_path / "a.mcap", rows, compression=CompressionType.NONE, chunk_size=1)
    path.write_bytes(path.read_bytes().replace(b"row 1", b"row 7"))
    recording, topics = read(path)
    assert [row["text"] for _, row in topics["/a"]] == ["row 0", "row 2"] and "damaged" in notes(recording)


@pytest.mark.parametrize(
    "encoding, language, definition",
    [
        ("ros1", "ros1msg", "float64 data"),
        (
            "cdr",
            "ros2idl",
            f"{'=' * 80}\nIDL: my/msg/Volts\nmodule my {{ module msg {{ struct Volts {{ double data; }}; }}; }};",
        ),
    ],
)
def test_mcap_with_ros_types_of_its_own(tmp_path, encoding, language, definition):
    with open(path := tmp_path / "a.mcap", "wb") as file:
        writer = Writer(file)
        writer.start()
        schema = writer.register_schema(
            "my/Volts" if encoding == "ros1" else "my/msg/Volts", language, definition.encode()
        )
        data = b"\0\1\0\0" * (encoding == "cdr") + np.float64(1.5).tobytes()
        writer.add_message(writer.register_channel("/volts", encoding, schema), START, data, 0)
        writer.add_message(writer.register_channel("/other", "cbor", 0), START, b"", 0)
        writer.finish()
    recording, topics = read(path)
    assert topics == {"/volts": [(START, {"data": 1.5})]} and "this is cbor" in notes(recording)
