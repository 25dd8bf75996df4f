"""The cookbook's sets on real logs, against what each format's library reads by itself."""

import json
import math
import os
import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from tests.support.system import PROGRAM
from tests.workbench.verify.samples import ROOT

SETS = ROOT / "examples/requirements"


def time_while(series, test, end):
    """A series is of seconds and values."""
    return sum(later - at for (at, value), (later, _) in pairwise([*series, (end, None)]) if test(value))


def values(series):
    return [value for _, value in series]


def below(limit, series):
    """Whether it passes, and its peak."""
    return max(values(series)) <= limit, max(values(series))


def above(limit, series):
    return min(values(series)) >= limit, min(values(series))


def steady(limit, series, end):
    return max(later - at for (at, _), (later, _) in pairwise([*series, (end, None)])) <= limit, None


def briefly(limit, seconds, series, end):
    return time_while(series, lambda value: value > limit, end) <= seconds, max(values(series))


def px4_flight(path):
    from pyulog import ULog

    log = ULog(str(path))

    def series(topic, *fields, make=float):
        data = log.get_dataset(topic).data
        columns = (data[name].tolist() for name in ("timestamp", *fields))
        return [(at / 1e6, make(*row)) for at, *row in zip(*columns, strict=True)]

    tilt = series(
        "vehicle_attitude", "q[1]", "q[2]", make=lambda x, y: math.degrees(math.acos(1 - 2 * (x * x + y * y)))
    )
    landed = values(series("vehicle_land_detected", "landed"))
    cell = series("battery_status", "voltage_v", "cell_count", make=lambda volts, cells: volts / cells)
    end = tilt[-1][0]
    return {
        "Takes off": (0 in landed, None),
        "Lands": ((0, 1) in pairwise(landed), None),
        "Stays upright": below(35, tilt),
        "Little vibration": briefly(10, 5, series("vehicle_imu_status", "accel_vibration_metric"), end),
        "Battery holds": above(3.5, cell),
        "Cell count is right": below(4.4, cell),
        "No failsafe": (not any(values(series("vehicle_status", "failsafe"))), None),
        "Processor keeps up": briefly(0.8, 2, series("cpuload", "load"), end),
    }


def mavlink(path):
    from pymavlink import mavutil

    log = mavutil.mavlink_connection(str(path))
    messages = list(iter(log.recv_msg, None))
    log.close()
    return messages[-1]._timestamp, lambda kind, make, only=lambda _: True: [
        (one._timestamp, make(one)) for one in messages if one.get_type() == kind and only(one)
    ]


def ardupilot_flight(path):
    end, series = mavlink(path)
    off = series("ATT", lambda m: math.dist((m.Roll, m.Pitch), (m.DesRoll, m.DesPitch)))
    return {
        "Stays upright": below(35, series("ATT", lambda m: max(abs(m.Roll), abs(m.Pitch)))),
        "Follows its commands": briefly(10, 1, off, end),
        "Little vibration": briefly(30, 5, series("VIBE", lambda m: max(m.VibeX, m.VibeY, m.VibeZ)), end),
        "Battery holds": above(14, series("BAT", lambda m: m.Volt)),
        "Estimator agrees": below(1, series("XKF4", lambda m: max(m.SV, m.SP, m.SH, m.SM))),
        "Barometer is healthy": (all(values(series("BARO", lambda m: m.Health, lambda m: m.I == 0))), None),
    }


def mavlink_telemetry(path):
    end, series = mavlink(path)
    armed = series(
        "HEARTBEAT",
        lambda m: m.base_mode >= 128,
        lambda m: (m.get_srcSystem(), m.get_srcComponent()) == (1, 1),
    )
    return {
        "Arms": (any(values(armed)), None),
        "Link stays up": steady(3, armed, end),
        "Stays upright": below(
            35, series("ATTITUDE", lambda m: math.degrees(max(abs(m.roll), abs(m.pitch))))
        ),
        "Battery holds": above(14, series("SYS_STATUS", lambda m: m.voltage_battery / 1000)),
    }


def ros(path):
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as reader:
        known = [
            one
            for one in reader.connections
            if one.msgtype in reader.typestore.types and "plan" not in one.topic
        ]
        read = [
            (one.topic, at / 1e9, reader.deserialize(raw, one.msgtype))
            for one, at, raw in reader.messages(known)
        ]
        end = reader.end_time / 1e9
    return end, lambda topic, make: [(at, make(message)) for own, at, message in read if own == topic]


