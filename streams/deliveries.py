"""How the outbox sends a stream's rows."""

from infrastructure.errors import InputError
from infrastructure.outbox.kind import Kind, TryLater, Unavailable
from infrastructure.outbox.models import Delivery
from infrastructure.outbox.queue import show_destination
from streams.forward_target import authorization, write_url
from streams.forwarding import KIND
from streams.models import Stream


def _send(deliveries: list[Delivery]) -> None:
    """To the stream's URL as it is now, so that a corrected one also serves what is waiting."""
    from infrastructure.outbox.http import post

    (delivery,) = deliveries
    stream = Stream.objects.filter(pk=delivery.options["stream"]).exclude(forward_url="").first()
    url, headers = delivery.destination, {"Content-Type": "text/plain; charset=utf-8"}
    try:
        if stream:
            url = write_url(stream.forward_url, delivery.options.get("target", stream.target))
            show_destination(delivery, url)
            headers |= authorization(stream.forward_credentials)
        post(url, "\n".join(delivery.payload).encode(errors="replace"), headers)
    except (InputError, TryLater) as setback:  # all must wait, or a row could arrive after its own correction
        raise Unavailable(str(setback)) from None


KINDS = [Kind(KIND, _send)]
