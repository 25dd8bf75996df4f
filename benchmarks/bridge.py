"""`tidegate bridge` at 5,000 messages a second, from its source to a real Tidegate's commits.

The link is cut for the middle third of each run. Memory is the bridge's own, at the end of each third.
"""

import socket
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import psutil

from benchmarks.running import cpu_by_part, tidegate
from tests.support.services import free_port, wait_until
from tests.support.system import System
from tests.workbench.bridge.support import FoxgloveServer, Link, attitude, heartbeat, packet

RATE = 5000
RULES = """
triggers:
  - {key: tilted, variables: {roll: /ATTITUDE.roll}, condition: roll > 1, fire: once}
  - {key: fast, variables: {speed: /VFR_HUD.groundspeed}, condition: speed > 9, hold: 1s}
  - {key: speeding, variables: {x: /velocity.x}, condition: x > 9, fire: once}
  - {key: astray, variables: {x: /position.x}, condition: x > 9, hold: 1s}
  - {key: joined, variables: {a: /left.x, b: /right.x}, condition: a > b, hold: 1s}
"""

Sender = tuple[
    str, Callable[[int], object], Callable[[], object]
]  # the source, `send`, and a wait for the bridge


@contextmanager
def over_udp() -> Iterator[Sender]:
    address, packets = (
        ("127.0.0.1", free_port()),
        [attitude(1), packet("vfr_hud", 1.5, 2.5, 90, 50, 10.2, 0.1)],
    )
    with socket.socket(type=socket.SOCK_DGRAM) as radio:
        yield (
            f"udp:127.0.0.1:{address[1]}",
            lambda number: radio.sendto(packets[number % 2], address),
            lambda: radio.sendto(heartbeat(), address),
        )


@contextmanager
def over_websocket(*topics: str) -> Iterator[Sender]:
    ros, data = FoxgloveServer(), b"\0\1\0\0" + struct.pack("<3d", 0.1, 0.2, 0.3)
    kind = "cdr", "geometry_msgs/msg/Vector3", "ros2msg", "float64 x\nfloat64 y\nfloat64 z"
    channels = [ros.channel(topic, *kind) for topic in topics]
    yield ros.url, lambda number: channels[number % 2].log(data), lambda: ros.await_client(*channels)
    ros.server.stop()


def committed(system: System) -> int:
    return sum(topic["messages"] for topic in system.http.get("/api/topics/").json()["results"])


def measure(name: str, system: System, sender: Sender, seconds: int) -> None:
    (source, send, await_bridge), third, sizes = sender, RATE * seconds // 3, []
    with closing(Link(system.port)) as link:
        options = "--url", link.url, f"--token={system.token}", "--device", "r1", "--spool", "spool"
        listened, started = system.output.count("Listening to"), system.start("bridge", source, *options)
        wait_until(lambda: system.output.count("Listening to") > listened, "the bridge")
        await_bridge()
        process, before, cpu = psutil.Process(started.pid), committed(system), cpu_by_part(system)
        start, sent = time.monotonic(), 0
        for part in (1, 2, 3):
            link.is_cut = part == 2
            while sent < part * third:
                for _ in range(min(int((time.monotonic() - start) * RATE), part * third) - sent):
                    send(sent := sent + 1)
                time.sleep(0.002)
            sizes.append(f"{process.memory_info().rss / 2**20:.0f}")
        ended = time.monotonic()
        while (arrived := committed(system) - before) < sent and time.monotonic() < ended + 60:
            time.sleep(0.25)
        used, behind = cpu_by_part(system) - cpu, time.monotonic() - ended
        started.terminate()
        started.wait()
    own = used.pop("bridge")
    print(
        f"{name}: {arrived:,} of {sent:,} at {sent / (ended - start):,.0f}/s, the last {behind:.1f} s after it was "
        f"sent. Bridge {own / sent * 1e6:.0f} µs a message, {', '.join(sizes)} MB. "
        f"Server {sum(used.values()) / sent * 1e6:.0f} µs a message."
    )


def main(seconds: int = 12) -> None:
    loads = {
        "MAVLink over UDP": over_udp(),
        "ROS 2": over_websocket("/velocity", "/position"),
        "ROS 2, two joined topics in turn": over_websocket("/left", "/right"),
    }
    with tidegate(RULES) as system:
        for name, load in loads.items():
            with load as sender:
                measure(name, system, sender, seconds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
