"""From a source, through the bridge and a link that fails, to the history and verdicts of a real Tidegate."""

import socket
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from pymavlink import mavutil
from rosbags.rosbag1 import Reader

from tests.support.services import free_port, wait_until
from tests.support.system import System
from tests.workbench.bridge.support import Link, attitude, bridging, heartbeat
from workbench.bridge import mavlink, uplink
from workbench.rules.reader import read_rules_file
from workbench.verify.running import plan_runs, verify_run

pytestmark = pytest.mark.long
EXAMPLES = Path(__file__).parents[3] / "examples/requirements"
RULES = """
triggers:
  - {key: rolled, variables: {roll: /7_1/ATTITUDE.roll, n: /7_1/ATTITUDE.time_boot_ms}, condition: roll > 0}
  - {key: armed_too, variables: {mode: /HEARTBEAT.base_mode}, condition: mode & 128}
  - {key: chip, variables: {id: /imu.device_id, took: /lap.time}, condition: took == 61 and id == 5, fire: once}
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with System(tmp_path_factory.mktemp("system")) as system:
        (system.folder / "rules.yaml").write_text(RULES)
        system.run("apply", "rules.yaml")
        system.up()
        system.robot_token = system.run("token", "r1", "--scope", "publish", "--device", "r1").stdout.strip()
        yield system


@pytest.fixture
def link(running, monkeypatch):
    monkeypatch.setattr(uplink, "MAX_WAIT", 0.2)
    with closing(Link(running.port)) as link:
        yield link


@pytest.fixture
def options(running, link, tmp_path):
    return "--url", link.url, f"--token={running.robot_token}", "--spool", tmp_path / "spool"


def count_on(system, topic):
    found = system.http.get("/api/topics/", params={"name": topic}).json()["results"]
    return found[0]["messages"] if found else 0


def events_of(system, trigger):
    return system.http.get("/api/events/", params={"trigger": trigger, "page_size": 1000}).json()["results"]


def verified(system, rules, log):
    """Also puts the rules to work."""
    system.run("apply", EXAMPLES / rules)
    return verify_run(*plan_runs([(read_rules_file(EXAMPLES / rules), [str(log)])]))


def assert_same_verdicts(system, run):
    def essence(verdict):
        # A trial starts on a whole microsecond, so seconds into it can differ by less than one.
        peaks = [peak | {"seconds": round(peak["seconds"], 4)} for peak in verdict["peaks"]]
        return verdict["verdict"], verdict["events"], peaks, round(verdict["time_open"], 3)

    span = {"start_datetime": run.start, "end_datetime": run.end + 1000}
    url = system.http.post("/api/trials/", json=span).json()["url"]
    wait_until(lambda: system.http.get(url).json()["state"] == "done", "the verdicts")
    found = {
        one["requirement"]: essence(one) for one in system.http.get(f"{url}verdicts/").json()["verdicts"]
    }
    expected = {one["requirement"]: essence(one) for one in map(run.verdict_json, run.verdicts)}
    assert {name: found[name] for name in expected} == expected
    assert "no_data" not in {one[0] for one in expected.values()}


def test_a_tlog_over_udp_with_a_cut_link_gets_the_verdicts_of_verify(
    running, link, options, shared, monkeypatch
):
    """The bridge's clock is the log's, so that its four minutes take seconds."""
    log = shared / "data/logs/sub.tlog"
    run, port = verified(running, "mavlink_telemetry.yaml", log), free_port()
    reader = mavutil.mavlogfile(str(log))
    played = [one for one in iter(reader.recv_msg, None) if one.get_type() != "BAD_DATA"]
    times = [round(one._timestamp * 1e6) * 1000 for one in reversed(played)]
    monkeypatch.setattr(mavlink, "time_ns", times.pop)
    with (
        bridging(f"udp:127.0.0.1:{port}", *options) as bridge,
        socket.socket(type=socket.SOCK_DGRAM) as radio,
    ):
        wait_until(lambda: "source" in bridge._notices._states, "the bridge to listen")
        for number, message in enumerate(played):
            link.is_cut = 0.3 < number / len(played) < 0.7
            while len(times) - (len(played) - number) > 100:  # UDP would drop what the socket has no room for
                time.sleep(0.001)
            radio.sendto(message.get_msgbuf(), ("127.0.0.1", port))
            if number == len(played) // 2:
                wait_until(lambda: bridge._uplink.is_failing and bridge._spool.count, "the cut to show")
        for topic, count in {"/HEARTBEAT": 263, "/SYS_STATUS": 528, "/ATTITUDE": 5245}.items():
            wait_until(lambda: count_on(running, topic) == count, topic)  # noqa: B023
    assert not count_on(running, "/VFR_HUD")
    assert_same_verdicts(running, run)


def test_a_ros_bag_through_the_websocket_gets_the_verdicts_of_verify(running, link, options, shared, ros):
    log = shared / "data/logs/turtlebot.bag"
    run = verified(running, "ros_robot.yaml", log)
    read = ("/velocity", "/location", "/battery", "/troubleshooting/errorcodes")
    with Reader(log) as bag, bridging(ros.url, *options) as bridge:
        channels = {
            f"/{one.topic.strip('/')}": ros.channel(
                one.topic, "ros1", one.msgtype.replace("/msg/", "/"), "ros1msg", one.msgdef.data
            )
            for one in bag.connections
        }
        ros.await_client(*map(channels.get, read))
        for number, (connection, moment, data) in enumerate(bag.messages()):
            channels[f"/{connection.topic.strip('/')}"].log(bytes(data), log_time=moment)
            if number == 4000:
                link.is_cut = True
        wait_until(lambda: bridge._uplink.is_failing and bridge._spool.count > 5000, "the cut to show")
        link.is_cut = False
        for topic, count in zip(read, (5270, 5273, 111, 37), strict=True):
            wait_until(lambda: count_on(running, topic) == count, topic)  # noqa: B023
        assert not channels["/plan"].has_sinks()
    assert_same_verdicts(running, run)


def test_rules_are_followed_and_no_field_is_taken_for_the_device_or_the_time(
    running, options, ros, monkeypatch
):
    monkeypatch.setattr(uplink, "ASK_EVERY", 0.2)
    imu, lap, door = (
        ros.channel(name, "json", "T", "jsonschema", "{}") for name in ("/imu", "/lap", "/door")
    )
    with bridging(ros.url, *options):
        ros.await_client(imu, lap)
        imu.log({"device_id": 5, "robot": "other", "timestamp": "2020-01-01T00:00:00Z"})
        lap.log({"time": 61})
        [event] = wait_until(lambda: events_of(running, "chip"), "the event")
        assert event["device"] == "r1" and not door.has_sinks()
        topics = {one["name"]: one for one in running.http.get("/api/topics/").json()["results"]}
        assert [topics[name]["time_field"] for name in ("/imu", "/lap")] == ["time", "log_time"]
        (running.folder / "door.yaml").write_text(
            "triggers: [{key: door, variables: {a: /door.open}, condition: a}]"
        )
        running.run("apply", "door.yaml")
        ros.await_client(door)


def test_after_a_kill_and_a_lost_answer_each_message_takes_effect_once_and_in_order(running, link, tmp_path):
    port, state = free_port(), tmp_path / "state"
    command = "bridge", f"udp:127.0.0.1:{port}", "--url", link.url, "--system", 1
    environment = {"TIDEGATE_TOKEN": running.robot_token, "XDG_STATE_HOME": str(state)}
    with (
        System(tmp_path / "robot", True, **environment) as robot,
        socket.socket(type=socket.SOCK_DGRAM) as radio,
    ):

        def start_and_send(numbers):
            before, process = robot.output.count("Listening"), robot.start(*command)
            wait_until(lambda: robot.output.count("Listening") > before, "the bridge to listen")
            for data in (heartbeat(), *(attitude(number, sender=(7, 1)) for number in numbers)):
                radio.sendto(data, ("127.0.0.1", port))
            return process

        link.loses_answers = True
        start_and_send(range(50))
        wait_until(lambda: link.lost > 1 and count_on(running, "/7_1/ATTITUDE") == 50, "lost answers")
        robot.kill_all()
        link.is_cut, link.loses_answers = True, False
        process = start_and_send(range(50, 100))  # with the topics that it remembers
        wait_until(lambda: robot.output.count("The vehicle is") == 2, "the messages to be heard")
        time.sleep(0.3)
        process.terminate()
        assert process.wait() == 0 and "Stopped, with 102 messages left" in robot.output
        link.is_cut = False
        process = start_and_send([100])
        wait_until(lambda: len(events_of(running, "rolled")) >= 101, "the events")
        process.terminate()
        assert process.wait() == 0 and not robot.home.exists()
    events = sorted(events_of(running, "rolled"), key=lambda event: event["id"])
    assert [event["values"]["n"] for event in events] == list(range(101))
    with closing(sqlite3.connect(state / "tidegate-bridge/mavlink.spool")) as spool:
        assert not spool.execute("SELECT * FROM waiting").fetchall()
