import os
import pty
import select
import socket
import struct
import threading
from random import Random

import orjson
import pytest
from mcap.reader import make_reader
from websockets.sync.server import serve

from infrastructure.errors import InputError
from infrastructure.times import SECOND, YEAR_2000
from telemetry.files.logs.mavlink import decoded
from tests.support.effort import EFFORT
from tests.support.services import free_port
from tests.telemetry.files.logs.support import comparable, read
from tests.workbench.bridge.support import attitude, heartbeat, packet
from workbench.bridge import mavlink
from workbench.bridge.foxglove import Foxglove
from workbench.bridge.mavlink import Mavlink, Packets
from workbench.bridge.notices import Notices
from workbench.bridge.protocol import Plan
from workbench.bridge.selection import Selection, Thinning
from workbench.bridge.source import parse_source


def listening(source, selection=None):
    source = parse_source(source)
    kind = Foxglove if source.kind == "ros" else Mavlink
    next(ticks := kind(source, selection or Selection(["/"]), Notices()).listen())
    return ticks


def heard(ticks, count, until=lambda: True):
    messages = []
    for _ in range(count + 200):
        if len(messages) >= count and until():
            return messages
        messages += next(ticks)
    raise AssertionError(messages)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("udp:0.0.0.0:14550", ("udp", "0.0.0.0", 14550, 0)),
        (" UDPIN://[::1]:14540", ("udp", "::1", 14540, 0)),
        ("tcp://sub.local:5760/", ("tcp", "sub.local", 5760, 0)),
        ("/dev/ttyUSB0", ("serial", "/dev/ttyUSB0", 0, 57600)),
        ("/dev/ttyAMA0,921600", ("serial", "/dev/ttyAMA0", 0, 921600)),
        (
            "serial:///dev/serial/by-path/usb-0:1:1.0:115200",
            ("serial", "/dev/serial/by-path/usb-0:1:1.0", 0, 115200),
        ),
        ("wss://robot:8765", ("ros", "wss://robot:8765", 0, 0)),
    ],
)
def test_spellings_of_a_source(text, meaning):
    source = parse_source(text)
    assert (source.kind, source.place, source.port, source.baud) == meaning


@pytest.mark.parametrize(
    "text", ["14550", "udp:14550", "tcp:a:70000", "udpout:a:1", "http://a:8765", "ws://a:0", "tcp:[..1]:5"]
)
def test_what_is_no_source_gets_an_example(text):
    with pytest.raises(InputError, match="udp:0.0.0.0:14550"):
        parse_source(text)


@pytest.mark.parametrize("seed", range(4 * EFFORT))
def test_noise_and_damage_cost_no_good_packet_however_the_bytes_are_cut(seed):
    random, stream, sent = Random(seed), b"", []
    for number in range(300):
        good = attitude(number, version=random.choice([1, 2]))
        stream += random.choice(
            [b"", b"", random.randbytes(40), good[: random.randrange(len(good) - 4)], b"\xfe"]
        )
        stream += good
        sent.append(good)
    stream += bytes(300)
    packets, found, noise, at = Packets(), [], 0, 0
    while at < len(stream):
        messages, left_out = packets.take(stream[at : (at := at + random.choice([1, 7, 60, 1000]))])
        found, noise = found + messages, noise + left_out
    assert [message.get_msgbuf() for message in found] == sent
    assert noise + len(packets._rest) == len(stream) - sum(map(len, sent)) and len(packets._rest) < 300


def test_a_packet_that_another_carries_is_not_taken_for_one():
    inner = heartbeat()
    outer, packets = packet("encapsulated_data", 1, inner.ljust(253, b"x")), Packets()
    found = packets.take(attitude(1) + outer[:100])[0] + packets.take(outer[100:])[0]
    assert [message.get_type() for message in found] == ["ATTITUDE", "ENCAPSULATED_DATA"]


def test_a_tlog_over_tcp_gives_its_topics_and_fields_and_hears_no_answer(shared, tmp_path):
    content, packets = (shared / "data/logs/sub.tlog").read_bytes()[:60_000], []
    (tmp_path / "start.tlog").write_bytes(content)
    logged = read(tmp_path / "start.tlog")[1]
    with socket.create_server(("127.0.0.1", 0)) as server:
        ticks = listening(f"tcp:127.0.0.1:{server.getsockname()[1]}")
        with server.accept()[0] as vehicle:
            vehicle.sendall(content + bytes(300))  # the log's stamps are noise
            for _, topic, payload in heard(ticks, sum(map(len, logged.values()))):
                packets.append((topic, payload))
            assert not select.select([vehicle], [], [], 0)[0]
        with pytest.raises(ConnectionError, match="closed"):
            heard(ticks, 1)
    assert_as_logged(packets, logged)


def assert_as_logged(live, logged):
    assert {topic for topic, _ in live} == logged.keys()
    for name, payloads in logged.items():
        assert [comparable(one) for topic, one in live if topic == name] == [one for _, one in payloads]


def test_a_serial_port_is_only_read_and_its_loss_is_noticed():
    vehicle, port = pty.openpty()
    ticks = listening(f"{os.ttyname(port)}:115200")
    os.write(vehicle, attitude(13)[5:] + attitude(10) + heartbeat((255, 190), autopilot=8) + heartbeat())
    assert [topic for _, topic, _ in heard(ticks, 3)] == ["/ATTITUDE", "/255_190/HEARTBEAT", "/HEARTBEAT"]
    assert not select.select([vehicle], [], [], 0)[0]
    os.close(vehicle)
    os.close(port)
    with pytest.raises(OSError):
        heard(ticks, 1)


