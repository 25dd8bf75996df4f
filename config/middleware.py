from collections.abc import Callable
from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponsePermanentRedirect
from django.middleware import common

# Probes and scrapers come by a container's own address, and these answers hold no links.
FOR_ANY_HOST = ("/healthz", "/readyz", "/metrics")


class _RedirectKeepingMethod(HttpResponsePermanentRedirect):
    status_code = 308


class CommonMiddleware(common.CommonMiddleware):
    # After a 301 to add the final slash, a client would repeat its POST as a GET, and seem to succeed.
    response_redirect_class = _RedirectKeepingMethod

    def process_request(self, request: HttpRequest) -> HttpResponsePermanentRedirect | None:
        return None if request.path in FOR_ANY_HOST else super().process_request(request)

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *arguments: Any) -> None:
        """Django reads a body of unstated length as empty, so a chunked PATCH would succeed and do nothing."""
        is_api_view = hasattr(view, "cls")  # the views that take messages read their own bodies
        if (
            is_api_view
            and request.META.get("wsgi.input_terminated")
            and not request.META.get("CONTENT_LENGTH")
        ):
            body = request.META["wsgi.input"].read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)
            if len(body) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
                raise RequestDataTooBig("A chunked body is larger than DATA_UPLOAD_MAX_MEMORY_SIZE.")
            request.META["CONTENT_LENGTH"] = str(len(body))
            request._stream = BytesIO(body)
