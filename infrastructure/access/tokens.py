"""From a request's credentials to the holder of a token, with at most one query a second for each token."""

import base64
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from django.db import DatabaseError
from django.http import HttpRequest
from django.utils import timezone

from infrastructure.access.models import TOKEN_PREFIX, Token, digest_of
from infrastructure.access.scopes import PERMISSIONS, Scope

TRUSTED_SECONDS = 1.0  # and so the longest that a deleted token goes on working
LAST_USED_PRECISION = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class TokenHolder:
    """Stands in for `request.user` in the API."""

    name: str
    scope: Scope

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
    holder = TokenHolder(token.name, Scope(token.scope))
    _trusted[digest] = (now + TRUSTED_SECONDS, holder)
    _note_use(token)
    return holder


def _note_use(token: Token) -> None:
    now = timezone.now()
    if token.last_used is None or abs(now - token.last_used) > LAST_USED_PRECISION:
        with suppress(DatabaseError):  # a full disk must not lock readers out
            Token.objects.filter(pk=token.pk).update(last_used=now)
