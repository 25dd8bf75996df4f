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
