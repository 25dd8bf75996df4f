"""A publish with a token needs no session, CSRF check or URL table, and those cost more than the publish."""

from typing import Any

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler
from django.http import HttpRequest, HttpResponse
from django.middleware.security import SecurityMiddleware

from cacher.publishing import publish_messages

PUBLISH = "/api/publish/"


class ShortWayHandler(WSGIHandler):
    def __init__(self) -> None:
        super().__init__()
        self._publish: Any = convert_exception_to_response(SecurityMiddleware(_publish))

    def get_response(self, request: HttpRequest) -> Any:
        has_token = request.META.get("HTTP_AUTHORIZATION", "").startswith("Token ")
        if has_token and request.path_info.startswith(PUBLISH):
            return self._publish(request)
        return super().get_response(request)


def _publish(request: HttpRequest) -> HttpResponse:
    response = publish_messages(request, request.path_info.removeprefix(PUBLISH))
    response["Content-Length"] = len(response.content)  # small clients cannot read a chunked answer
    return response
