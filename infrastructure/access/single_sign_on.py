"""Logging in by OpenID Connect. Authlib speaks the protocol; this decides who gets in, and as what."""

import hashlib
import logging
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from infrastructure.access.models import Identity
from infrastructure.access.provider import ADMINISTRATOR, Provider
from infrastructure.admin.links import page_url
from infrastructure.storable import storable_text

logger = logging.getLogger(__name__)

MAX_SESSION_SECONDS = 12 * 3600  # and so the longest that a role outlasts its removal at the provider
MAX_LOGIN_SECONDS = 3600
TIMEOUT_SECONDS = 10
_NEXT = "sso_next"


class _RefusedError(Exception):
    """Its text is for the login page."""


def _step(view: Callable[[HttpRequest, Provider], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Whatever goes wrong leads back to the login page. What the provider or the address said is only logged."""

    @never_cache
    @require_GET
    @wraps(view)
    def step(request: HttpRequest) -> HttpResponse:
        if not settings.OIDC_PROVIDER:
            return redirect("admin:login")
        from authlib.common.errors import AuthlibBaseError  # slow to import, and seldom needed
        from joserfc.errors import JoseError

        try:
            return view(request, settings.OIDC_PROVIDER)
        except _RefusedError as refusal:
            messages.error(request, str(refusal))
        except (AuthlibBaseError, JoseError, OSError) as error:
            logger.warning("Single sign-on failed: %.500r", error)
            messages.error(request, "Single sign-on failed. Try again. Tidegate's log has the cause.")
        return redirect(page_url("admin:login", next=request.session.get(_NEXT)))

    return step


@_step
def start(request: HttpRequest, provider: Provider) -> HttpResponse:
    wanted = request.GET.get("next", "")
    is_own = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    request.session[_NEXT] = wanted if is_own else ""
    if not request.user.is_authenticated:
        request.session.set_expiry(MAX_LOGIN_SECONDS)
    return _client(provider).authorize_redirect(request, settings.TIDEGATE_URL + reverse("sso-callback"))


@_step
def finish(request: HttpRequest, provider: Provider) -> HttpResponse:
    client = _client(provider)
    token = client.authorize_access_token(request)
    if "id_token" not in token:
        raise _RefusedError("The provider sent no ID token. Turn OpenID Connect on for Tidegate there.")
    claims = dict(token["userinfo"])
    if not provider.claimed(claims) and "userinfo_endpoint" in client.server_metadata:
        claims = dict(client.userinfo(token=token)) | claims  # some providers keep ID tokens small
    wanted = request.session.get(_NEXT)
    auth.login(request, _admit(provider, claims), settings.AUTHENTICATION_BACKENDS[0])
    # Plain seconds would start anew at each write to the session.
    request.session.set_expiry(timedelta(seconds=MAX_SESSION_SECONDS))
    return redirect(wanted or settings.LOGIN_REDIRECT_URL)


def _client(provider: Provider) -> Any:
    """A new one each time, so that the provider's keys and addresses are never out of date."""
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=f"{provider.issuer}/.well-known/openid-configuration",
        client_kwargs={
            "scope": provider.scopes,
            "code_challenge_method": "S256",
            "default_timeout": TIMEOUT_SECONDS,
        },
    )


def _admit(provider: Provider, claims: Mapping[str, Any]) -> User:
    """The roles are set anew each time. One who has lost them all also loses the sessions that are open."""
    roles, subject = provider.roles_in(claims), str(claims["sub"])
    with transaction.atomic():
        user = User.objects.filter(identity__issuer=provider.issuer, identity__subject=subject).first()
        if roles and not user:
            user = User.objects.create_user(_free_name(provider, claims))  # with no password
            Identity.objects.create(user=user, issuer=provider.issuer, subject=subject)
        if user:
            user.is_staff, user.is_superuser = bool(roles), ADMINISTRATOR in roles
            user.email = _text(claims, "email")
            user.first_name, user.last_name = _text(claims, "given_name"), _text(claims, "family_name")
            if not roles:
                user.set_unusable_password()  # a new random value, which Django's sessions are tied to
            user.save()
            user.groups.set(Group.objects.filter(name__in=roles - {ADMINISTRATOR}))
    if not (user and roles):
        found = provider.claimed(claims)
        logger.warning("%r has no role. The claim %r has %.500r.", subject, provider.role_claim, found)
        raise _RefusedError("You have no role in Tidegate. Ask whoever runs it for one.")
    if not user.is_active:
        raise _RefusedError("Your account in Tidegate is switched off.")
    return user


def _free_name(provider: Provider, claims: Mapping[str, Any]) -> str:
    """Never that of a user who exists, since people can often choose their own name at a provider."""
    given = _text(claims, "preferred_username") or _text(claims, "email") or _text(claims, "sub")
    name = re.sub(r"[^\w.@+-]", "_", User.normalize_username(given))[:130]
    if not User.objects.filter(username__iexact=name).exists():
        return name
    return f"{name}-{hashlib.sha256(repr((provider.issuer, claims['sub'])).encode()).hexdigest()[:8]}"


def _text(claims: Mapping[str, Any], name: str) -> str:
    return storable_text(str(claims.get(name) or ""))[:150]
