"""Paging services, stood in for by a receiver on loopback. The schemas restate their published APIs."""

import socket
from urllib.parse import urlsplit

import httpx
import jsonschema
import pytest
import requests
from django.core.exceptions import ValidationError
from django.utils import timezone

from data_collection.effects import LEVELS, LevelRaised, TriggerEffects
from data_collection.factories import factories
from data_collection.models import Event
from data_collection.notifications.deliveries import learn_services
from data_collection.notifications.models import Notification
from data_collection.storing import record
from infrastructure.outbox.models import Delivery
from infrastructure.outbox.queue import send_again
from tests.data_collection.notifications.test_delivery import NOON, drain, end, fire, opened
from tests.data_collection.notifications.test_mutes import mute

pytestmark = pytest.mark.django_db

PAGERDUTY, OPSGENIE, JIRA = "pagerduty://hunter2@unused", "opsgenie://hunter2", "jira://hunter2"
SPLUNK = "splunk://crew@hunter2"


def text(most):
    return {"type": "string", "minLength": 1, "maxLength": most}


def fields(required, **properties):
    return {
        "type": "object",
        "required": required.split(),
        "properties": properties,
        "additionalProperties": False,
    }


def pagerduty(post):
    payload = fields(
        "summary severity source",
        summary=text(1024),
        severity={"enum": ["critical", "error", "warning", "info"]},
        custom_details={"type": "object"},
        **dict.fromkeys(["source", "timestamp", "component", "group", "class"], text(255)),
    )
    action = post.json["event_action"]
    schema = fields(
        "routing_key event_action dedup_key" + " payload" * (action == "trigger"),
        routing_key={"const": "hunter2"},
        event_action={"enum": ["trigger", "resolve"]},
        dedup_key=text(255),
        payload=payload,
        client=text(255),
        client_url=text(2000),
        links={"type": "array", "items": fields("href", href=text(2000))},
    )
    jsonschema.validate(post.json, schema)
    assert post.path == "/events.pagerduty.com/v2/enqueue"
    return post.json["dedup_key"], post.json["payload"]["severity"] if action == "trigger" else None


def genie(base):
    def read(post):
        assert post.headers["Authorization"] == "GenieKey hunter2"
        if post.path.endswith("/priority?identifierType=alias"):
            assert post.method == "PUT"
            jsonschema.validate(
                post.json, fields("priority", priority={"enum": ["P1", "P2", "P3", "P4", "P5"]})
            )
            return post.path.split("/")[-2], post.json["priority"]
        if post.path != base:
            jsonschema.validate(post.json, fields("", source=text(100), user=text(100), note=text(25_000)))
            key, _, rest = post.path.removeprefix(f"{base}/").partition("/")
            assert rest == "close?identifierType=alias"
            return key, None
        schema = fields(
            "message alias",
            message=text(130),
            alias=text(512),
            description=text(15_000),
            responders={"type": "array", "maxItems": 50},
            tags={"type": "array", "maxItems": 20, "items": text(50)},
            details={"type": "object", "additionalProperties": {"type": "string"}},
            entity=text(512),
            source=text(100),
            user=text(100),
            priority={"enum": ["P1", "P2", "P3", "P4", "P5"]},
        )
        jsonschema.validate(post.json, schema)
        return post.json["alias"], post.json["priority"]

    return read


def splunk(post):
    assert post.path == "/alert.victorops.com/integrations/generic/20131114/alert/hunter2/crew"
    kind = post.json["message_type"]
    assert kind in ("CRITICAL", "WARNING", "INFO", "RECOVERY")
    return post.json["entity_id"], None if kind == "RECOVERY" else kind


# By URL: what reads a request as (key, urgency or None to resolve), and the urgency of each level.
SERVICES = {
    PAGERDUTY: (pagerduty, list(LEVELS)),
    OPSGENIE: (genie("/api.opsgenie.com/v2/alerts"), ["P5", "P3", "P2", "P1"]),
    JIRA: (genie("/api.atlassian.com/jsm/ops/integration/v2/alerts"), ["P5", "P3", "P2", "P1"]),
    SPLUNK: (splunk, ["INFO", "WARNING", "CRITICAL", "CRITICAL"]),
}


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, receiver):
    """Every request goes to the receiver, with the host that it was meant for at the start of its path."""

    def moved(url):
        return f"{receiver.url}/{str(url).partition('://')[2]}"

    def look_up(host, *more, real=socket.getaddrinfo, **options):
        if host != "127.0.0.1" and not options.get("flags", 0) & socket.AI_NUMERICHOST:
            pytest.fail(f"{host} was about to be looked up")
        return real(host, *more, **options)

    build, request = httpx.Client.build_request, requests.Session.request
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(
        httpx.Client,
        "build_request",
        lambda self, method, url, **rest: build(self, method, moved(url), **rest),
    )
    monkeypatch.setattr(
        requests.Session,
        "request",
        lambda self, method, url, **rest: request(self, method, moved(url), **rest),
    )


