import logging
import threading
import time

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from infrastructure.access.roles import Scope
from infrastructure.access.tokens import refusal
from workbench.health.checks import examine, parts_in_use
from workbench.health.finding import Finding

ANSWER_STANDS_FOR = 1.0  # seconds


class _Readiness:
    """Anyone may ask, and checking a dead server is slow. So one check runs, and others do not wait."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._findings: dict[str, Finding] = {}
        self._found_at = 0.0

    def findings(self) -> dict[str, Finding]:
        if self._lock.acquire(blocking=not self._findings):
            try:
                if not self._findings or time.monotonic() - self._found_at >= ANSWER_STANDS_FOR:
                    self._findings = examine(parts_in_use())
                    self._found_at = time.monotonic()
            finally:
                self._lock.release()
        return self._findings


_readiness = _Readiness()
# Django logs each 503 as an error, but here it is an answer, and is asked for every few seconds.
logging.getLogger("django.request").addFilter(
    lambda record: record.args != ("Service Unavailable", "/readyz")
)


@require_safe
@never_cache
def readyz(request: HttpRequest) -> HttpResponse:
    """It needs no login, so it names the parts and gives no reasons."""
    findings = _readiness.findings()
    working = {part: found.works for part, found in findings.items()}
    warnings = [part for part, found in findings.items() if found.is_warning]
    ready = all(working.values())
    return JsonResponse(
        {"ready": ready, "parts": working, "warnings": warnings}, status=200 if ready else 503
    )


@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    if refused := refusal(request, Scope.READ):
        return refused
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

    from workbench.health.metrics import Metrics

    return HttpResponse(
        generate_latest(Metrics(_readiness.findings())), content_type=CONTENT_TYPE_PLAIN_0_0_4
    )
