from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from infrastructure.outbox import deliveries, jobs, retention, sending
from infrastructure.outbox.kind import Kind
from infrastructure.outbox.models import Delivery, Lane
from infrastructure.outbox.queue import enqueue, send_again

pytestmark = pytest.mark.django_db


@pytest.fixture
def wait(monkeypatch):
    """`wait(seconds)` moves the clock on, and sends what is then due."""
    ahead, now = timedelta(), timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now + timedelta(minutes=1) + ahead)

    def move_on(seconds=0):
        nonlocal ahead
        ahead += timedelta(seconds=seconds)
        for lane in sending.due_lanes():
            while sending.send_due(lane):
                pass

    return move_on


def owe(url, *payloads, kind="webhook"):
    enqueue(Delivery(kind=kind, destination=url, payload=payload) for payload in payloads)


def states():
    return list(Delivery.objects.order_by("id").values_list("state", flat=True))


def received(receiver):
    return [post.json for post in receiver.posts]


def test_a_webhook_is_a_json_post_with_a_key_and_no_credentials(receiver, wait):
    payload = {"z": "nul \0 and é", "a": [10**30, None]}
    owe(f"{receiver.url}/hook", payload)
    wait()
    (post,) = receiver.posts
    assert (post.path, list(post.json.items())) == ("/hook", list(payload.items()))
    sent = {name.lower(): value for name, value in post.headers.items()}
    assert sent.keys() == {"host", "user-agent", "content-type", "content-length", "idempotency-key"}
    assert (sent["content-type"], sent["idempotency-key"]) == (
        "application/json",
        str(Delivery.objects.get().key),
    )
    assert states() == ["delivered"]


def test_deliveries_are_saved_in_bulk_and_go_with_the_callers_transaction(django_assert_max_num_queries):
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        with django_assert_max_num_queries(3):
            owe("http://localhost/", *range(100))
        raise ZeroDivisionError
    assert states() == []


def test_a_receiver_that_was_down_for_an_hour_gets_everything_in_order_within_15_s(receiver, wait):
    receiver.stop()
    owe(receiver.url, *range(30))
    for _ in range(12):
        wait(300)
    assert {row.problem[:14] for row in Delivery.with_problems()} == {"Cannot connect"}
    assert sum(row.attempts for row in Delivery.objects.all()) == 12  # one probe each time, not thirty
    receiver.start()
    wait(15)
    assert received(receiver) == list(range(30))


def test_attempts_back_off_and_keep_their_key(receiver, wait):
    receiver.answer = lambda post: 500
    owe(receiver.url, "a")
    times = []
    for second in range(46):
        wait(1)
        times += [second] * (len(receiver.posts) - len(times))
    assert times == [0, 1, 3, 7, 15, 30, 45]
    assert len({post.headers["Idempotency-Key"] for post in receiver.posts}) == 1


def test_retry_after_holds_back_the_whole_destination(receiver, wait):
    receiver.answer = lambda post: (429, {"Retry-After": "60"})
    owe(receiver.url, 1, 2)
    wait()
    receiver.answer = lambda post: 204
    wait(59)
    assert received(receiver) == [1]
    wait(1)
    assert received(receiver) == [1, 1, 2]


def test_a_delivery_that_breaks_the_receiver_does_not_block_the_rest(receiver, wait):
    receiver.answer = lambda post: 500 if post.json == "bad" else 200
    owe(receiver.url, "bad", 1, 2)
    wait()
    assert states() == ["pending", "delivered", "delivered"]


@pytest.mark.parametrize("status", [401, 502, 503])
def test_deliveries_keep_their_order_through_a_receivers_deploy(receiver, wait, status):
    receiver.answer = lambda post: status
    owe(receiver.url, "on")
    wait(5)
    receiver.answer = lambda post: 200
    receiver.posts.clear()
    owe(receiver.url, "off")
    wait(20)
    assert received(receiver) == ["on", "off"]


def test_a_receiver_that_fails_everything_is_not_flooded(receiver, wait):
    receiver.answer = lambda post: 500
    owe(receiver.url, *range(50))
    for _ in range(5):
        wait(1)
    assert len(receiver.posts) == 7
    receiver.answer = lambda post: 200
    wait(1)
    assert set(states()) == {"delivered"}


