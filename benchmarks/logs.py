"""Backtests of robots' logs, beside what each format's library needs to decode the same topics; and memory.

The logs are made here, by the libraries' writers where there are any. Each has two topics that a trigger joins, at
50 Hz and 5 Hz, among eight others at 50 Hz. Times are of the processor, in one process, without start-up.
Give a number of seconds to try another length than 60.
"""

import json
import math
import struct
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mcap.reader import make_reader
from mcap.writer import Writer as McapWriter
from pymavlink import mavutil
from pymavlink.dialects.v20 import all as dialect
from pyulog import ULog
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from benchmarks.cost import cost_of, cost_of_command
from telemetry.files.options import ReadOptions
from workbench.backtest.sources import on_files, open_files
from workbench.rules.reader import read_rules_file

SECONDS = 60
ROUNDS = 3
START = 1_767_225_600_000_000  # microseconds
NAMES = ("FAST", "SLOW", *(f"OTH{number}" for number in range(8)))
PACKETS = ("ATTITUDE", "VFR_HUD", *["AHRS2", "VIBRATION"] * 4)


def readings(seconds: int) -> Iterator[tuple[int, int, float]]:
    """The topic's number, the microseconds since the start, and a value."""
    for tick in range(50 * seconds):
        for topic in range(len(NAMES)):
            if topic != 1 or tick % 10 == 0:
                yield topic, tick * 20_000 + topic, math.sin(tick / 100)


def write_ulog(path: Path, seconds: int) -> None:
    def record(kind: bytes, body: bytes) -> bytes:
        return struct.pack("<H", len(body)) + kind + body

    fields = "uint64_t timestamp;float x;float[11] others;"
    with path.open("wb") as file:
        file.write(b"ULog\x01\x12\x35\x01" + bytes(8))
        file.writelines(record(b"F", f"{name}:{fields}".encode()) for name in NAMES)
        file.writelines(
            record(b"A", struct.pack("<BH", 0, n) + name.encode()) for n, name in enumerate(NAMES)
        )
        file.writelines(
            record(b"D", struct.pack("<HQ12f", n, at, *[x] * 12)) for n, at, x in readings(seconds)
        )


