"""A way of sending deliveries. An app declares its own as `KINDS`, a list in its deliveries.py."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from infrastructure.times import SECOND

if TYPE_CHECKING:
    from infrastructure.outbox.models import Delivery

# HTTP statuses below 500 that are worth another attempt.
BUSY = (408, 425, 429)
NOT_SET_UP = (401, 403, 404)  # as during a receiver's deploy, or until a key or an address is corrected
# In a delivery's options: it waits behind an earlier one for its device, even if that one is set back.
IN_ORDER = "in_order"


class NotDelivered(Exception):
    """Its text is shown to users, so it holds no secret."""


class Unavailable(NotDelivered):
    """The destination takes nothing now. All its deliveries wait, and keep their order."""

    def __init__(self, reason: str, retry_after: int = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after  # nanoseconds


class TryLater(NotDelivered):
    """The fault may lie with these deliveries, so they wait while later ones go ahead."""


class Refused(NotDelivered):
    """Trying again would not help. The deliveries are listed as failed until someone sends them again."""


@dataclass(frozen=True, slots=True)
class Kind:
    """`send` gets up to `batch` deliveries for one destination, oldest first, outside any transaction.

    It returns once all of them are delivered, or raises one of the three errors above for all of them.
    Any other exception is logged and counts as TryLater.
    """

    name: str
    send: Callable[[list["Delivery"]], None]
    batch: int = 1
    timeout: int = 10 * SECOND  # the longest that `send` takes; after it, another worker may send them too
    # Cuts the deliveries that are due into batches, for a kind whose batches must stay as they were first sent.
    split: Callable[[list["Delivery"]], Iterable[list["Delivery"]]] | None = None

    def batches(self, due: list["Delivery"]) -> Iterable[list["Delivery"]]:
        if self.split:
            return self.split(due)
        return (due[start : start + self.batch] for start in range(0, len(due), self.batch))
