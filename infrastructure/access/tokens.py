"""Finding a request's token, and refusing a request without the right one."""

import base64
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from django.db import DatabaseError, InterfaceError, OperationalError
from django.http import HttpRequest, JsonResponse
from django.middleware.csrf import CsrfViewMiddleware
from django.utils import timezone

from infrastructure.access.models import TOKEN_PREFIX, Token, digest_of
from infrastructure.access.roles import PERMISSIONS, Scope
from infrastructure.errors import DATABASE_AWAY

TRUSTED_SECONDS = 1.0  # and so the longest that a deleted token goes on working
LAST_USED_PRECISION = timedelta(minutes=10)
_BINDING = "tidegate.binding"


@dataclass(frozen=True, slots=True)
class Binding:
    """As which device, and where, a token may publish. Empty: any."""

    device: str
    topic: str

    def covers(self, topic: str) -> bool:
        return f"{topic}/".startswith(f"{self.topic}/")

    def reaches_into(self, topic: str) -> bool:
        return self.covers(topic) or self.topic.startswith(f"{topic}/")


@dataclass(frozen=True, slots=True)
class TokenHolder:
    """Stands in for `request.user` in the API."""

    name: str
    scope: Scope
    binding: Binding | None = None

    pk = None
    is_active = is_authenticated = True
    is_anonymous = is_staff = is_superuser = False

    def __str__(self) -> str:
        return f"token {self.name}"

    def get_username(self) -> str:
        return str(self)

    def may(self, scope: Scope) -> bool:
        return self.scope in (scope, Scope.ADMIN)

    def has_perm(self, permission: str, obj: object = None) -> bool:
        if permission == PERMISSIONS[Scope.PUBLISH]:
            return self.may(Scope.PUBLISH)
        reads = permission == PERMISSIONS[Scope.READ] or ".view_" in permission
        return self.may(Scope.READ if reads else Scope.ADMIN)


_trusted: dict[str, tuple[float, TokenHolder]] = {}  # by digest; only real tokens get in, so it is bounded


def presented_secret(request: HttpRequest, as_password: bool = False) -> str | None:
    """`as_password` also takes the places where InfluxDB's clients put a password."""
    scheme, _, credentials = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    scheme = scheme.lower()
    if scheme in ("token", "bearer"):
        return credentials.strip().rpartition(":")[2]  # InfluxDB 2's clients may send `Token user:password`
    if not as_password:
        return None
    if scheme == "basic":
        try:
            return base64.b64decode(credentials).decode().rpartition(":")[2]
        except ValueError:
            return ""
    return request.GET.get("p") or None


def holder_of(secret: str) -> TokenHolder | None:
    if not (secret.startswith(TOKEN_PREFIX) and secret.isascii()):
        return None
    digest = digest_of(secret)
    now = time.monotonic()
    trusted = _trusted.get(digest)
    if trusted and now < trusted[0]:
        return trusted[1]
    token = Token.objects.filter(digest=digest).first()
    if token is None:
        _trusted.pop(digest, None)
        return None
    binding = Binding(token.device, token.topic) if token.device or token.topic else None
    holder = TokenHolder(token.name, Scope(token.scope), binding)
    _trusted[digest] = (now + TRUSTED_SECONDS, holder)
    _note_use(token)
    return holder


def _note_use(token: Token) -> None:
    now = timezone.now()
    if token.last_used is None or abs(now - token.last_used) > LAST_USED_PRECISION:
        with suppress(DatabaseError):  # a full disk must not lock readers out
            Token.objects.filter(pk=token.pk).update(last_used=now)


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
        refused = 503, DATABASE_AWAY
    if refused is None:
        return None
    status, reason = refused
    challenge = 'Basic realm="Tidegate"' if influx else "Token"
    headers = {401: {"WWW-Authenticate": challenge}, 503: {"Retry-After": "5"}}.get(status)
    return JsonResponse({"error" if influx else "detail": reason}, status=status, headers=headers)


def binding_of(request: HttpRequest) -> Binding | None:
    """For a request that `refusal` has let through."""
    return request.META.get(_BINDING)


def wrong_scope(holder: TokenHolder, needed: Scope) -> str:
    return f'This needs a token with the scope "{needed}"; this one has "{holder.scope}".'


def _check(request: HttpRequest, scope: Scope, influx: bool) -> tuple[int, str] | None:
    secret = presented_secret(request, as_password=influx)
    if secret is not None:
        holder = holder_of(secret)
        if holder is None:
            return 401, UNKNOWN_TOKEN
        request.META[_BINDING] = holder.binding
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
