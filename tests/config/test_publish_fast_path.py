import asyncio
from contextlib import closing

import httpx
import pytest
from django.db import connection

from config import publish_fast_path
from config.publish_fast_path import ShortWayHandler
from config.request_threads import AsgiApplication
from telemetry.bus import log
from telemetry.bus.connection import get_bus


@pytest.fixture
def statuses(make_token, transactional_db, monkeypatch):
    """Sends (scope, path, body) requests all at once."""
    respond = ShortWayHandler.respond

    def respond_and_disconnect(*arguments):  # or the threads would keep the test database from being dropped
        with closing(connection):
            return respond(*arguments)

    monkeypatch.setattr(ShortWayHandler, "respond", respond_and_disconnect)
    tokens = {scope: make_token(scope) for scope in ("read", "publish")}

    async def send(requests):
        application = AsgiApplication(ShortWayHandler(), 2)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(application), verify=False) as client:
            posts = [
                client.post(
                    f"http://localhost{path}",
                    content=body,
                    headers={"Authorization": f"Token {tokens.get(scope, 'wrong')}"},
                )
                for scope, path, body in requests
            ]
            answers = await asyncio.gather(*posts)
        return [answer.status_code for answer in answers]

    return lambda *requests: asyncio.run(send(requests))


def arrivals():
    return [one for one in get_bus().reader({}).read(0).arrivals if one.entry.kind != "rejected"]


MIXED = [
    ("publish", "/api/publish/a", "{}"),
    (None, "/api/publish/b", "{}"),
    ("read", "/api/publish/c", "{}"),
    ("publish", "/api/publish/d", "{"),
    ("publish", "/api/publish/", "{}"),
    ("publish", "/api/publish/e", "{}"),
]


@pytest.mark.parametrize(("seconds", "writes"), [(60, 1), (0, 2)], ids=["together", "a slow group breaks up"])
def test_each_publish_of_a_group_gets_its_own_answer(statuses, monkeypatch, seconds, writes):
    monkeypatch.setattr(publish_fast_path, "MAX_GROUP_SECONDS", seconds)
    assert statuses(*MIXED) == [202, 401, 403, 400, 400, 202]
    assert [arrival.entry.topic for arrival in arrivals()] == ["/a", "/e"]
    assert len({arrival.received for arrival in arrivals()}) == writes


def test_none_of_a_group_is_accepted_if_its_write_fails(statuses, monkeypatch):
    monkeypatch.setattr(log, "SPARE_DISK", 2**62)
    assert statuses(*MIXED) == [503, 401, 403, 400, 400, 503]
    assert not arrivals()


@pytest.mark.parametrize("path", ["/write?db=plant", "/api/v2/write?bucket=plant"])
def test_it_writes_points_only_for_the_right_token(statuses, path):
    assert statuses(*((scope, path, "pump rpm=9") for scope in (None, "read", "publish"))) == [401, 403, 204]
    assert [arrival.entry.topic for arrival in arrivals()] == ["/plant/pump"]