def test_udp_senders_may_split_packets_and_a_vehicle_needs_no_heartbeat(monkeypatch):
    monkeypatch.setattr(mavlink, "HEARTBEAT_WAIT", 0.05)
    address, first, second = ("127.0.0.1", free_port()), attitude(1), attitude(2, sender=(2, 1))
    ticks = listening(f"udp:127.0.0.1:{address[1]}")
    with socket.socket(type=socket.SOCK_DGRAM) as one, socket.socket(type=socket.SOCK_DGRAM) as other:
        for sender, data in (
            (one, first[:12]),
            (other, second[:12]),
            (one, first[12:]),
            (other, second[12:]),
        ):
            sender.sendto(data, address)
        assert [topic for _, topic, _ in heard(ticks, 2)] == ["/ATTITUDE", "/2_1/ATTITUDE"]
    assert decoded(first[:-1] + b"x") is None


def test_ros_2_gives_the_topics_and_fields_of_its_bag(ros, shared):
    path = shared / "data/logs/pressure.mcap"
    with path.open("rb") as content:
        recorded = list(make_reader(content).iter_messages())
    kinds = {
        one.topic: (one.message_encoding, kind.name, kind.encoding, kind.data) for kind, one, _ in recorded
    }
    channels = {topic: ros.channel(topic, *kind) for topic, kind in kinds.items()}
    ticks = listening(ros.url)
    heard(ticks, 0, lambda: all(channel.has_sinks() for channel in channels.values()))
    for _, channel, message in recorded:
        channels[channel.topic].log(message.data, log_time=message.log_time)
    live = heard(ticks, len(recorded))
    assert [moment for moment, _, _ in live] == [message.log_time for _, _, message in recorded]
    assert_as_logged([message[1:] for message in live], read(path)[1])


def test_subscriptions_follow_the_rules_and_an_image_gives_only_what_is_read(ros, capsys):
    camera = ros.channel("/camera", "ros1", "sensor_msgs/Image", "ros1msg", "uint32 width\nuint8[] data")
    broken = ros.channel("/broken", "cdr", "a/msg/B", "ros2msg", "b/msg/Missing x")
    selection = Selection([])
    selection.plan = Plan("1", {"_camera": ["width"], "_broken": ["x"], "_later": ["data"]}, [])
    ticks = listening(ros.url, selection)
    later = ros.channel("/later", "cdr", "std_msgs/msg/Bool", "ros2msg", "bool data")
    heard(ticks, 0, lambda: camera.has_sinks() and later.has_sinks())
    camera.log(b"\x01")
    camera.log(struct.pack("<II", 640, 2) + b"ab", log_time=5)  # a simulation's time
    [(moment, *message)] = heard(ticks, 1)
    assert message == ["/camera", {"width": 640}] and moment > YEAR_2000
    assert "Left out /broken" in capsys.readouterr().err and not broken.has_sinks()
    selection.plan = Plan("2", {"_later": ["data"]}, [])
    heard(ticks, 0, lambda: not camera.has_sinks())
    ros.server.stop()
    with pytest.raises(ConnectionError):
        heard(ticks, 1)


def test_an_older_ros_1_bridge_has_another_subprotocol_and_names_no_language():
    def talk(link):
        channel = {
            "id": 3,
            "topic": "/n",
            "encoding": "ros1",
            "schemaName": "std_msgs/Int8",
            "schema": "int8 data",
        }
        link.send(orjson.dumps({"op": "advertise", "channels": [channel]}).decode())
        [asked] = orjson.loads(link.recv())["subscriptions"]
        link.send(struct.pack("<BIQb", 1, asked["id"], YEAR_2000, -4))

    with serve(talk, "127.0.0.1", 0, subprotocols=["foxglove.websocket.v1"]) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ticks = listening(f"ws://127.0.0.1:{server.socket.getsockname()[1]}")
        assert heard(ticks, 1) == [(YEAR_2000, "/n", {"data": -4})]
        ticks.close()


def test_named_topics_take_those_below_and_images_only_by_name():
    selection = Selection(["robot/", "/cam/left"])
    assert [selection.fields(name) is not None for name in ("/robot", "/robot/a", "/robots")] == [
        True,
        True,
        False,
    ]
    assert selection.fields("/robot/cam", "sensor_msgs/msg/Image") is None
    assert selection.fields("/cam/left", "sensor_msgs/msg/Image") == frozenset()


def test_thinning_keeps_one_a_period_and_the_last_before_a_pause():
    thinning = Thinning(["2", "/a/slow=0.5Hz"])
    tenths = [*range(23), 50, 51]
    sent = thinning.passed(
        [(n * SECOND // 10, topic, {"n": n}) for n in tenths for topic in ("/b", "/a/slow")]
    )
    sent += thinning.last_ones()
    assert [payload["n"] for _, topic, payload in sent if topic == "/b"] == [0, 5, 10, 15, 20, 22, 50, 51]
    assert [payload["n"] for _, topic, payload in sent if topic != "/b"] == [0, 20, 22, 50, 51]


@pytest.mark.parametrize("rate", ["0", "-1", "nan", "fast", "/a=", "1e-320"])
def test_what_is_no_rate_is_refused(rate):
    with pytest.raises(InputError, match="is no rate"):
        Thinning([rate])
