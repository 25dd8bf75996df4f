"""A write with a token needs no session, CSRF check, URL table or signals, and those cost more than the write."""

import time
from typing import Any

from django.conf import settings
from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.middleware.security import SecurityMiddleware

from config.middleware import refuse_writes_without_tls
from config.views import refusal
from gateways.http import publish_messages
from gateways.influx import write
from telemetry.bus.contract import BusUnavailableError
from telemetry.bus.intake import publishing_together

PUBLISH = "/api/publish/"
WRITE, WRITE_V2 = "/write", "/api/v2/write"
MAX_GROUPED_BYTES = 16 * 2**10  # of one body
MAX_GROUP_SECONDS = 0.25

Environ = dict[str, Any]


class ShortWayHandler(WSGIHandler):
    def __init__(self) -> None:
        super().__init__()
        self._write: Any = convert_exception_to_response(
            refuse_writes_without_tls(SecurityMiddleware(_write))
        )

    def respond(self, environ: Environ) -> Any:
        """Django's response, which is closed unless it streams."""
        if _is_write_with_token(environ):
            connection.close_if_unusable_or_obsolete()  # all that it needs of the signal `request_started`
            return self._write(WSGIRequest(environ))
        response = self(environ, lambda *start: None)  # type: ignore[arg-type]
        if not response.streaming:
            response.close()
        return response

    def respond_to_group(self, environs: list[Environ]) -> list[HttpResponse]:
        """One thread and one sync to disk for many publishes. If it gets slow, it answers only the first few."""
        responses, deadline = [], time.monotonic() + MAX_GROUP_SECONDS
        try:
            with publishing_together():
                for environ in environs:
                    responses.append(self.respond(environ))
                    if time.monotonic() > deadline:  # as when each waits for a database that is away
                        break
        except BusUnavailableError as error:
            return [refusal(PUBLISH, 503, str(error)) if one.status_code < 300 else one for one in responses]
        return responses


def can_be_grouped(environ: Environ) -> bool:
    """The embedded log takes one write at a time anyway. Pulsar takes many."""
    return (
        environ["PATH_INFO"].startswith(PUBLISH)
        and _is_write_with_token(environ)
        and int(environ["CONTENT_LENGTH"]) <= MAX_GROUPED_BYTES
        and "HTTP_CONTENT_ENCODING" not in environ
        and not settings.PULSAR_URL
    )


def _is_write_with_token(environ: Environ) -> bool:
    path, credentials = environ["PATH_INFO"], environ.get("HTTP_AUTHORIZATION", "")
    if path in (WRITE, WRITE_V2):
        return credentials.startswith(("Token ", "Bearer ", "Basic "))
    return path.startswith(PUBLISH) and credentials.startswith(("Token ", "Bearer "))


def _write(request: HttpRequest) -> HttpResponse:
    if request.path_info.startswith(PUBLISH):
        return publish_messages(request, request.path_info.removeprefix(PUBLISH))
    return write(request, second_version=request.path_info == WRITE_V2)
