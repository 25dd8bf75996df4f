"""Access for DRF views. Both classes are the project's defaults."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated, PermissionDenied
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from infrastructure.access.roles import PERMISSIONS, Scope
from infrastructure.access.tokens import (
    NO_CREDENTIALS,
    UNKNOWN_TOKEN,
    TokenHolder,
    holder_of,
    presented_secret,
    wrong_scope,
)


class TokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[TokenHolder, TokenHolder] | None:
        secret = presented_secret(request)
        if secret is None:
            return None
        holder = holder_of(secret)
        if holder is None:
            raise AuthenticationFailed(UNKNOWN_TOKEN)
        return holder, holder

    def authenticate_header(self, request: Request) -> str:
        return "Token"


class ScopeOrModelPermission(BasePermission):
    """A token needs `read` to look and `admin` to change; a user needs the permission on the view's model.

    A view that sets `required_scope` asks for that scope instead, or for the user's matching permission.
    """

    def has_permission(self, request: Request, view: Any) -> bool:
        stated = getattr(view, "required_scope", None)
        scope = Scope(stated or (Scope.READ if request.method in SAFE_METHODS else Scope.ADMIN))
        if isinstance(request.auth, TokenHolder):
            if not request.auth.may(scope):
                raise PermissionDenied(wrong_scope(request.auth, scope))
            return True
        if not request.user.is_authenticated:
            raise NotAuthenticated(NO_CREDENTIALS)
        if stated or getattr(view, "queryset", None) is None:
            return request.user.has_perm(PERMISSIONS[scope])
        model = view.queryset.model._meta
        return request.user.has_perm(f"{model.app_label}.{_verb(request, view)}_{model.model_name}")


def _verb(request: Request, view: Any) -> str:
    if request.method in SAFE_METHODS:
        return "view"
    if request.method == "DELETE":
        return "delete"
    creates = request.method == "POST" and getattr(view, "action", "create") == "create"
    return "add" if creates else "change"  # an action such as "acknowledge" is a POST that changes


class TokenScheme(OpenApiAuthenticationExtension):
    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        description = 'From `tidegate token`. Both "Token <token>" and "Bearer <token>" are accepted.'
        return {"type": "http", "scheme": "bearer", "description": description}
