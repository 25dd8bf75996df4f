"""POST /api/publish/<topic>. A plain view, since it is on the hot path."""

from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from gateways.binding import ForbiddenError, NoRoomError, check_messages, check_topic, own_key
from gateways.limits import clashes, is_crowded, list_refusals, read_body, turned_away
from infrastructure.access.roles import Scope
from infrastructure.access.tokens import binding_of, refusal
from infrastructure.errors import InputError
from telemetry.bus.contract import BusUnavailableError
from telemetry.bus.intake import checked_entry, publish_entries
from telemetry.messages import Batch
from telemetry.payloads import MAX_MESSAGES, TooLargeError, parse_json
from telemetry.topic_names import topic_name

LINES_TYPES = ("application/x-ndjson", "application/jsonl")


@csrf_exempt
def publish_messages(request: HttpRequest, topic: str) -> HttpResponse:
    if refused := refusal(request, Scope.PUBLISH):
        return refused
    if request.method != "POST":
        return JsonResponse({"detail": "Send messages with POST."}, status=405, headers={"Allow": "POST"})
    body, binding, key = b"", binding_of(request), request.META.get("HTTP_IDEMPOTENCY_KEY")
    try:
        if binding:
            check_topic(binding, topic)
        body, topic = read_body(request), topic_name(topic)
        if clash := clashes([topic]):
            raise InputError(clash[topic])
        messages, body = _lines(body) if request.content_type in LINES_TYPES else _document(body)
        if binding:
            check_messages(binding, Batch(topic, messages, 0))
            key = own_key(binding, key)
        count = len(messages)
        left_out, reason = turned_away(Batch(topic, messages, 0)) if is_crowded(topic) else ([], "")
        if left_out and len(left_out) == count:
            raise NoRoomError(reason)
        if count:
            publish_entries([checked_entry(topic, body, key, messages)])
    except ForbiddenError as error:
        return JsonResponse({"detail": str(error)}, status=403)
    except InputError as mistake:
        list_refusals([(topic, body, mistake.message)])
        if isinstance(mistake, NoRoomError):
            return JsonResponse({"detail": mistake.message}, status=429, headers={"Retry-After": "60"})
        status = 413 if isinstance(mistake, TooLargeError) else 400
        return JsonResponse({"detail": mistake.message}, status=status)
    except BusUnavailableError as error:
        return JsonResponse({"detail": str(error)}, status=503, headers={"Retry-After": "2"})
    if left_out:  # to refuse them all would silence known devices that share a gateway with a new one
        return JsonResponse(
            {"accepted": count - len(left_out), "rejected": left_out, "detail": reason}, status=202
        )
    return HttpResponse(b'{"accepted": %d}' % count, content_type="application/json", status=202)


def _document(body: bytes) -> tuple[list[Any], bytes]:
    try:
        value, strict = parse_json(body)
    except InputError as mistake:
        if "Extra data" not in mistake.message:
            raise
        raise InputError(
            f"{mistake.message} For one message a line, set Content-Type: {LINES_TYPES[0]}."
        ) from None
    if not isinstance(value, dict | list):
        raise InputError('Send an object, such as {"volts": 11.9}, or an array of objects.')
    return value if isinstance(value, list) else [value], strict


def _lines(body: bytes) -> tuple[list[Any], bytes]:
    if max(body.count(b"\n"), body.count(b"\r")) > MAX_MESSAGES:
        raise TooLargeError(f"has more than {MAX_MESSAGES:,} lines")
    messages = []
    for number, line in enumerate(body.splitlines(), 1):
        try:
            if line.strip():
                messages.append(parse_json(line)[1])
        except TooLargeError:
            raise
        except InputError as mistake:
            raise InputError(f"Line {number}: {mistake.message.replace('line 1, ', '')}") from None
    if not messages:
        raise InputError("The body is empty.")
    # The cacher reads them as one array, which must be within the limits too.
    return _document(b"[%b]" % b",".join(messages))
