"""How the outbox sends a stream's rows."""

from streams.forward_target import authorization, write_url
from streams.forwarding import KIND
from streams.models import Stream
from telemetry.errors import InputError
from telemetry.outbox.kind import Kind, Refused, TryLater, Unavailable
from telemetry.outbox.models import Delivery


def _send(deliveries: list[Delivery]) -> None:
    from telemetry.outbox.http import post

    (delivery,) = deliveries
    stream = Stream.objects.filter(pk=delivery.options["stream"]).exclude(forward_url="").first()
    is_its_own = stream and write_url(stream.forward_url, stream.target) == delivery.destination
    try:
        headers = authorization(stream.forward_credentials) if stream and is_its_own else {}
    except InputError as mistake:
        raise Refused(mistake.message) from None
    body = "\n".join(delivery.payload).encode(errors="replace")
    try:
        post(delivery.destination, body, {"Content-Type": "text/plain; charset=utf-8", **headers})
    except TryLater as setback:  # all must wait, or a row could arrive after its own correction
        raise Unavailable(str(setback)) from None


KINDS = [Kind(KIND, _send)]
