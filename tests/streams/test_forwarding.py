import base64

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from infrastructure.outbox import sending
from infrastructure.outbox.models import Delivery, Lane
from streams.factories import StreamFactory
from streams.forward_target import write_url
from streams.models import Stream
from telemetry.bus.intake import publish
from telemetry.messages import Origin
from tests.streams.influx.influxd import influxd  # noqa: F401
from tests.streams.live import live  # noqa: F401

# ruff: noqa: F811


def forwarding_to(url, **settings):
    select = "sum(v) AS v, count(v) AS n"
    return StreamFactory(
        source="/db/m",
        target="/far/out",
        select=select,
        group_by="time(1m), host",
        forward_url=url,
        **settings,
    )


def send():
    for _ in range(5):
        for lane in sending.due_lanes():
            sending.send_due(lane)


def test_rows_and_their_corrections_reach_a_real_influxdb(live, influxd):
    influxd.new_database("far")
    forwarding_to(influxd.url)
    live.write(
        r"m,host=a\ b v=1i 10", r"m,host=a\ b v=2.5 70", r"m,host=a\ b v=0 300", r"m,host=a\ b v=4i 20"
    )
    live.correct()
    send()
    (series,) = influxd.query("SELECT v, n FROM out GROUP BY *", "far", epoch="s")["series"]
    assert (series["tags"], series["values"]) == ({"host": "a b"}, [[0, 5, 2], [60, 2.5, 1]])


def test_a_refusal_stays_listed(live, influxd):
    influxd.write(influxd.new_database("texts"), 'out v="text" 0')
    forwarding_to(f"{influxd.url}/write?db=texts")
    live.write("m v=1 10", "m v=1 300")
    send()
    state, error = Delivery.objects.values_list("state", "last_error").get()
    assert (state, error) == ("failed", "Answered 400 Bad Request.")


def test_rows_wait_in_order_for_a_database_that_is_missing(live, influxd):
    forwarding_to(f"{influxd.url}/write?db=later")
    live.write("m v=1 10", "m v=1 300")
    send()
    assert Delivery.objects.values_list("state", "last_error").get() == ("pending", "Answered 404 Not Found.")

    influxd.new_database("later")
    live.write("m v=2 20")
    live.correct()
    Lane.objects.update(paused_until=timezone.now())
    send()
    assert set(Delivery.objects.values_list("state", flat=True)) == {"delivered"}
    assert influxd.query("SELECT v FROM out", "later", epoch="s")["series"][0]["values"] == [[0, 3]]


@pytest.mark.parametrize(
    ("credentials", "status", "error"),
    [("old", 401, "401"), ("reader", 403, "403"), ("${TIDEGATE_SECRET_UNSET}", 204, "is not set")],
)
def test_rows_wait_for_credentials_that_work(live, receiver, credentials, status, error):
    forwarding_to(receiver.url, forward_credentials=credentials)
    receiver.answer = lambda post: status
    live.write("m v=1 10", "m v=1 300")
    send()
    delivery = Delivery.objects.get()
    assert (delivery.state, delivery.setbacks) == ("pending", 0) and error in delivery.last_error


@pytest.mark.parametrize(
    ("credentials", "header"),
    [
        ("ann:${TIDEGATE_SECRET_FAR}", f"Basic {base64.b64encode(b'ann:hunter2').decode()}"),
        ("hunter2", "Token hunter2"),
    ],
)
def test_credentials_are_sent_and_never_shown(
    live, receiver, api, admin_client, monkeypatch, credentials, header
):
    monkeypatch.setenv("TIDEGATE_SECRET_FAR", "hunter2")
    stream = forwarding_to(receiver.url, forward_credentials=credentials)
    live.write("m v=1 10", "m v=1 300")
    send()
    (post,) = receiver.posts
    assert (post.path, post.headers["Authorization"], post.body) == (
        "/write?db=far",
        header,
        b"out v=1.0,n=1i 0",
    )
    pages = api.get("/api/streams/"), admin_client.get(f"/admin/streams/stream/{stream.pk}/change/")
    assert [page.status_code for page in pages] == [200, 200]
    assert credentials not in f"{[page.content for page in pages]} {Delivery.objects.values()}"


def test_credentials_do_not_follow_a_new_url(live, receiver):
    forwarding_to(receiver.url, forward_credentials="first")
    live.write("m v=1 10", "m v=1 300")
    stream = Stream.objects.get()
    stream.forward_url += "/other"
    with pytest.raises(ValidationError, match="given for another URL"):
        stream.save()
    stream.forward_credentials = "second"
    stream.save()
    send()
    (post,) = receiver.posts
    assert (post.path, post.headers["Authorization"]) == ("/other/write?db=far", "Token second")


def test_rows_that_wait_on_a_mistyped_url_reach_the_corrected_one_before_their_corrections(live, influxd):
    influxd.new_database("meant")
    forwarding_to(f"{influxd.url}/write?db=maent")
    live.write("m v=1 10", "m v=5 70", "m v=1 300")
    send()
    Stream.objects.update(forward_url=f"{influxd.url}/write?db=meant")
    live.write("m v=2 20")
    live.correct()
    send()
    Lane.objects.update(paused_until=timezone.now())
    send()
    assert set(Delivery.objects.values_list("state", "destination")) == {
        ("delivered", f"{influxd.url}/write?db=meant")
    }
    assert influxd.query("SELECT v FROM out", "meant", epoch="s")["series"][0]["values"] == [[0, 3], [60, 5]]


def test_a_correction_never_overtakes_its_row(live, receiver):
    forwarding_to(receiver.url)
    receiver.answer = lambda post: 500
    live.write("m v=1 10", "m v=1 300", "m v=2 20")
    live.correct()
    send()
    assert {post.body for post in receiver.posts} == {b"out v=1.0,n=1i 0"}


def test_simulated_rows_stay_here(live, receiver):
    forwarding_to(receiver.url)
    publish(
        "/db/m", [{"ts": 1_700_000_000 + second, "v": 1} for second in (0, 300)], origin=Origin("g", 1, 1)
    )
    live.read_bus()
    assert (len(live.rows("/far/out")), Delivery.objects.count()) == (1, 0)


@pytest.mark.parametrize(
    ("given", "target", "completed"),
    [
        ("/", "/d/week/m", "/write?db=d&rp=week"),
        ("/influx/write?db=x", "/m", "/influx/write?db=x"),
        ("/api/v2/write?org=o", "/d/m", "/api/v2/write?org=o&bucket=d"),
        ("/api/v2/write", "/d/week/m", "/api/v2/write?bucket=d%2Fweek"),
    ],
)
def test_an_address_is_completed(given, target, completed):
    assert write_url(f"http://127.0.0.1:8086{given}", target) == f"http://127.0.0.1:8086{completed}"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("http://ann:hunter2@127.0.0.1", "in the credentials"),
        ("http://127.0.0.1/write?u=ann&p=hunter2", "in the credentials"),
        ("http://127.0.0.1/write?precision=s", "nanoseconds"),
        ("127.0.0.1:8086", "not a web address"),
    ],
)
def test_a_bad_address_is_refused(db, url, message):
    with pytest.raises(ValidationError, match=message) as refusal:
        forwarding_to(url)
    assert "hunter2" not in str(refusal.value)
