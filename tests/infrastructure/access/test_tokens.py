import base64
import time

import pytest
from django.contrib.auth.models import AnonymousUser
from django.db import OperationalError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from infrastructure.access import tokens
from infrastructure.access.models import Token
from infrastructure.access.roles import Scope
from infrastructure.access.tokens import refusal


@pytest.fixture
def status(rf, db):
    def ask(scope, authorization="", *, path="/", influx=False, user=None, method="post", **headers):
        request = getattr(rf, method)(path, HTTP_AUTHORIZATION=authorization, **headers)
        request.user = user or AnonymousUser()
        refused = refusal(request, scope, influx=influx)
        return refused.status_code if refused else 200

    return ask


def test_only_a_hash_is_stored(make_token):
    secret = make_token()
    assert secret[9:] not in str(Token.objects.values().get())


@pytest.mark.parametrize(
    ("held", "expected"),
    [("publish", [200, 403, 403]), ("read", [403, 200, 403]), ("admin", [200, 200, 200])],
)
def test_a_token_reaches_only_its_scope(status, make_token, held, expected):
    header = f"Token {make_token(held)}"
    assert [status(scope, header) for scope in (Scope.PUBLISH, Scope.READ, Scope.ADMIN)] == expected


def test_a_token_serves_as_a_password_only_for_influxdb_clients(status, make_token):
    secret = make_token("read")
    basic = "Basic " + base64.b64encode(f"anyone:{secret}".encode()).decode()
    for influx, expected in [(True, 200), (False, 401)]:
        assert status(Scope.READ, basic, influx=influx) == expected
        assert status(Scope.READ, path=f"/?u=x&p={secret}", influx=influx) == expected
    assert status(Scope.READ, f"bearer {secret}") == status(Scope.READ, f"Token anyone:{secret}") == 200


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["", "Token ", "Token tg_", "Basic ", "Bearer "]), st.text())
def test_no_made_up_header_gets_in_or_breaks_anything(status, start, rest):
    assert status(Scope.READ, start + rest, influx=True) == 401


def test_a_token_is_looked_up_once_a_second_and_stops_working_within_one(
    status, make_token, django_assert_num_queries, monkeypatch
):
    now = time.monotonic()
    monkeypatch.setattr(tokens.time, "monotonic", lambda: now)
    header = f"Token {make_token()}"
    assert status(Scope.READ, header) == 200 and Token.objects.get().last_used
    with django_assert_num_queries(0):
        assert status(Scope.READ, header) == 200
    Token.objects.all().delete()
    now += 1.001
    assert status(Scope.READ, header) == 401


def test_a_database_outage_is_not_reported_as_a_wrong_token(status, monkeypatch):
    def away(secret):
        raise OperationalError

    monkeypatch.setattr(tokens, "holder_of", away)
    assert status(Scope.READ, "Token tg_x") == 503


def test_a_login_needs_its_role_and_to_change_anything_the_csrf_token(status, user_with):
    viewer, operator = user_with("viewer"), user_with("operator")
    csrf = {"HTTP_COOKIE": "csrftoken=" + "a" * 32, "HTTP_X_CSRFTOKEN": "a" * 32}
    assert status(Scope.READ, user=viewer) == 200
    assert status(Scope.PUBLISH, user=viewer, **csrf) == 403
    assert status(Scope.PUBLISH, user=operator, **csrf) == 200
    assert status(Scope.PUBLISH, user=operator) == 403
    assert status(Scope.PUBLISH, user=operator, method="get") == 403
    assert status(Scope.ADMIN, user=operator, **csrf) == 403


def test_the_admin_shows_a_new_token_once(admin_page, live_server, client):
    admin_page.goto(f"{live_server.url}/admin/access/token/add/")
    admin_page.fill("[name=name]", "<b>robot</b>")
    admin_page.select_option("[name=scope]", "read")
    admin_page.click("[name=_save]")
    secret = admin_page.inner_text("#secret")
    assert secret not in str(admin_page.context.cookies())
    assert client.get("/api/topics/", HTTP_AUTHORIZATION=f"Token {secret}").status_code == 200
    admin_page.click("text=Back to the tokens")
    admin_page.click("a:has-text('<b>robot</b>')")
    admin_page.wait_for_url("**/change/")
    assert secret[:9] in admin_page.content() and secret not in admin_page.content()
