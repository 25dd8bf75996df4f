"""An OpenID Connect provider's settings, and the roles that its claims give."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

ADMINISTRATOR = "administrator"  # a superuser; the others are groups
ROLES = ("viewer", "operator", "editor", ADMINISTRATOR)


@dataclass(frozen=True, slots=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    role_claim: str
    roles: tuple[tuple[str, str], ...]  # a value of the claim, and the role that it gives
    scopes: str

    def claimed(self, claims: Mapping[str, Any]) -> list[str]:
        """The claim's values. Its name may be a path, but one that itself holds the dots wins."""
        found: Any = claims
        for step in [self.role_claim] if self.role_claim in claims else self.role_claim.split("."):
            found = found.get(step) if isinstance(found, Mapping) else None
        return [one for one in (found if isinstance(found, list | dict) else [found]) if isinstance(one, str)]

    def roles_in(self, claims: Mapping[str, Any]) -> set[str]:
        values = self.claimed(claims)
        return {role for value, role in self.roles if value in values}
