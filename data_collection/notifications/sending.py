"""Hands one message or alert to its service, and judges the outcome. No error holds anything of the URL."""

from collections.abc import Callable

from apprise import NotifyFormat

from data_collection.notifications.mail import is_mail
from data_collection.notifications.markup import escape_for
from data_collection.notifications.paging import NOTIFY_TYPES, PAGERS, Service
from data_collection.notifications.recipients import Recipients
from data_collection.notifications.service_urls import schemes_of
from data_collection.notifications.watch import Observed, cause_of, watching
from data_collection.notifications.wording import Alert, Payload, put_in_words
from infrastructure.outbox.kind import BUSY, NOT_SET_UP, NotDelivered, Refused, TryLater, Unavailable

_PLAIN_WEBHOOKS = {"json", "form", "xml"}


def send_message(service: Service, payloads: list[Payload], key: str, recipients: Recipients) -> None:
    plugin = service.plugin
    sends_markdown = plugin.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
    words = put_in_words(payloads, escape_for(set(schemes_of(plugin)), sends_markdown))
    if service.scheme in _PLAIN_WEBHOOKS:
        plugin.headers["Idempotency-Key"] = key
    if not is_mail(plugin):
        recipients.follow(plugin, repr(service.settings))
    _attempt(
        service,
        recipients,
        # Declaring it text makes apprise escape it for a service that takes HTML or Markdown.
        lambda: plugin.notify(
            title=words.title,
            body=words.body,
            notify_type=NOTIFY_TYPES[words.level],
            body_format=NotifyFormat.TEXT,
        ),
    )


def send_alert(service: Service, alert: Alert) -> None:
    hand_over(service, lambda: PAGERS[service.scheme](service, alert))


def hand_over(service: Service, send: Callable[[], bool]) -> None:
    """A failure that may pass holds up the whole lane, so that no end overtakes its alert."""
    _attempt(service, Recipients({}), send)


def _attempt(service: Service, recipients: Recipients, send: Callable[[], bool]) -> None:
    with watching(recipients) as observed:
        try:
            is_taken = send()
        except Exception as error:  # its text, and so its traceback, may quote the URL
            is_taken, observed.cause = False, cause_of(error) or f"sending raised {type(error).__name__}"
    if not is_taken or recipients.some_are_behind or recipients.refusals:
        raise _failure(service.name, observed, is_taken)


def _failure(service: str, observed: Observed, is_taken: bool) -> NotDelivered:
    if observed.forbidden:
        return Refused(
            f"The {service} host has a link-local or cloud metadata address, and those are refused."
        )
    recipients = observed.recipients
    # If another recipient has it, the service is up and the key is right.
    passing = BUSY if recipients.some_have_it else (*BUSY, *NOT_SET_UP)
    statuses = observed.statuses
    answers = [f"it answered HTTP {status}" for status in statuses]
    may_pass = observed.cause or not statuses or any(one >= 500 or one in passing for one in statuses)
    others = " The others have it." if recipients.some_have_it else ""
    if not is_taken and may_pass:
        cause = answers[-1] if answers else observed.cause or "check the service URL"
        text = f"The {service} service did not take the message: {cause}.{others}"
        return TryLater(text) if others or recipients.some_are_behind else Unavailable(text)
    if recipients.some_are_behind:
        return TryLater(f"A recipient is still owed an earlier message, and gets that first.{others}")
    reasons = "; ".join(sorted({*recipients.refusals.values(), *answers}))
    return Refused(f"The {service} service refused the message: {reasons}.{others} Check the service URL.")
