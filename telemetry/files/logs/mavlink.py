"""The topic and payload of a MAVLink packet, whether it is from a tlog or from a live link."""

from typing import Any

from pymavlink.dialects.v20 import all as dialect

from telemetry.messages import Payload

Sender = tuple[int, int]  # system, component

# A packet, up to its sender and type: in MAVLink 2, or else in MAVLink 1.
PACKET_START = rb"(?:\xfd.[\x00\x01]\x00.|\xfe..)"
COMMANDS = ("COMMAND_LONG", "COMMAND_INT", "COMMAND_CANCEL", "COMMAND_ACK")
NO_AUTOPILOT = 8  # MAV_AUTOPILOT_INVALID
AUTOPILOT_COMPONENT = 1  # stands for the vehicle where no heartbeat shows it

_LINK = dialect.MAVLink(None)


def packet_at(content: Any, start: int) -> tuple[bytes, int]:
    """Where PACKET_START matches: the bytes that hold its sender and type, and where it stops."""
    if content[start] == 0xFD:  # MAVLink 2, which may be signed
        return content[start + 5 : start + 10], start + 12 + content[start + 1] + 13 * content[start + 2]
    return content[start + 3 : start + 6], start + 8 + content[start + 1]


def type_number(address: bytes) -> int:
    return int.from_bytes(address[2:], "little")


def decoded(packet: bytes) -> Any:
    """None if its checksum is wrong. Its type must be in the dialect."""
    try:
        return _LINK.decode(bytearray(packet))
    except dialect.MAVError:
        return None


def is_from_vehicle(message: Any) -> bool:
    """Whether it is an autopilot's heartbeat. The first to send one is the vehicle."""
    return message.get_type() == "HEARTBEAT" and message.autopilot != NO_AUTOPILOT


def topic_of(type_name: str, sender: Sender, vehicle: Sender | None) -> str:
    if sender == vehicle or type_name in COMMANDS:
        return f"/{type_name}"
    return f"/{sender[0]}_{sender[1]}/{type_name}"


def payload_of(message: Any) -> Payload:
    """In MAVLink's own units. A command also says who sent it, since its topic does not."""
    payload = message.to_dict()
    if payload.pop("mavpackettype") in COMMANDS:
        payload |= {"source_system": message.get_srcSystem(), "source_component": message.get_srcComponent()}
    return payload
