from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from infrastructure.access import logins
from infrastructure.access.models import LoginAttempt


@pytest.fixture
def log_in(admin_user):
    def attempt(password, username="admin", address="192.0.2.1", **headers):
        form = {"username": username, "password": password}
        response = Client().post("/admin/login/", form, REMOTE_ADDR=address, **headers)
        if response.status_code == 302:
            return "in"
        return "throttled" if "Too many failed logins" in response.text else "wrong"

    return attempt


def test_after_five_failures_even_the_right_password_waits(log_in):
    assert [log_in("guess") for _ in range(6)] == ["wrong"] * 5 + ["throttled"]
    assert log_in("password") == "throttled"
    assert log_in("password", HTTP_X_FORWARDED_FOR="192.0.2.9") == "throttled"
    assert log_in("password", address="192.0.2.2") == "in"
    LoginAttempt.objects.update(time=F("time") - timedelta(minutes=logins.WINDOW_MINUTES))
    assert log_in("password") == "in"


def test_a_success_forgives_earlier_typing_mistakes(log_in):
    assert [log_in(word) for word in (["oops"] * 4 + ["password"]) * 2] == (["wrong"] * 4 + ["in"]) * 2


def test_guesses_spread_over_users_or_over_addresses_are_counted_too(log_in, monkeypatch):
    monkeypatch.setattr(logins, "FOR_ADDRESS", 2)
    monkeypatch.setattr(logins, "FOR_USER", 2)
    assert [log_in("guess", username=name) for name in "abc"] == ["wrong", "wrong", "throttled"]
    assert [log_in("guess", address=f"192.0.2.{n}") for n in (5, 6, 7)] == ["wrong", "wrong", "throttled"]


def test_behind_the_proxy_the_client_is_the_address_that_the_proxy_added(log_in, settings):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    log_in("guess", HTTP_X_FORWARDED_FOR="made-up, 192.0.2.9")
    assert LoginAttempt.objects.get().address == "192.0.2.9"


def test_a_user_added_in_the_admin_can_log_in(admin_client, log_in):
    form = {"username": "kim", "password1": "low tide at six", "password2": "low tide at six"}
    assert admin_client.post("/admin/auth/user/add/", form).status_code == 302
    assert log_in("low tide at six", username="kim") == "in"


def test_a_clock_that_is_set_back_locks_nobody_out(log_in):
    assert [log_in("guess") for _ in range(6)][-1] == "throttled"
    LoginAttempt.objects.update(time=F("time") + timedelta(days=1))
    assert log_in("password") == "in"
