import hashlib
import secrets

from django.conf import settings
from django.db import models

from infrastructure.access.roles import Scope
from infrastructure.errors import InputError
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
    device = models.CharField(
        max_length=500, blank=True, help_text="It publishes only as this device. Empty: as any."
    )
    topic = models.CharField(
        max_length=200,
        blank=True,
        help_text="It publishes only on this topic and those below. Empty: on any.",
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

    def validate(self) -> None:
        for name, text in {"device": self.device, "topic": self.topic}.items():
            if text and self.scope != Scope.PUBLISH:
                raise InputError(f"Only a token with the scope publish can be bound to a {name}.", name)
            if not text.isprintable():
                raise InputError(f"{text!r} cannot name a {name}. Use printable characters.", name)
        if self.topic:
            levels = self.topic.strip().strip("/").split("/")
            is_pulsar_spelling = self.topic.startswith("_") and len(levels) == 1
            if is_pulsar_spelling or {"", "+", "#"} & set(levels) or "*" in self.topic:
                raise InputError("Write the topic like /truck. Those below it are included.", "topic")
            self.topic = "/" + "/".join(levels)

    def issue(self) -> str:
        """Saves the token and returns its secret, which cannot be had again."""
        secret = TOKEN_PREFIX + secrets.token_hex(32)
        self.starts_with = secret[:9]
        self.digest = digest_of(secret)
        self.save()
        return secret


class Identity(models.Model):
    """Who a user is at an OpenID Connect provider. A name or mail address can change hands, and this cannot."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identity")
    issuer = models.TextField()
    subject = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_identity")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class LoginAttempt(models.Model):
    """A login that is being checked, or that failed."""

    username = models.CharField(max_length=150)
    address = models.CharField(max_length=64)
    time = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.username} from {self.address}"
