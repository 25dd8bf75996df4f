"""A real OpenID Connect provider on loopback: django-oauth-toolkit, in a process of its own.

Everyone's password is "right horse". Their claims are read at each login from `people.json`.
"""

import json
import socket
import sys
from pathlib import Path

from tests.servers.server import Server

CLIENT_ID, CLIENT_SECRET, PASSWORD = "tidegate", "the-clients-secret", "right horse"
FORM = """<link rel="icon" href="data:,">
<form method="post"><input name="login"><input name="password"><button>Sign in</button></form>"""
urlpatterns = []


class OpenIdProvider(Server):
    def __init__(self, callback):
        super().__init__()
        self.callback = callback
        self.issuer = f"http://127.0.0.1:{self.port}/o"
        self.people = {}

    def command(self):
        root = str(Path(__file__).resolve().parents[2])
        return ["env", f"PYTHONPATH={root}", sys.executable, "-m", __name__, str(self.port), self.callback]

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def know(self, login, in_id_token=True, **claims):
        self.people[login] = {"claims": claims, "in_id_token": in_id_token}
        (self.folder / "people.json").write_text(json.dumps(self.people))


def _person(user):
    return json.loads(Path("people.json").read_text())[user.username]


def _serve(port, callback):
    import django
    from django.conf import settings
    from jwcrypto.jwk import JWK

    settings.configure(
        SECRET_KEY="provider",
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF="__main__",
        LOGIN_URL="/login/",
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "provider.sqlite3"}},
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
        MIGRATION_MODULES=dict.fromkeys(["auth", "contenttypes", "oauth2_provider"]),
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        OAUTH2_PROVIDER={
            "OIDC_ENABLED": True,
            "PKCE_REQUIRED": True,
            "OIDC_RSA_PRIVATE_KEY": JWK.generate(kty="RSA", size=2048).export_to_pem(True, None).decode(),
            "SCOPES": dict.fromkeys(["openid", "profile", "email"], ""),
            "OAUTH2_VALIDATOR_CLASS": "__main__.Validator",
        },
    )
    django.setup()
    from django.contrib.auth import login
    from django.contrib.auth.models import User
    from django.core.handlers.wsgi import WSGIHandler
    from django.core.management import call_command
    from django.core.servers.basehttp import run
    from django.http import HttpResponse, HttpResponseRedirect
    from django.urls import include, path
    from oauth2_provider.models import Application
    from oauth2_provider.oauth2_validators import OAuth2Validator

    class Validator(OAuth2Validator):
        oidc_claim_scope = None

        def get_additional_claims(self, request):
            return _person(request.user)["claims"] if _person(request.user)["in_id_token"] else {}

        def get_userinfo_claims(self, request):
            return super().get_userinfo_claims(request) | _person(request.user)["claims"]

    def sign_in(request):
        if request.POST.get("password") != PASSWORD:
            return HttpResponse(FORM)
        login(request, User.objects.get_or_create(username=request.POST["login"])[0])
        return HttpResponseRedirect(request.GET["next"])

    globals()["Validator"] = Validator
    urlpatterns.extend([path("login/", sign_in), path("o/", include("oauth2_provider.urls"))])
    call_command("migrate", run_syncdb=True, verbosity=0)
    Application.objects.create(
        client_id=CLIENT_ID,
        client_secret=CLIENT_SECRET,
        client_type="confidential",
        authorization_grant_type="authorization-code",
        redirect_uris=callback,
        algorithm="RS256",
        skip_authorization=True,
    )
    run("127.0.0.1", int(port), WSGIHandler(), threading=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
