"""Hands one message to apprise."""

from apprise import NotifyFormat, NotifyType

from data_collection.notifications.markup import escape_for
from data_collection.notifications.service_urls import open_service, schemes_of
from data_collection.notifications.watch import Observed, cause_of, watching
from data_collection.notifications.wording import Payload, put_in_words
from telemetry.errors import InputError
from telemetry.outbox.kind import NotDelivered, Refused, Unavailable

_TYPES = {
    "": NotifyType.SUCCESS,
    "info": NotifyType.INFO,
    "warning": NotifyType.WARNING,
    "error": NotifyType.FAILURE,
    "critical": NotifyType.FAILURE,
}
_PASSING_STATUSES = (408, 425, 429)


def send(url: str, payloads: list[Payload]) -> None:
    """Raises NotDelivered, whose text holds nothing of the URL."""
    try:
        service = open_service(url)
    except InputError as mistake:
        raise Unavailable(mistake.message) from None  # what waits goes out once the variable is put right
    sends_markdown = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
    words = put_in_words(payloads, escape_for(schemes_of(service), sends_markdown))
    with watching() as observed:
        try:
            # Declaring it text makes apprise escape it for a service that takes HTML or Markdown.
            if service.notify(
                title=words.title,
                body=words.body,
                notify_type=_TYPES[words.level],
                body_format=NotifyFormat.TEXT,
            ):
                return
        except Exception as failure:  # its text, and so its traceback, may quote the URL
            observed.cause = cause_of(failure) or f"apprise raised {type(failure).__name__}"
    raise _failure(str(service.service_name), observed)


def _failure(service: str, observed: Observed) -> NotDelivered:
    if observed.forbidden:
        return Refused(
            f"The {service} host has a link-local or cloud metadata address, and those are refused."
        )
    if 300 <= observed.status < 500 and observed.status not in _PASSING_STATUSES:
        return Refused(f"The {service} service answered HTTP {observed.status}. Check the service URL.")
    cause = f"it answered HTTP {observed.status}" if observed.status else observed.cause
    return Unavailable(f"The {service} service did not take the message: {cause or 'check the service URL'}.")