def actions(receiver):
    return [post.json["event_action"] for post in receiver.posts]


@pytest.mark.parametrize("url", SERVICES)
def test_each_event_of_a_burst_is_one_alert_and_its_end_resolves_only_that(notify, receiver, url):
    read, urgencies = SERVICES[url]
    for level in LEVELS:
        factories.EventTypeFactory(name=level, level=level)
    notify(service_url=url, title="{event} " * 20)
    events = [opened(f"{'long' * 30}{n}", LEVELS[n % 4]) for n in range(16)]
    fire(*events[:12])
    for event in events[12:]:
        fire(event)
    end(events[5])
    drain()
    *alerts, resolved = map(read, receiver.posts)
    assert [urgency for _, urgency in alerts] == urgencies * 4
    assert len({key for key, _ in alerts}) == 16
    assert resolved == (alerts[5][0], None)


@pytest.mark.parametrize("url", SERVICES)
def test_a_rise_makes_the_same_alert_more_urgent_also_if_the_first_is_sent_again(notify, receiver, url):
    read, urgencies = SERVICES[url]
    notify(service_url=url)
    fire(event := opened())
    record(TriggerEffects(raised=[LevelRaised(event.id, "critical", "info", NOON, NOON, {})]))
    drain()
    send_again(Delivery.objects.filter(pk=Delivery.objects.earliest("pk").pk))
    drain()
    keys, sent = zip(*map(read, receiver.posts), strict=True)
    risen = [urgencies[-1]] * (
        2 if url in (OPSGENIE, JIRA) else 1
    )  # there the priority is a request of its own
    assert (len(set(keys)), list(sent)) == (1, [urgencies[0], *risen] * 2)


def test_a_value_is_no_html_for_opsgenie(notify, receiver):
    notify(service_url=OPSGENIE, body="{device}")
    fire(opened("<a href=x>"))
    drain()
    assert not any("<a" in receiver.posts[0].json[name] for name in ("message", "description"))


@pytest.mark.parametrize(
    ("url", "word"),
    [
        ("firehydrant://hunter2", "CLOSED"),
        ("goalerts://example.org/9f3c1a52-7d0e-4b6a-8c21-5e4f6a7b8c9d", "close"),
        ("ilert://hunter2", "RESOLVE"),
        ("incidentio://source1/hunter2", "resolved"),
        ("opsimates://hunter2@example.org", "resolved"),
        ("pagertree://int_hunter2", "resolve"),
        ("signl4://hunter2", "resolved"),
        ("squadcast://hunter2", "resolve"),
    ],
)
def test_services_that_apprise_can_resolve_get_a_key_for_each_event(notify, receiver, url, word):
    notify(service_url=url)
    fire(opened("a"), event := opened("b"))
    end(event)
    drain()
    keys = [next(v for v in post.json.values() if str(v).startswith("tidegate-")) for post in receiver.posts]
    assert keys[0] != keys[1] == keys[2]
    assert [word in post.json.values() for post in receiver.posts] == [False, False, True]


@pytest.mark.parametrize("url", [PAGERDUTY, "json://example.org"])
def test_a_url_that_only_the_worker_knows_is_served_rightly_from_the_first_burst(
    notify, receiver, monkeypatch, url
):
    notify(service_url="${TIDEGATE_SECRET_PAGER}")
    fire(*(events := [opened(f"r{n}") for n in range(15)]))
    mute()
    end(events[7])
    monkeypatch.setenv("TIDEGATE_SECRET_PAGER", url)
    drain()
    if url == PAGERDUTY:
        assert actions(receiver) == ["trigger"] * 15 + ["resolve"]
    else:
        assert [post.json["title"] for post in receiver.posts] == ["Events: 15 fired"]
    assert Notification.objects.get().pages == (url == PAGERDUTY)


