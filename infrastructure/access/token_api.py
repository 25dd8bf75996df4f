"""/api/tokens/, for setting up a fleet. It knows only bound tokens, which can do less than whoever makes them."""

from typing import Any

from rest_framework import mixins, serializers, viewsets
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from infrastructure.access.api import ScopeOrModelPermission
from infrastructure.access.models import Token
from infrastructure.access.roles import Scope
from infrastructure.access.tokens import TokenHolder
from infrastructure.api.validated import ValidatedSerializer


class TokenSerializer(ValidatedSerializer):
    scope = serializers.ChoiceField([Scope.PUBLISH.value], default=Scope.PUBLISH.value)
    token = serializers.CharField(
        source="secret", read_only=True, allow_null=True, help_text="Only in the answer that makes it."
    )

    class Meta:
        model = Token
        fields = [
            "id",
            "url",
            "name",
            "scope",
            "device",
            "topic",
            "token",
            "starts_with",
            "created",
            "last_used",
        ]

    def create(self, validated_data: dict[str, Any]) -> Token:
        token: Any = Token(**validated_data)
        if not (token.device or token.topic):
            raise serializers.ValidationError(
                {"device": ["Give a device, a topic or both. `tidegate token` makes other tokens."]}
            )
        token.secret = token.issue()
        return token


class _NoReadToken(BasePermission):
    message = 'This needs a token with the scope "admin".'

    def has_permission(self, request: Request, view: Any) -> bool:
        return not isinstance(request.auth, TokenHolder) or request.auth.may(Scope.ADMIN)


class TokenViewSet(mixins.CreateModelMixin, mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet):
    """Tokens that publish only as one device, or only on one topic. Deleting one revokes it."""

    queryset = Token.objects.exclude(device="", topic="")
    serializer_class = TokenSerializer
    permission_classes = [_NoReadToken, ScopeOrModelPermission]
    filterset_fields = ["name", "device", "topic"]
    lookup_value_regex = "[0-9]+"
