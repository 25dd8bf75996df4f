from io import BytesIO

import pytest

from config.short_way import ShortWayHandler
from telemetry.bus.connection import get_bus


@pytest.fixture
def status(rf, make_token, transactional_db):
    def status(scope, path="/api/publish/robot/status", body=b'{"volts": 11}'):
        headers = {"Authorization": f"Token {make_token(scope) if scope else 'wrong'}"}
        environ = rf.post(path, body, "application/json", headers=headers).environ
        started = []
        ShortWayHandler()(environ | {"wsgi.input": BytesIO(body)}, lambda *start: started.extend(start))
        return int(started[0][:3])

    return status


def published():
    return [arrival.entry.topic for arrival in get_bus().reader({}).read(0).arrivals]


def test_it_publishes_only_for_the_right_token(status):
    assert [status(scope) for scope in (None, "read", "publish")] == [401, 403, 202]
    assert status("publish", "/api/publish/") == 400
    assert published() == ["/robot/status"]


@pytest.mark.parametrize("path", ["/write?db=plant", "/api/v2/write?bucket=plant"])
def test_it_writes_points_only_for_the_right_token(status, path):
    assert [status(scope, path, b"pump rpm=9") for scope in (None, "read", "publish")] == [401, 403, 204]
    assert published() == ["/plant/pump"]
