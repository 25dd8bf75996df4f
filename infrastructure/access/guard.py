"""Access for plain Django views, such as the hot ones that cannot afford DRF."""

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, JsonResponse
from django.middleware.csrf import CsrfViewMiddleware

from infrastructure.access.scopes import PERMISSIONS, Scope
from infrastructure.access.tokens import TokenHolder, holder_of, presented_secret

NO_CREDENTIALS = 'Send the header "Authorization: Token <token>". `tidegate token` makes a token.'
UNKNOWN_TOKEN = "This token is unknown or was deleted. `tidegate token` makes a new one."


def refusal(request: HttpRequest, scope: Scope, *, influx: bool = False) -> JsonResponse | None:
    """The answer for a request that lacks the scope, or None if it may go on.

    Mark the view `csrf_exempt`: a session's CSRF token is checked here. With `influx`, the token may also be
    the basic-auth password or `p=`, and the reason is under "error", as InfluxDB's clients expect.
    """
    try:
        refused = _check(request, scope, influx)
    except (OperationalError, InterfaceError):
        refused = 503, "The database is not available. Try again shortly."
    if refused is None:
        return None
    status, reason = refused
    challenge = 'Basic realm="Tidegate"' if influx else "Token"
    headers = {401: {"WWW-Authenticate": challenge}, 503: {"Retry-After": "5"}}.get(status)
    return JsonResponse({"error" if influx else "detail": reason}, status=status, headers=headers)


def wrong_scope(holder: TokenHolder, needed: Scope) -> str:
    return f'This needs a token with the scope "{needed}"; this one has "{holder.scope}".'


def _check(request: HttpRequest, scope: Scope, influx: bool) -> tuple[int, str] | None:
    secret = presented_secret(request, as_password=influx)
    if secret is not None:
        holder = holder_of(secret)
        if holder is None:
            return 401, UNKNOWN_TOKEN
        return None if holder.may(scope) else (403, wrong_scope(holder, scope))
    if not request.user.is_authenticated:
        return 401, NO_CREDENTIALS
    if not request.user.has_perm(PERMISSIONS[scope]):
        return 403, "Your role does not allow this."
    if scope != Scope.READ and not _sent_by_own_page(request):
        return 403, "A change made with a login must be a POST with the CSRF token."
    return None


def _sent_by_own_page(request: HttpRequest) -> bool:
    if request.method in ("GET", "HEAD", "OPTIONS", "TRACE"):  # Django checks none of these
        return False
    csrf = CsrfViewMiddleware(lambda request: JsonResponse({}))
    return csrf.process_view(request, _sent_by_own_page, (), {}) is None  # type: ignore[arg-type]