def test_a_variable_that_now_names_a_paging_service_is_noticed_before_a_burst(notify, receiver, monkeypatch):
    monkeypatch.setenv("TIDEGATE_SECRET_PAGER", "json://example.org")
    notify(service_url="${TIDEGATE_SECRET_PAGER}")
    monkeypatch.setenv("TIDEGATE_SECRET_PAGER", PAGERDUTY)
    learn_services()
    fire(*(opened(f"r{n}") for n in range(15)))
    drain()
    assert actions(receiver) == ["trigger"] * 15


@pytest.mark.parametrize("status", [429, 500, 401])
def test_an_end_never_overtakes_its_alert_and_the_key_stays(notify, receiver, status, caplog):
    caplog.set_level("DEBUG")
    notify(service_url=SPLUNK)
    receiver.answer = lambda post: status if len(receiver.posts) <= 2 else 200
    fire(event := opened())
    drain()
    assert "hunter2" not in caplog.text + Delivery.objects.get().last_error
    end(event)
    for _ in range(3):
        drain(later=True)
    keys, kinds = zip(*map(splunk, receiver.posts), strict=True)
    assert (kinds, len(set(keys))) == (("INFO", "INFO", "INFO", None), 1)


def test_an_alert_that_is_sent_again_after_its_end_is_resolved_again(notify, receiver):
    notify(service_url=PAGERDUTY)
    fire(event := opened())
    end(event)
    drain()
    send_again(Delivery.objects.filter(pk=Delivery.objects.earliest("pk").pk))
    drain()
    assert actions(receiver) == ["trigger", "resolve"] * 2


def test_an_end_during_a_mute_resolves_what_was_paged_and_no_more(notify, receiver):
    notify(service_url=PAGERDUTY)
    fire(paged := opened())
    mute()
    fire(held := opened())
    end(paged, held)
    drain()
    assert actions(receiver) == ["trigger", "resolve"]


def test_an_event_that_is_ended_by_hand_is_resolved(notify, receiver, api):
    notify(service_url=PAGERDUTY)
    fire(event := opened())
    api.patch(f"/api/events/{event.id}/", {"end_datetime": timezone.now().isoformat()})
    assert not Event.objects.get().is_open
    drain()
    assert actions(receiver) == ["trigger", "resolve"]


def test_the_urls_options_are_kept(notify, receiver):
    notify(name="a", service_url=f"{OPSGENIE}/%23crew/@ann?region=eu&priority=emergency&tags=a,b&+site=north")
    notify(name="b", service_url=f"{PAGERDUTY}/gate/fans?region=eu&severity=error&group=g&+site=north")
    notify(name="c", service_url=f"{SPLUNK}?:info=critical")
    fire(opened())
    drain()
    posts = {urlsplit(f"/{post.path}").hostname: post.json for post in receiver.posts}
    alert, event = posts["api.eu.opsgenie.com"], posts["events.eu.pagerduty.com"]["payload"]
    assert (alert["priority"], alert["tags"], alert["details"]["site"]) == ("P1", ["a", "b"], "north")
    assert alert["responders"] == [{"type": "team", "name": "crew"}, {"type": "user", "username": "ann"}]
    assert [event[name] for name in ("source", "component", "severity", "group")] == [
        "gate",
        "fans",
        "error",
        "g",
    ]
    assert posts["alert.victorops.com"]["message_type"] == "CRITICAL"


def test_the_test_button_opens_an_alert(notify, receiver, api):
    assert api.post(f"/api/notifications/{notify(service_url=OPSGENIE).pk}/test/").status_code == 200
    assert SERVICES[OPSGENIE][0](receiver.posts[0])[1] == "P5"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"service_url": f"spike://{'a' * 32}"}, "cannot resolve"),
        ({"service_url": "xmatters://key@acme/flow"}, "cannot resolve"),
        ({"service_url": "betterstack://hunter2/ann@example.org"}, "cannot resolve"),
        ({"service_url": f"{PAGERDUTY}?dedup=one"}, "one key"),
        ({"service_url": f"{OPSGENIE}?alias=one"}, "one key"),
        ({"service_url": f"{SPLUNK}/one"}, "one key"),
        ({"service_url": f"{JIRA}?action=close"}, "action"),
        ({"service_url": PAGERDUTY, "on_fire": False}, "on_fire"),
    ],
)
def test_what_cannot_be_served_rightly_is_refused(notify, given, cause):
    with pytest.raises(ValidationError, match=cause):
        notify(**given)
