"""How the outbox sends a stream's rows."""

from streams.forward_target import authorization, write_url
from streams.forwarding import KIND
from streams.models import Stream
from telemetry.errors import InputError
from telemetry.outbox.kind import Kind, TryLater, Unavailable
from telemetry.outbox.models import Delivery

# Wrong credentials and a missing database are no fault of the rows. Were they set aside and sent again later,
# they would overwrite their own corrections.
_UNTIL_SET_UP = (401, 403, 404)


def _send(deliveries: list[Delivery]) -> None:
    from telemetry.outbox.http import post

    (delivery,) = deliveries
    stream = Stream.objects.filter(pk=delivery.options["stream"]).exclude(forward_url="").first()
    is_its_own = stream and write_url(stream.forward_url, stream.target) == delivery.destination
    body = "\n".join(delivery.payload).encode(errors="replace")
    try:
        headers = authorization(stream.forward_credentials) if stream and is_its_own else {}
        headers["Content-Type"] = "text/plain; charset=utf-8"
        post(delivery.destination, body, headers, _UNTIL_SET_UP)
    except (InputError, TryLater) as setback:  # all must wait, or a row could arrive after its own correction
        raise Unavailable(str(setback)) from None


KINDS = [Kind(KIND, _send)]
