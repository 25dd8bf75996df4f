"""Who has had a message, so that a recipient who fails costs the others no second copy and no delay."""

from collections.abc import Iterable
from typing import Any

from django.utils.crypto import salted_hmac

Notes = dict[str, Any]  # what a message's deliveries keep between attempts


class Recipients:
    """They are part of a secret URL, so only digests of them are kept.

    `earlier` are the notes of older messages that still wait. Whoever waits for one of those gets it first.
    """

    def __init__(self, notes: Notes, earlier: Iterable[Notes] = ()) -> None:
        self._had = set(notes.get("had", ()))
        self._pieces = set(notes.get("pieces", ()))
        self._behind = {digest for older in earlier for digest in older["waiting"]}
        self._waiting: set[str] = set()
        self.refusals: dict[str, str] = dict(notes.get("refusals", {}))  # the reason for each
        self.some_are_behind = False

    @property
    def some_have_it(self) -> bool:
        return bool(self._had)

    def notes(self) -> Notes:
        return {
            "had": sorted(self._had),
            "pieces": sorted(self._pieces),
            "waiting": sorted(self._waiting),
            "refusals": self.refusals,
        }

    def is_due(self, who: str, piece: int | None) -> bool:
        """If so, they count as waiting until they have taken or refused it."""
        digest = _digest(who)
        if f"{digest} {piece}" in self._had or digest in self.refusals:
            return False
        self._waiting.add(digest)
        self.some_are_behind |= digest in self._behind
        return digest not in self._behind

    def took(self, who: str, piece: int | None) -> None:
        self._had.add(f"{_digest(who)} {piece}")
        self._waiting.discard(_digest(who))

    def refused(self, who: str, reason: str) -> None:
        self.refusals[_digest(who)] = reason
        self._waiting.discard(_digest(who))

    def follow(self, service: Any, url: str) -> None:
        """Each apprise service asks before a recipient and reports after, but by itself it keeps no record.

        Some know a recipient only by its place in the URL, so the record holds for that URL alone.
        """

        def is_delivered(key: Any, per_message: bool = False) -> bool:
            piece = piece_of(service, per_message)
            if type(key) is object:  # how apprise asks about a whole piece of a long message
                return _digest(f"{url} {piece}") in self._pieces
            return not self.is_due(f"{url} {key!r}", piece)

        def mark_delivered(key: Any, per_message: bool = False) -> None:
            piece = piece_of(service, per_message)
            if type(key) is not object:
                self.took(f"{url} {key!r}", piece)
            elif not self.some_are_behind:
                self._pieces.add(_digest(f"{url} {piece}"))

        service.is_delivered, service.mark_delivered = is_delivered, mark_delivered


def blocked_ids(notes_by_id: dict[int, Notes]) -> set[int]:
    """Of messages in their order, those whose every waiting recipient also waits for an earlier one."""
    waiting: set[str] = set()
    blocked = set()
    for pk, notes in notes_by_id.items():
        if notes["waiting"] and waiting.issuperset(notes["waiting"]):
            blocked.add(pk)
        waiting.update(notes["waiting"])
    return blocked


def piece_of(service: Any, per_message: bool = False) -> int | None:
    """The number of the piece that is being sent, of a message that apprise splits."""
    return service._slot(None, per_message)[0]


def _digest(text: str) -> str:
    return salted_hmac("recipient", text, algorithm="sha256").hexdigest()[:20]
