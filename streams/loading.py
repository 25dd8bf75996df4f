"""The stored streams, as the engine takes them."""

import logging

from streams.models import Stream
from streams.rule import StreamRule
from telemetry.errors import InputError

logger = logging.getLogger(__name__)


def load_streams() -> tuple[StreamRule, ...]:
    """The active ones. One that no longer validates is left out, and shows why."""
    rules = []
    for stream in Stream.objects.filter(is_active=True):
        try:
            rules.append(stream.to_rule())
        except InputError as mistake:
            logger.warning('Stream "%s" is not running: %s', stream.name, mistake.message)
            Stream.objects.filter(pk=stream.pk).update(last_error=f"Not running: {mistake.message}")
    return tuple(rules)
