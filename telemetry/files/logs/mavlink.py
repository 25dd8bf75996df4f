"""The topic and the payload of a MAVLink message, whether it is from a log or from a link."""

from typing import Any

from telemetry.messages import Payload

Sender = tuple[int, int]  # system, component

COMMANDS = ("COMMAND_LONG", "COMMAND_INT", "COMMAND_CANCEL", "COMMAND_ACK")
NO_AUTOPILOT = 8  # MAV_AUTOPILOT_INVALID


def is_from_vehicle(message: Any) -> bool:
    """Whether it is an autopilot's heartbeat. The first to send one is the vehicle."""
    return message.get_type() == "HEARTBEAT" and message.autopilot != NO_AUTOPILOT


def mavlink_topic(type_name: str, sender: Sender, vehicle: Sender | None) -> str:
    if sender == vehicle or type_name in COMMANDS:
        return f"/{type_name}"
    return f"/{sender[0]}_{sender[1]}/{type_name}"


def mavlink_payload(message: Any) -> Payload:
    """In MAVLink's own units. A command also says who sent it, since its topic does not."""
    payload = message.to_dict()
    if payload.pop("mavpackettype") in COMMANDS:
        payload |= {"source_system": message.get_srcSystem(), "source_component": message.get_srcComponent()}
    return payload
