from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views import defaults
from django.views.decorators.http import require_safe
from drf_spectacular.views import SpectacularSwaggerView
from rest_framework.exceptions import NotAuthenticated

from config.api_errors import TOO_LARGE
from streams.influx.answers import error_answer


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    """The web server is alive. It asks nothing of any other part."""
    return JsonResponse({"status": "ok"})


class ApiPage(SpectacularSwaggerView):
    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, NotAuthenticated) and "text/html" in self.request.headers.get("Accept", ""):
            return redirect_to_login(self.request.path)
        return super().handle_exception(exc)


def refusal(path: str, status: int, reason: str) -> HttpResponse:
    """For a request that reaches no view, in the form that the clients of its path can show."""
    if path in ("/write", "/api/v2/write", "/query"):
        return error_answer(status, reason, path == "/api/v2/write")
    return JsonResponse(
        {"detail": reason}, status=status, headers={"Retry-After": "2"} if status == 503 else None
    )


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        advice = "Tidegate does not know this host name. Put it in TIDEGATE_URL or TIDEGATE_ALLOWED_HOSTS."
        return JsonResponse({"detail": advice}, status=400)
    if isinstance(exception, RequestDataTooBig):
        return JsonResponse({"detail": TOO_LARGE}, status=413)
    return defaults.bad_request(request, exception)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": "There is no such endpoint. /api/docs/ lists them."}, status=404)
    return defaults.page_not_found(request, exception)
