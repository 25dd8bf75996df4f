"""The way past a message that no commit can take. It is asked for, since waiting loses nothing."""

import logging
import os
from bisect import bisect_left
from collections.abc import Callable

from django.conf import settings

from cacher.live.decoding import Input
from cacher.models import Heartbeat
from cacher.sharding.share import SetAside
from infrastructure.errors import InputError
from telemetry.files.envelopes import envelope_lines
from telemetry.messages import Batch
from telemetry.models import Counter

ASKED = "set aside"
ADVICE = "If one message causes it, `tidegate message_cacher --set-aside` goes on without that message."
MAX_SET_ASIDE = 100  # at one request. More than that is no odd message, but a fault to mend.

logger = logging.getLogger(__name__)


def ask_to_set_aside() -> None:
    if not Heartbeat.objects.filter(error__contains=ADVICE).exists():
        raise InputError("The message cacher is not stuck on a message. `tidegate doctor` shows its state.")
    Counter.store({ASKED: 1})


def without_failing(inputs: list[Input], fails: Callable[[list[Input]], bool]) -> list[Input]:
    """Each message that `fails` a trial commit becomes a rejection, and is kept whole in a file."""
    if fails([]):
        return inputs
    singles = [single for item in inputs for single in _singles(item)]
    culprits: list[Batch] = []
    path = settings.TIDEGATE_HOME / "set-aside.jsonl"
    while fails(singles):
        place = bisect_left(range(len(singles)), True, key=lambda last: fails(singles[: last + 1]))
        culprit = singles[place]
        if not isinstance(culprit, Batch) or len(culprits) == MAX_SET_ASIDE:
            return inputs
        culprits.append(culprit)
        reason = (
            f"It could not be committed, and was set aside. {path.name} in the data folder has all of it."
        )
        singles[place] = SetAside(culprit.topic, culprit.received_at(0), reason, culprit.payloads[0])
    with open(path, "ab", opener=_private_and_durable) as file:
        file.write(b"".join(map(envelope_lines, culprits)))
    logger.warning("Messages set aside in %s: %d", path, len(culprits))
    return singles


def _singles(item: Input) -> list[Input]:
    if isinstance(item, Batch):
        return [item.only([place]) for place in range(len(item.payloads))]
    return [item]


def _private_and_durable(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_SYNC, 0o600)
