import pytest

from config.short_way import ShortWayHandler
from telemetry.bus.connection import get_bus


@pytest.fixture
def answer(rf, make_token):
    def answer(scope, path="/api/publish/robot/status", **options):
        headers = {"Authorization": f"Token {make_token(scope) if scope else 'wrong'}"}
        request = rf.post(path, {"volts": 11}, "application/json", headers=headers, **options)
        return ShortWayHandler().get_response(request)

    return answer


def test_it_publishes_only_for_the_right_token(answer):
    assert [answer(scope).status_code for scope in (None, "read", "publish")] == [401, 403, 202]
    assert answer("publish", "/api/publish/").status_code == 400
    assert [arrival.entry.topic for arrival in get_bus().reader({}).read(0).arrivals] == ["/robot/status"]


def test_it_still_asks_for_tls(answer, settings):
    settings.SECURE_SSL_REDIRECT = True
    assert (answer("publish").status_code, answer("publish", secure=True).status_code) == (301, 202)
