"""A write is never redirected, be it to TLS or to add the final slash.

`curl -f` takes a redirect for success, and clients that follow one may repeat a POST as a GET.
"""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.middleware import common

from config.views import refusal

# Probes and scrapers come by a container's own address, and these answers hold no links.
FOR_ANY_HOST = ("/healthz", "/readyz", "/metrics")
READS = ("GET", "HEAD", "OPTIONS")


def refuse_writes_without_tls(respond: Callable[[HttpRequest], Any]) -> Callable[[HttpRequest], Any]:
    def middleware(request: HttpRequest) -> Any:
        if not settings.SECURE_SSL_REDIRECT or request.is_secure() or request.method in READS:
            return respond(request)
        reason = (
            f"Nothing was stored, since this did not come over TLS. Send it to {settings.TIDEGATE_URL}. "
            "If it was sent there, have the proxy set the header X-Forwarded-Proto."
        )
        return refusal(request.path, 503, reason)  # Telegraf drops its batch on any 4xx

    return middleware


class CommonMiddleware(common.CommonMiddleware):
    def process_request(self, request: HttpRequest) -> Any:
        if request.path in FOR_ANY_HOST:
            return None
        if request.method not in READS and self.should_redirect_with_slash(request):
            request.path += "/"
            request.path_info += "/"
        return super().process_request(request)
