"""`tidegate verify` beside the format's library, on one core and on two, and its memory as a bag grows.

The logs are those of `benchmarks.logs`. Give a folder of real logs
to have those measured too, each with the cookbook's set for its suffix.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.cost import cost_of, cost_of_command
from benchmarks.logs import CASES, Case, least
from infrastructure.gc_tuning import expect_batches
from tests.support.system import PROGRAM
from workbench.backtest.inputs import input_topics
from workbench.rules.reader import read_rules_file
from workbench.verify.running import plan_runs, verify_run

SETS = Path(__file__).resolve().parents[1] / "examples/requirements"
SECONDS = 60
RUNS = 20
ROUNDS = 3
# Each is a program that decodes `topics` of the log at `path`, as its library's manual would.
ROS = """
from pathlib import Path
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore
with AnyReader([Path(path)], default_typestore=get_typestore(Stores.LATEST)) as reader:
    for connection, _, raw in reader.messages([one for one in reader.connections if one.topic in topics]):
        reader.deserialize(raw, connection.msgtype)
"""
MAVLINK = """
from pymavlink import mavutil
log = mavutil.mavlink_connection(path)
while message := log.recv_match(type=[topic[1:] for topic in topics]):
    message.to_dict()
"""
ULOG = "import pyulog; pyulog.ULog(path, [topic[1:] for topic in topics])"
GPX = "import gpxpy; gpxpy.parse(open(path))"
BY_SUFFIX = {
    ".ulg": ("px4_flight", ULOG),
    ".bin": ("ardupilot_flight", MAVLINK),
    ".tlog": ("mavlink_telemetry", MAVLINK),
    ".bag": ("ros_robot", ROS),
    ".db3": ("ros_gnss", ROS),
    ".mcap": ("ros_sensor", ROS),
    ".gpx": ("gpx_drive", GPX),
}


def write_rules(path: Path, case: Case, is_joined: bool) -> Path:
    """A requirement on each of the two topics, or one on both."""
    sources = {
        name: f"/{topic}.{field}" for name, topic, field in zip("ab", case.names, case.fields, strict=False)
    }
    triggers = [
        {
            "key": names,
            "variables": {name: sources[name] for name in names},
            "condition": " and ".join(f"{name} > 0.9" for name in names),
            "fire": "once",
        }
        for names in (["ab"] if is_joined else ["a", "b"])
    ]
    requirements = [{"name": one["key"], "trigger": one["key"], "at_least": 1} for one in triggers]
    path.write_text(json.dumps({"triggers": triggers, "requirements": requirements}))
    return path


def verify(rules: Path, log: Path) -> None:
    (plan,) = plan_runs([(read_rules_file(rules), [str(log)])])
    assert verify_run(plan).passed


def beside_library(rules: Path, log: Path, library: str) -> None:
    """By CPU time: with all that is imported already, and as whole programs."""
    file = read_rules_file(rules)
    program = f"path, topics = {str(log)!r}, {list(input_topics(file.rules).values())}\n{library}"
    (plan,) = plan_runs([(file, [str(log)])])
    assert not verify_run(plan).error
    rounds = [
        (
            cost_of(exec, program, {}).cpu_seconds,
            cost_of(verify_run, plan).cpu_seconds,
            cpu_of([sys.executable, "-c", program]),
            cpu_of([*PROGRAM, "verify", str(rules), str(log)]),
        )
        for _ in range(ROUNDS)
    ]
    theirs, ours, their_program, our_program = map(min, zip(*rounds, strict=True))
    print(
        f"{log.name:16}library {theirs:6.3f} s, verify {ours:6.3f} s: {ours / theirs:5.2f};   "
        f"with start-up {their_program:5.2f} s and {our_program:5.2f} s: {our_program / their_program:.2f}"
    )


def cpu_of(command: list[str]) -> float:
    before = sum(os.times()[2:4])
    subprocess.run(command, capture_output=True)  # a requirement may fail
    return sum(os.times()[2:4]) - before


def main() -> None:
    expect_batches()  # as the command does
    with tempfile.TemporaryDirectory() as name:
        folder, bag = Path(name), CASES["ROS 1 bag"]
        rules, short, long = (
            write_rules(folder / "rules.yaml", bag, False),
            folder / "a.bag",
            folder / "long.bag",
        )
        bag.write(short, SECONDS)
        bag.write(long, 10 * SECONDS)
        for options in ((), ("--report", folder / "report.html")):
            sizes = [cost_of_command("verify", rules, log, *options)[1] for log in (short, long)]
            print(
                f"memory{' with a report' * bool(options)}: {sizes[0]:.0f} MB; ten times as long: {sizes[1]:.0f} MB"
            )
        logs = [folder / f"run{number}.bag" for number in range(RUNS)]
        bag.write(logs[0], 4 * SECONDS)
        for log in logs[1:]:
            log.hardlink_to(logs[0])
        one, two = (cost_of_command("verify", rules, *logs, "--jobs", jobs)[0].seconds for jobs in (1, 2))
        print(f"{RUNS} logs: {one:.2f} s on one core, {two:.2f} s on two: {two / one:.2f}")
        print(
            f"{'':12}{'library':>10}{'apart':>8}{'joined':>8}   verify, as multiples of the library's CPU time"
        )
        for kind, case in CASES.items():
            case.write(log := folder / f"each-{case.file}", SECONDS)
            library = least(case.by_library, log, case.names)
            ratios = (
                least(verify, write_rules(rules, case, joined), log) / library for joined in (False, True)
            )
            print(
                f"{kind:12}{library * 1000:7.0f} ms" + "".join(f"{ratio:8.2f}" for ratio in ratios),
                flush=True,
            )
    for log in sorted(Path(sys.argv[1]).iterdir()) if sys.argv[1:] else ():
        if known := BY_SUFFIX.get(log.suffix.lower()):
            beside_library(SETS / f"{known[0]}.yaml", log, known[1])


if __name__ == "__main__":
    main()
