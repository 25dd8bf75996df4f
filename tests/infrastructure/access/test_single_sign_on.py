"""Against a real provider."""

from datetime import timedelta

import httpx
import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone
from playwright.sync_api import expect

from config.environment import oidc_provider
from infrastructure.errors import InputError
from tests.servers.openid import CLIENT_ID, CLIENT_SECRET, PASSWORD, OpenIdProvider
from tests.support.services import free_port

pytestmark = pytest.mark.django_db


def variables(issuer="https://login.invalid", **more):
    given = {"issuer": issuer, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET} | more
    return {f"TIDEGATE_OIDC_{name.upper()}": value for name, value in given.items()}


@pytest.fixture(scope="module")
def running():
    with OpenIdProvider("http://testserver/admin/sso/callback/") as server:
        yield server


@pytest.fixture
def provider(running, settings):
    settings.TIDEGATE_URL, settings.OIDC_PROVIDER = (
        "http://testserver",
        oidc_provider(variables(running.issuer)),
    )
    return running


def callback_for(client, login, wanted=""):
    """As far as the provider's answer."""
    address = client.get("/admin/sso/", {"next": wanted})["Location"]
    with httpx.Client(trust_env=False) as browser:
        form = browser.get(address, follow_redirects=True)
        browser.post(form.url, data={"login": login, "password": PASSWORD})
        return browser.get(address).headers["Location"]


def sign_in(client, login, wanted=""):
    return client.get(callback_for(client, login, wanted), follow=True)


def roles(user):
    return sorted(user.groups.values_list("name", flat=True)) + ["administrator"] * user.is_superuser


def test_only_the_provider_can_lengthen_a_login(provider, client, monkeypatch):
    provider.know("ann", groups=["tidegate-editor"])
    sign_in(client, "ann")
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now + timedelta(hours=11))
    client.get("/admin/sso/")  # which writes to the session
    assert get_user(client).is_authenticated
    monkeypatch.setattr(timezone, "now", lambda: now + timedelta(hours=12, seconds=1))
    assert not get_user(client).is_authenticated


def test_the_claim_gives_the_roles_anew_at_each_login(provider, client):
    provider.know("ann", preferred_username="ann", groups=["tidegate-administrator", "tidegate-editor"])
    assert sign_in(client, "ann", "/admin/devices/?q=a").redirect_chain == [("/admin/devices/?q=a", 302)]
    assert roles(get_user(client)) == ["editor", "administrator"]
    assert not get_user(client).has_usable_password()

    provider.know("ann", in_id_token=False, preferred_username="renamed", groups="tidegate-viewer")
    assert sign_in(Client(), "ann", "//elsewhere.invalid/").redirect_chain == [("/admin/", 302)]
    assert (User.objects.get().username, roles(get_user(client))) == ("ann", ["viewer"])

    provider.know("ann", groups=[])
    assert "You have no role" in sign_in(Client(), "ann").text
    assert get_user(client).is_anonymous


@pytest.mark.parametrize("claims", [{}, {"groups": ["editor", "administrator", "tidegate-", 7]}])
def test_no_role_no_entry(provider, client, claims):
    provider.know("bob", **claims)
    assert "You have no role" in sign_in(client, "bob").text
    assert get_user(client).is_anonymous and not User.objects.exists()


def test_a_local_account_is_not_taken_over(provider, client, admin_user):
    before = User.objects.values().get()
    provider.know("eve", preferred_username="Admin", email=admin_user.email, groups=["tidegate-viewer"])
    sign_in(client, "eve")
    assert get_user(client).username.startswith("Admin-") and roles(get_user(client)) == ["viewer"]
    assert User.objects.values().get(pk=admin_user.pk) == before


def test_one_who_is_switched_off_stays_out(provider):
    provider.know("cy", groups=["tidegate-viewer"])
    sign_in(Client(), "cy")
    User.objects.update(is_active=False)
    assert "switched off" in sign_in(Client(), "cy").text


def test_an_answer_serves_only_once_and_only_the_browser_that_asked(provider, client):
    provider.know("di", groups=["tidegate-viewer"])
    callback, other = callback_for(client, "di"), Client()
    assert "Single sign-on failed" in other.get(callback, follow=True).text and get_user(other).is_anonymous
    assert client.get(callback)["Location"] == "/admin/"
    assert client.get(callback)["Location"].startswith("/admin/login/")


def test_a_failure_is_logged_and_leaves_the_password_login(provider, client, settings, caplog):
    provider.know("ed", groups=["tidegate-viewer"])
    settings.OIDC_PROVIDER = oidc_provider(variables(provider.issuer, client_secret="mistyped"))
    assert "Single sign-on failed" in sign_in(client, "ed").text
    assert "invalid_client" in caplog.text and "mistyped" not in caplog.text
    settings.OIDC_PROVIDER = oidc_provider(variables(f"http://127.0.0.1:{free_port()}"))
    page = client.get("/admin/sso/", follow=True).text
    assert "Single sign-on failed" in page and 'name="password"' in page and not User.objects.exists()


def test_it_is_off_until_it_is_set(client):
    assert oidc_provider({}) is None
    assert "single sign-on" not in client.get("/admin/sso/callback/?code=1", follow=True).text


@pytest.mark.parametrize(
    ("given", "claims"),
    [
        (
            {"role_claim": "realm_access.roles", "roles": "a=viewer, b = Operator"},
            {"realm_access": {"roles": ["b"]}},
        ),
        (
            {"role_claim": "https://x.invalid/roles", "roles": "b=operator"},
            {"https://x.invalid/roles": {"b": {}}},
        ),
        ({"roles": "cn=a,dc=x=viewer; cn=b,dc=x=operator"}, {"groups": ["cn=b,dc=x"]}),
    ],
)
def test_claims_as_providers_shape_them(given, claims):
    assert oidc_provider(variables(**given)).roles_in(claims) == {"operator"}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"client_secret": ""}, "also needs TIDEGATE_OIDC_CLIENT_SECRET"),
        ({"issuer": "http://login.invalid"}, "must look like https"),
        ({"roles": "staff=boss"}, "The roles are viewer"),
    ],
)
def test_a_mistake_in_the_settings_stops_the_start(given, said):
    with pytest.raises(InputError, match=said):
        oidc_provider(variables(**given))


@pytest.mark.long
def test_from_a_link_through_the_provider_and_back_in_a_browser(system, page):
    own = f"http://localhost:{system.port}"
    with OpenIdProvider(f"{own}/admin/sso/callback/") as provider:
        provider.know("ann", preferred_username="ann", groups=["night shift"])
        system.environment |= variables(provider.issuer, roles="night shift=operator")
        system.web()
        page.goto(f"{system.url}/admin/devices/")  # by another name than TIDEGATE_URL's
        page.get_by_role("link", name="Log in with single sign-on").click()
        page.fill("[name=login]", "ann")
        page.fill("[name=password]", PASSWORD)
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{own}/admin/devices/")
        assert page.request.get(f"{own}/api/events/").status == 200
        assert page.request.get(f"{own}/admin/auth/user/").status == 403