def test_a_refused_delivery_stays_listed_until_it_is_sent_again(receiver, wait):
    receiver.answer = lambda post: 422
    owe(receiver.url, 1)
    wait()
    wait(3600)
    assert Delivery.objects.values_list("state", "last_error").get() == (
        "failed",
        "Answered 422 Unprocessable Entity.",
    )
    receiver.answer = lambda post: 200
    send_again(Delivery.objects.all())
    wait()
    first, second = receiver.posts
    assert first.headers["Idempotency-Key"] == second.headers["Idempotency-Key"] and states() == ["delivered"]


def test_a_claimed_lane_is_left_alone_until_its_dead_workers_claim_runs_out(wait, monkeypatch):
    calls = []

    def dies_once(batch):
        calls.append([row.payload for row in batch])
        if len(calls) == 1:
            raise SystemExit

    monkeypatch.setitem(sending.kinds(), "rows", Kind("rows", dies_once, batch=2))
    owe("anywhere", 1, 2, 3, kind="rows")
    with pytest.raises(SystemExit):
        wait()
    assert sending.due_lanes() == [] and not sending.send_due(Lane.objects.get().id)
    wait(14)
    assert calls == [[1, 2], [1, 2], [3]]


def test_a_bug_in_a_kind_is_retried_and_an_unknown_kind_is_listed(wait, monkeypatch):
    monkeypatch.setitem(sending.kinds(), "buggy", Kind("buggy", lambda batch: {}["hunter2"]))
    owe("anywhere", 1, kind="buggy")
    owe("anywhere", 1, kind="pigeon")
    wait()
    assert states() == ["pending", "failed"]
    assert "hunter2" not in str(list(Delivery.objects.values()))


def test_secret_headers_are_looked_up_at_each_attempt_and_never_stored(receiver, wait, monkeypatch):
    target = deliveries.Target(receiver.url, {"X-Key": "${TIDEGATE_SECRET_K}"})
    monkeypatch.setattr(deliveries, "declared", lambda *where: [lambda row: target])
    owe(receiver.url, 1)
    wait()
    assert "TIDEGATE_SECRET_K is not set" in Delivery.objects.get().last_error and not receiver.posts
    monkeypatch.setenv("TIDEGATE_SECRET_K", "hunter2")
    wait(1)
    assert receiver.posts[0].headers["X-Key"] == "hunter2"
    assert "hunter2" not in str(list(Delivery.objects.values()))


def test_after_three_days_of_failing_deliveries_are_listed_as_failed(receiver, wait):
    receiver.stop()
    owe(receiver.url, 1, 2)
    wait(2 * 86400)
    retention.give_up()
    assert states() == ["pending"] * 2
    wait(86400)
    owe("http://localhost/never-tried", 3)
    retention.give_up()
    assert states() == ["failed", "failed", "pending"]
    assert Delivery.objects.order_by("id")[1].last_error.startswith("Gave up after 3 days. Cannot connect")


def test_only_delivered_rows_are_trimmed_by_count_and_by_age(wait, monkeypatch):
    monkeypatch.setattr(retention, "MAX_DELIVERED", 2)
    listed = ["failed", "delivered", "delivered", "delivered"]
    enqueue(Delivery(kind="webhook", payload=n, state=state) for n, state in enumerate(listed))
    retention.trim()
    assert [row.payload for row in Delivery.objects.order_by("id")] == [0, 2, 3]
    wait(7 * 86400)
    retention.trim()
    assert states() == ["failed"]


def test_a_clock_that_is_set_back_delays_nothing(receiver, wait):
    receiver.answer = lambda post: 500
    owe(receiver.url, "tried")
    wait()
    owe(receiver.url, "untried")
    receiver.answer = lambda post: 200
    wait(-3600)
    jobs.end_impossible_waits()
    wait()
    assert states() == ["delivered"] * 2


def test_a_wait_that_is_meant_is_not_taken_for_a_wrong_clock(receiver, wait):
    receiver.answer = lambda post: (429, {"Retry-After": "3000"})
    owe(receiver.url, 1)
    enqueue(
        [
            Delivery(
                kind="webhook",
                destination=f"{receiver.url}/2",
                payload=2,
                due=timezone.now() + timedelta(hours=1),
            )
        ]
    )
    wait()
    jobs.end_impossible_waits()
    wait(60)
    assert received(receiver) == [1]