def ros_robot(path):
    end, series = ros(path)
    speed = series("/velocity", lambda m: math.hypot(m.twist.linear.x, m.twist.linear.y))
    return {
        "Drives": (time_while(speed, lambda value: value > 0.05, end) >= 10, max(values(speed))),
        "Keeps to the speed limit": below(0.5, speed),
        "Turns gently": briefly(1.5, 2, series("/velocity", lambda m: abs(m.twist.angular.z)), end),
        "Always knows its place": steady(1, series("/location", bool), end),
        "Battery holds": above(20, series("/battery", lambda m: m.percentage)),
        "Reports no errors": (not any(values(series("/troubleshooting/errorcodes", lambda m: m.data))), None),
    }


def ros_gnss(path):
    _, series = ros(path)
    return {
        "Has a fix": above(0, series("/novatel/oem7/fix", lambda m: m.status.status)),
        "Is accurate": below(
            2, series("/novatel/oem7/fix", lambda m: m.position_covariance[[0, 4]].sum() ** 0.5)
        ),
    }


def ros_sensor(path):
    end, series = ros(path)
    return {
        "Publishes steadily": steady(1, series("/fluid_pressure", bool), end),
        "Logs no errors": below(39, series("/rosout", lambda m: m.level)),
    }


def gpx_drive(path):
    import gpxpy

    points = [point for point, *_ in gpxpy.parse(path.read_text()).walk()]
    speeds = [
        (b.time.timestamp(), 3.6 * a.distance_2d(b) / a.time_difference(b)) for a, b in pairwise(points)
    ]
    return {
        "Keeps below 90 km/h": below(90, speeds),
        "Records without a gap": steady(60, speeds, speeds[-1][0]),
    }


LOGS = {
    "hop.ulg": px4_flight,
    "indoor.ulg": px4_flight,
    "sub.BIN": ardupilot_flight,
    "sub.tlog": mavlink_telemetry,
    "turtlebot.bag": ros_robot,
    "gnss.db3": ros_gnss,
    "pressure.mcap": ros_sensor,
    "car.gpx": gpx_drive,
}


def shell(script, folder):
    """With `tidegate` on the path."""
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin/tidegate").write_text(f'#!/bin/sh\nexec {" ".join(map(str, PROGRAM))} "$@"\n')
    (folder / "bin/tidegate").chmod(0o755)
    environment = os.environ | {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
    return subprocess.run(["bash", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def job(shared, tmp_path_factory):
    """The CI job's own command, on the real logs."""
    folder = tmp_path_factory.mktemp("job")
    shutil.copytree(SETS, folder / "requirements")
    (folder / "logs").symlink_to(shared / "data/logs")
    steps = yaml.safe_load((SETS / "github-actions.yml").read_text())["jobs"]["verify"]["steps"]
    done = shell(
        next(step["run"] for step in steps if step.get("name") == "Verify") + " --format jsonl", folder
    )
    assert done.returncode == 1, done.stderr
    return folder, [one for one in map(json.loads, done.stdout.splitlines()) if one["kind"] == "verdict"]


@pytest.mark.long
@pytest.mark.parametrize("name", LOGS)
def test_the_verdicts_and_peaks_are_true(job, shared, name):
    expected = LOGS[name](shared / "data/logs" / name)
    found = {one["requirement"]: one for one in job[1] if Path(one["log"]).name == name}
    assert {key: one["verdict"] for key, one in found.items()} == {
        key: "pass" if passes else "fail" for key, (passes, _) in expected.items()
    }
    assert {key: one["peaks"][0]["value"] for key, one in found.items() if one["peaks"]} == pytest.approx(
        {key: peak for key, (_, peak) in expected.items() if peak is not None}, rel=0.002
    )


@pytest.mark.long
def test_the_job_leaves_a_report_and_test_cases(job):
    folder, verdicts = job
    assert (folder / "results/report.html").read_text().count('id="run-') == len(LOGS)
    assert (folder / "results/junit.xml").read_text().count("<testcase") == len(verdicts)


def test_the_cookbook_lists_every_set():
    listed = (ROOT / "examples/README.md").read_text()
    assert [path.name for path in SETS.glob("*.y*ml") if f"(requirements/{path.name})" not in listed] == []


def test_the_tutorial_leads_to_a_report(tmp_path):
    shutil.copytree(ROOT / "docs/tutorial/flights", tmp_path / "flights")
    page = (ROOT / "docs/tutorial-logs.md").read_text()
    for language, text in re.findall(r"^```(yaml|console)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        first, *lines = text.splitlines()
        if language == "yaml":
            with (tmp_path / first.split()[-1]).open("a") as file:
                file.write(text)
            continue
        done = shell(first.removeprefix("$ "), tmp_path)
        shown = "".join(".*" if line == "..." else re.escape(line) + "\n" for line in lines)
        assert re.fullmatch(shown, done.stdout, re.DOTALL), done.stdout + done.stderr
    assert (
        "1 of 3 runs passed" in (tmp_path / "report.html").read_text() and (tmp_path / "junit.xml").exists()
    )
