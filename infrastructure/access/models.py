import hashlib
import secrets

from django.db import models

from infrastructure.access.roles import Scope
from infrastructure.models.validated import ValidatedModel

TOKEN_PREFIX = "tg_"


def digest_of(secret: str) -> str:
    """A token is 256 random bits, so a fast hash protects it as well as a slow one would."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Token(ValidatedModel):
    """An API token. Only its hash is kept, and deleting it revokes it."""

    name = models.CharField(max_length=100, help_text="Who or what uses it.")
    scope = models.CharField(
        max_length=10,
        choices=[(scope.value, scope.value) for scope in Scope],
        default=Scope.PUBLISH.value,
        help_text="publish: sends messages. read: reads everything. admin: both, and makes changes.",
    )
    starts_with = models.CharField(max_length=10, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created = models.DateTimeField(auto_now_add=True)
    last_used = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API token"
        permissions = [
            ("publish_messages", "Can publish messages"),
            ("read_data", "Can read messages, queries and metrics"),
            ("change_rules", "Can change rules by statement"),
        ]

    def __str__(self) -> str:
        return self.name

    def issue(self) -> str:
        """Saves the token and returns its secret, which cannot be had again."""
        secret = TOKEN_PREFIX + secrets.token_hex(32)
        self.starts_with = secret[:9]
        self.digest = digest_of(secret)
        self.save()
        return secret


class LoginAttempt(models.Model):
    """A login that is being checked, or that failed."""

    username = models.CharField(max_length=150)
    address = models.CharField(max_length=64)
    time = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.username} from {self.address}"
