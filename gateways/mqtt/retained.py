"""Tells a retained message that is news from one that the broker repeats at each subscription.

A live message does not say whether the broker retains it, so the latest of every MQTT topic is remembered.
"""

from collections import OrderedDict
from hashlib import blake2b

from infrastructure.errors import InputError

FORMAT = 1
MAX_TOPICS = 200_000
_SIZE = 8
_NONE = bytes(_SIZE)


def digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=_SIZE).digest()


class Seen:
    def __init__(self, stored: bytes = b"") -> None:
        if stored and stored[0] > FORMAT:
            raise InputError(f"A newer Tidegate wrote this broker's state (format {stored[0]}). Upgrade.")
        # By the topic's digest, longest unheard first: the latest payload's digest, and the last repeated one's.
        self._topics = OrderedDict(
            (stored[at : at + _SIZE], stored[at + _SIZE : at + 3 * _SIZE])
            for at in range(1, len(stored), 3 * _SIZE)
        )
        self.has_changed = False

    def is_news(self, topic: bytes, payload: bytes, is_retained: bool, changes_were_queued: bool) -> bool:
        """Also remembers the message. Both are digests."""
        before = self._topics.pop(topic, _NONE + _NONE)
        latest, retained = before[:_SIZE], before[_SIZE:]
        # The same retained message after other live ones: either those were not retained, or it has come
        # back while Tidegate was away. In the second case a queue would have brought it.
        is_old = is_retained and (payload == latest or (payload == retained and changes_were_queued))
        after = self._topics[topic] = (latest if is_old else payload) + (payload if is_retained else retained)
        self.has_changed |= after != before
        if len(self._topics) > MAX_TOPICS:
            self._topics.popitem(last=False)
        return not is_old

    def take_stored(self) -> bytes:
        self.has_changed = False
        return bytes([FORMAT]) + b"".join(map(b"".join, self._topics.items()))
