"""A write with a token needs no session, CSRF check, URL table or signals, and those cost more than the write."""

from typing import Any

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.middleware.security import SecurityMiddleware

from cacher.publishing import publish_messages
from config.middleware import refuse_writes_without_tls
from streams.influx.views import write

PUBLISH = "/api/publish/"
WRITE, WRITE_V2 = "/write", "/api/v2/write"


class ShortWayHandler(WSGIHandler):
    def __init__(self) -> None:
        super().__init__()
        self._write: Any = convert_exception_to_response(
            refuse_writes_without_tls(SecurityMiddleware(_write))
        )

    def __call__(self, environ: Any, start_response: Any) -> Any:
        if not _is_write_with_token(environ):
            return super().__call__(environ, start_response)
        connection.close_if_unusable_or_obsolete()  # all that it needs of the signal `request_started`
        response = self._write(WSGIRequest(environ))
        response["Content-Length"] = len(response.content)  # small clients cannot read a chunked answer
        start_response(f"{response.status_code} {response.reason_phrase}", list(response.items()))
        return [response.content]


def _is_write_with_token(environ: dict[str, Any]) -> bool:
    path, credentials = environ["PATH_INFO"], environ.get("HTTP_AUTHORIZATION", "")
    if path in (WRITE, WRITE_V2):
        return credentials.startswith(("Token ", "Bearer ", "Basic "))
    return path.startswith(PUBLISH) and credentials.startswith(("Token ", "Bearer "))


def _write(request: HttpRequest) -> HttpResponse:
    if request.path_info.startswith(PUBLISH):
        return publish_messages(request, request.path_info.removeprefix(PUBLISH))
    return write(request, second_version=request.path_info == WRITE_V2)
