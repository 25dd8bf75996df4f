"""Login throttling. The count is in the database, so it holds across web servers and restarts."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.backends import ModelBackend
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils import timezone

from infrastructure.access.models import LoginAttempt
from infrastructure.storable import storable_text

WINDOW_MINUTES = 5
# Failures within the window. The first is lowest, so that one stranger cannot lock a user out.
FOR_USER_AT_ADDRESS = 5
FOR_ADDRESS = 30
FOR_USER = 100


class ThrottledBackend(ModelBackend):
    def authenticate(
        self,
        request: HttpRequest | None,
        username: str | None = None,
        password: str | None = None,
        **more: Any,
    ) -> Any:
        if request is None or username is None:
            return super().authenticate(request, username, password, **more)
        name, address = storable_text(username)[:150], _address(request)
        attempts = LoginAttempt.objects
        now, window = timezone.now(), timedelta(minutes=WINDOW_MINUTES)
        # Those in the future go too, since the clock may have been set back.
        attempts.exclude(time__range=(now - window, now + window)).delete()
        # Written before the count, so that guesses sent all at once see each other.
        attempt = attempts.create(username=name, address=address)
        same = attempts.filter(username=name, address=address)
        if (
            same.count() > FOR_USER_AT_ADDRESS
            or attempts.filter(address=address).count() > FOR_ADDRESS
            or attempts.filter(username=name).count() > FOR_USER
        ):
            attempt.delete()
            # The login form shows this.
            raise ValidationError(f"Too many failed logins. Try again in {WINDOW_MINUTES} minutes.")
        user = super().authenticate(request, username, password, **more)
        if user:
            same.delete()
        return user


def _address(request: HttpRequest) -> str:
    """Behind the TLS proxy, the client is the last address that the proxy added."""
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.SECURE_PROXY_SSL_HEADER else ""
    return (forwarded.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", ""))[:64]
