"""ROS 1 and 2, as a client of the Foxglove bridge's WebSocket protocol. It sends nothing but its subscriptions."""

import base64
import struct
from collections.abc import Iterator
from itertools import count
from time import time_ns
from typing import Any, NamedTuple

import orjson
from mcap.records import Schema
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from infrastructure.errors import InputError
from infrastructure.times import NEVER, YEAR_2000
from telemetry.files.logs.bags import Decoder
from telemetry.files.logs.log import Message, cause_of
from telemetry.files.logs.mcap_file import channel_decoder, channel_type
from telemetry.topic_names import topic_name
from workbench.bridge.notices import Notices
from workbench.bridge.selection import Selection
from workbench.bridge.source import TICK, Source

# They are one protocol. foxglove_bridge took the second name up to 0.8, and takes only the first from 3.2.
SUBPROTOCOLS: list[Any] = ["foxglove.sdk.v1", "foxglove.websocket.v1"]
MAX_FRAME_SIZE = 64 * 2**20
_MESSAGE_DATA = struct.Struct("<BIQ")  # 1, the subscription, and when the server received it
# Older servers leave the definition's language to follow from the encoding.
_LANGUAGES = {"ros1": "ros1msg", "cdr": "ros2msg", "protobuf": "protobuf"}


class Channel(NamedTuple):
    topic: str
    encoding: str
    schema: Schema


class Subscription(NamedTuple):
    channel: int
    topic: str
    fields: frozenset[str]
    decode: Decoder | None  # None if it cannot be decoded, and so was not asked for


class Session:
    """One connection, with no I/O."""

    def __init__(self, selection: Selection, notices: Notices) -> None:
        self._selection, self._notices = selection, notices
        self._channels: dict[int, Channel] = {}
        self._subscriptions: dict[int, Subscription] = {}
        self._numbers = count(1)  # none is used twice, since a message may be on its way
        self._followed: Any = ()  # the plan that the subscriptions follow, or () if the channels have changed

    def take(self, frame: str | bytes) -> list[Message]:
        if isinstance(frame, str):
            self._take_text(frame)
            return []
        if len(frame) < _MESSAGE_DATA.size or frame[0] != 1:
            return []
        _, number, moment = _MESSAGE_DATA.unpack_from(frame)
        if not (one := self._subscriptions.get(number)) or not one.decode:
            return []
        try:
            payload = one.decode(frame[_MESSAGE_DATA.size :])
        except Exception:  # of whichever library decodes it
            self._notices.dropped(1, f"on {one.topic} that could not be decoded.")
            return []
        # A simulation's time counts from 0, and would fall in no trial.
        return [(moment if YEAR_2000 <= moment < NEVER // 2 else time_ns(), one.topic, payload)]

    def requests(self) -> Iterator[str]:
        """What to send, so that the subscriptions follow the channels and the rules."""
        if self._followed is self._selection.plan:
            return
        self._followed = self._selection.plan
        wanted = {
            number: fields
            for number, (topic, _, schema) in self._channels.items()
            if (fields := self._selection.fields(topic, schema.name)) is not None
        }
        ended = {
            key: one for key, one in self._subscriptions.items() if wanted.get(one.channel) != one.fields
        }
        self._subscriptions = {key: one for key, one in self._subscriptions.items() if key not in ended}
        if numbers := [key for key, one in ended.items() if one.decode]:
            yield orjson.dumps({"op": "unsubscribe", "subscriptionIds": numbers}).decode()
        added = []
        for channel in sorted(wanted.keys() - {one.channel for one in self._subscriptions.values()}):
            one = self._subscriptions[number := next(self._numbers)] = self._open(channel, wanted[channel])
            added += [{"id": number, "channelId": channel}] if one.decode else []
        if added:
            yield orjson.dumps({"op": "subscribe", "subscriptions": added}).decode()

    def _open(self, number: int, fields: frozenset[str]) -> Subscription:
        topic, encoding, schema = self._channels[number]
        try:
            decode, lack = channel_decoder(encoding, schema, fields), "has no definition"
        except Exception as fault:  # of whichever library parses the definition
            decode, lack = None, f"cannot be decoded ({cause_of(fault)})"
        if not decode:
            self._notices.say(f"Left out {topic}: its type {channel_type(encoding, schema)} {lack}.")
        return Subscription(number, topic, fields, decode)

    def _take_text(self, text: str) -> None:
        try:
            said = orjson.loads(text)
        except orjson.JSONDecodeError:
            raise ConnectionError("it does not speak Foxglove's protocol") from None
        match said:
            case {"op": "advertise", "channels": list(channels)}:
                for channel in channels:
                    self._add(channel)
            case {"op": "unadvertise", "channelIds": list(numbers)}:
                self._channels = {key: one for key, one in self._channels.items() if key not in numbers}
                # The server has ended these itself.
                self._subscriptions = {
                    key: one for key, one in self._subscriptions.items() if one.channel in self._channels
                }
            case {"op": "status", "level": 1 | 2, "message": str(message)}:
                self._notices.state("foxglove", f"The Foxglove bridge says: {message[:500]}")

    def _add(self, given: Any) -> None:
        match given:
            case {"id": int(number), "topic": str(name), "encoding": str(encoding), "schemaName": str(kind)}:
                language = given.get("schemaEncoding") or _LANGUAGES.get(encoding, "")
                try:
                    text = given.get("schema") or ""
                    data = base64.b64decode(text) if language == "protobuf" else str.encode(text)
                    schema = Schema(id=number, name=kind, encoding=language, data=data)
                    self._channels[number] = Channel(topic_name(f"/{name.strip('/')}"), encoding, schema)
                    self._followed = ()
                except (InputError, ValueError, TypeError) as fault:
                    self._notices.say(f"Left out {name[:200]}: {cause_of(fault)}.")


class Foxglove:
    def __init__(self, source: Source, selection: Selection, notices: Notices) -> None:
        self._source, self._selection, self._notices = source, selection, notices

    def listen(self) -> Iterator[list[Message]]:
        """At least once a tick, from when it is connected. Raises OSError when the link fails."""
        session = Session(self._selection, self._notices)
        try:
            with connect(
                self._source.place,
                subprotocols=SUBPROTOCOLS,
                compression=None,
                proxy=None,  # one that is set is for the way to Tidegate
                max_size=MAX_FRAME_SIZE,
                close_timeout=1,
            ) as link:
                while True:
                    for request in session.requests():
                        link.send(request)
                    try:
                        frame = link.recv(TICK)
                    except TimeoutError:
                        frame = b""
                    yield session.take(frame)
        except (WebSocketException, EOFError, ValueError) as failure:
            raise ConnectionError(cause_of(failure)) from None

    def rest(self) -> list[Message]:
        return []
