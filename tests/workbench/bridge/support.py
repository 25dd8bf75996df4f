import socket
import threading
from contextlib import contextmanager, suppress

import foxglove
from pymavlink.dialects.v20 import all as dialect

from tests.support.services import free_port, wait_until
from workbench.management.commands.bridge import Command, bridge_for


def packet(name, *fields, sender=(1, 1), version=2):
    link = dialect.MAVLink(None, *sender)
    return getattr(link, f"{name}_encode")(*fields).pack(link, force_mavlink1=version == 1)


def heartbeat(sender=(1, 1), autopilot=3):
    return packet("heartbeat", 2, autopilot, 0, 0, 0, sender=sender)


def attitude(number, **how):
    return packet("attitude", number, 0.5, 0, 0, 0, 0, 0, **how)


@contextmanager
def bridging(*arguments):
    """The bridge of that command line, in this process."""
    bridge = bridge_for(vars(Command().create_parser("tidegate", "bridge").parse_args(map(str, arguments))))
    (thread := threading.Thread(target=bridge.run)).start()
    try:
        yield bridge
    finally:
        bridge.stopping.set()
        thread.join()
        bridge._spool.close()


class Link:
    """A TCP relay to a port of this machine, which can be cut, or can lose the answers to POSTs."""

    def __init__(self, port):
        self.is_cut = self.loses_answers = False
        self.lost = 0
        self._port, self._server = port, socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._server.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._relay, args=pair, daemon=True).start()

    def _relay(self, source, target):
        with suppress(OSError):
            while (data := source.recv(2**16)) and not self.is_cut:
                if self.loses_answers and data.startswith(b"HTTP/1.1 202"):
                    self.lost += 1
                    break
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
        source.close()


class FoxgloveServer:
    """Foxglove's own server, on which the ROS 2 bridge is built."""

    def __init__(self):
        self.port, self.context = free_port(), foxglove.Context()
        self.url = f"ws://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        self.server = foxglove.start_server(
            port=self.port, context=self.context, message_backlog_size=100_000
        )

    def channel(self, topic, encoding, name, language, definition):
        data = definition if isinstance(definition, bytes) else definition.encode()
        schema = foxglove.Schema(name=name, encoding=language, data=data)
        return foxglove.Channel(topic, schema=schema, message_encoding=encoding, context=self.context)

    def await_client(self, *channels):
        wait_until(lambda: all(channel.has_sinks() for channel in channels), "the subscriptions")