def write_dataflash(path: Path, seconds: int) -> None:
    with path.open("wb") as file:
        gps = 99, 17, b"GPS", b"QIH", b"TimeUS,GMS,GWk"  # without it, pymavlink reads all to find the date
        file.write(b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", *gps))
        for n, name in enumerate(NAMES):
            defined = n, 43, name.encode(), b"Qffffffff", b"TimeUS,x,a,b,c,d,e,f,g"
            file.write(b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", *defined))
        file.write(b"\xa3\x95" + struct.pack("<BQIH", 99, 0, 1, 2399))
        file.writelines(b"\xa3\x95" + struct.pack("<BQ8f", n, at, *[x] * 8) for n, at, x in readings(seconds))


def write_tlog(path: Path, seconds: int) -> None:
    link = dialect.MAVLink(None, 1, 1)
    with path.open("wb") as file:
        for n, at, x in readings(seconds):
            kind = getattr(dialect, f"MAVLink_{PACKETS[n].lower()}_message")
            message = kind(*(x if one == "float" else 1 for one in kind.fieldtypes))
            file.write(struct.pack(">Q", START + at) + message.pack(link))


def write_bag(path: Path, seconds: int) -> None:
    is_ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    storage = rosbag2.StoragePlugin["MCAP" if "mcap" in path.name else "SQLITE3"]
    types, name = store.types, "geometry_msgs/msg/TwistStamped"
    header = types["std_msgs/msg/Header"](*[0] * is_ros1, types["builtin_interfaces/msg/Time"](0, 0), "base")
    vector = types["geometry_msgs/msg/Vector3"](0, 0, 0)
    message = types[name](header, types["geometry_msgs/msg/Twist"](vector, vector))
    serialize = store.serialize_ros1 if is_ros1 else store.serialize_cdr
    with (
        rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=storage) as writer
    ):
        topics = [writer.add_connection(f"/{topic}", name, typestore=store) for topic in NAMES]
        for n, at, vector.x in readings(seconds):
            writer.write(topics[n], (START + at) * 1000, serialize(message, name))


def write_json(path: Path, seconds: int) -> None:
    with path.open("wb") as file:
        writer = McapWriter(file)
        writer.start()
        topics = [writer.register_channel(f"/{name}", "json", 0) for name in NAMES]
        for n, at, x in readings(seconds):
            writer.add_message(
                topics[n], (START + at) * 1000, json.dumps(dict.fromkeys("xyzabc", x)).encode(), 0
            )
        writer.finish()


def by_pymavlink(path: Path, names: tuple[str, ...]) -> None:
    log = mavutil.mavlink_connection(str(path))
    while message := log.recv_match(type=list(names[:2])):
        message.to_dict()
    log.close()


def by_rosbags(path: Path, names: tuple[str, ...]) -> None:
    with AnyReader([path]) as bag:
        for topic, _, data in bag.messages([one for one in bag.connections if one.topic[1:] in names[:2]]):
            bag.deserialize(data, topic.msgtype)


def by_mcap(path: Path, names: tuple[str, ...]) -> None:
    with path.open("rb") as file:
        for *_, message in make_reader(file).iter_messages([f"/{name}" for name in names[:2]]):
            json.loads(message.data)


class Case(NamedTuple):
    file: str
    write: Callable[[Path, int], None]
    by_library: Callable[[Path, Any], object]
    names: tuple[str, ...] = NAMES
    fields: tuple[str, str] = ("x", "x")


TWISTS = ("twist.linear.x", "twist.angular.x")
CASES = {
    "ULog": Case("a.ulg", write_ulog, lambda path, names: ULog(str(path), names[:2])),
    "DataFlash": Case("a.bin", write_dataflash, by_pymavlink),
    "tlog": Case("a.tlog", write_tlog, by_pymavlink, PACKETS, ("roll", "climb")),
    "ROS 1 bag": Case("a.bag", write_bag, by_rosbags, fields=TWISTS),
    "ROS 2 db3": Case("db3", write_bag, by_rosbags, fields=TWISTS),
    "ROS 2 MCAP": Case("mcap", write_bag, by_rosbags, fields=TWISTS),
    "JSON MCAP": Case("a.mcap", write_json, by_mcap),
}


def prepare(case: Case, folder: Path, seconds: int) -> tuple[Path, Path]:
    """The rules and the log."""
    variables = {
        name: f"/{topic}.{field}" for name, topic, field in zip("ab", case.names, case.fields, strict=False)
    }
    trigger = {"key": "high", "variables": variables, "condition": "a > 0.9 and b > 0.9", "fire": "once"}
    (rules := folder / "rules.yaml").write_text(json.dumps({"triggers": [trigger]}))
    case.write(log := folder / f"{seconds}-{case.file}", seconds)
    return rules, log


def read(rules: Path, log: Path) -> None:
    with open_files(read_rules_file(rules).rules, [str(log)]) as (recording, _):
        recording.replay(lambda batches: deque(batches, 0))


def backtest(rules: Path, log: Path) -> None:
    found = on_files(read_rules_file(rules), [str(log)], "", ReadOptions(), None, base_url="http://localhost")
    assert found.backtest.summary.triggers["high"].fired


def least(work: Callable[..., object], *arguments: object) -> float:
    return min(cost_of(work, *arguments).cpu_seconds for _ in range(ROUNDS))


def main() -> None:
    seconds = int(sys.argv[1]) if len(sys.argv) > 1 else SECONDS
    print(f"{'':12}{'library':>10}{'reading':>10}{'backtest':>10}   as multiples of the library's time")
    with tempfile.TemporaryDirectory() as folder:
        for name, case in CASES.items():
            rules, log = prepare(case, Path(folder), seconds)
            library = least(case.by_library, log, case.names)
            ratios = "".join(f"{least(work, rules, log) / library:10.2f}" for work in (read, backtest))
            print(f"{name:12}{library * 1000:7.0f} ms{ratios}", flush=True)
        for name in ("ROS 1 bag", "ROS 2 db3", "ROS 2 MCAP"):
            case = CASES[name]
            short = Path(folder, f"{seconds}-{case.file}")
            rules, long = prepare(case, Path(folder), 10 * seconds)
            sizes = (cost_of_command("backtest", rules, log)[1] for log in (short, long))
            print(
                "{:12}{:4.0f} MB of memory, and {:.0f} MB at ten times the length".format(name, *sizes),
                flush=True,
            )


if __name__ == "__main__":
    main()
