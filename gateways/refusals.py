"""What a way in refuses is listed with the rejected messages, since a device's answer is seldom read."""

from collections.abc import Iterable
from contextlib import suppress

from infrastructure.errors import InputError
from telemetry.bus.contract import BusUnavailableError, Entry
from telemetry.bus.intake import publish_entries
from telemetry.models.rejected_messages import LONGEST_EXCERPT
from telemetry.topic_names import LONGEST_TOPIC


def refusal_entry(topic: str, body: bytes, reason: str) -> Entry:
    options = {"topic": f"/{topic.strip('/')}"[:LONGEST_TOPIC], "reason": reason[:LONGEST_EXCERPT]}
    return Entry("", body[: LONGEST_EXCERPT + 1], "rejected", options=options)


def list_refusals(refused: Iterable[tuple[str, bytes, str]]) -> None:
    """Each is a topic, what was sent, and why it was refused. The sender is told in any case."""
    with suppress(BusUnavailableError, InputError):
        if entries := [refusal_entry(*one) for one in refused]:
            publish_entries(entries)
