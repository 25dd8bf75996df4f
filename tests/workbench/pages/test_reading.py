"""What was refused, guessed or is in doubt can be found, and settled."""

import pytest

from data_collection.factories.factories import TopicFactory
from data_collection.models import Event
from telemetry import capacity
from telemetry.history.replay import replay
from telemetry.models import RejectedMessage, Topic
from tests.workbench.rules.test_applying import apply
from workbench.health.checks import examine
from workbench.pages.problems import problems_for

JOIN = "triggers: [{key: hot, variables: {t: /m.t, limit: /site.limit}, condition: t > limit, fire: once}]"


def problems(user):
    return {problem.title: problem for problem in problems_for(user)}


def test_a_doubt_is_shown_and_one_click_settles_it(
    send, admin_client, admin_user, user_with, client, monkeypatch
):
    apply(JOIN)
    send("/site", {"limit": 8})
    for n in range(5):
        send(
            "/m",
            *({"<fridge>": name, "t": t, "ts": 1_767_225_600 + 60 * n} for name, t in (("a", 11), ("b", 4))),
        )
    question = 'Does "<fridge>" name the device on /m?'
    assert question in problems(admin_user) and question in examine(["messages"])["messages"].text
    home = admin_client.get("/admin/").text
    assert "Use “&lt;fridge&gt;”" in home and "<fridge>" not in home

    url, choice = f"/admin/topics/{Topic.objects.get(name='/m').pk}/settle/", {"setting": "device_field"}
    client.force_login(user_with("viewer"))
    assert client.post(url, choice | {"field": "<fridge>"}).status_code == 403
    admin_client.post(url, choice | {"field": "<fridge>"})
    send("/other", {})
    assert question not in problems(admin_user) and examine(["messages"])["messages"].ok
    assert [event.device for event in Event.objects.filter(is_open=True)] == ["a"]


def test_topics_whose_devices_never_coincide_are_a_problem(send, admin_user):
    apply(JOIN)
    send("/site", {"sensor": {"device_id": "bme280"}, "limit": 8})
    send("/m", {"device": "a", "t": 11})
    assert '"bme280"' in problems(admin_user)['Trigger "hot" cannot fire'].detail
    send("/site", {"sensor": {"device_id": "a"}, "limit": 20})
    assert 'Trigger "hot" cannot fire' not in problems(admin_user)


def test_the_sample_message_does_not_switch_off_times(send):
    send("/robot/status", {"robot": "r1", "volts": 12.4})
    assert Topic.objects.get().time_field == ""
    send("/robot/status", *({"robot": "r1", "ts": 1_767_225_600 + n} for n in range(2)))
    assert Topic.objects.get().time_field == "ts"


def test_each_oddity_has_an_example_on_the_topics_page(send, api, admin_client):
    TopicFactory(name="/m", device_field="id", time_field="ts")
    assert api.post("/api/publish/m", b'{"id": "broken"', content_type="application/json").status_code == 400
    times = {"on time": 1_767_225_600, "vague": "<soon>", "rebooted": 8}
    send(
        "/m",
        *({"id": name, "ts": time} for name, time in times.items()),
        {"id": "on time", "ts": 1_767_225_500},
    )
    page = admin_client.get("/admin/topic/?name=/m").text
    for shown in (
        "from vague",
        "&lt;soon&gt;",
        "from rebooted",
        "never set",
        "from on time",
        "This is not JSON",
    ):
        assert shown in page
    [topic] = api.get("/api/topics/").json()["results"]
    assert [topic[name] for name in ("rejected", "late", "untimed", "corrected")] == [1, 1, 1, 1]


def test_bad_lines_are_listed(send, api):
    api.post("/write?db=d", "cpu,host=a v=1\ncpu,host=a v=", content_type="text/plain")
    send("/other", {})
    assert RejectedMessage.objects.values_list("topic", "payload").get() == ("/d/cpu", "cpu,host=a v=")
    assert Topic.objects.get(name="/d/cpu").rejected == 1


@pytest.mark.parametrize(
    "stream", ["", 'CREATE STREAM s INTO "/s" ON SELECT count(t) FROM "/m" GROUP BY time(1h)']
)
def test_a_message_past_the_device_limit_is_neither_stored_nor_aggregated(send, monkeypatch, stream):
    monkeypatch.setattr(capacity, "MAX_DEVICES", 1)
    apply(f"streams: ['{stream}']" if stream else "topics: {/m: {}}")
    send("/m", {"device": "a", "t": 1}, {"device": "b", "t": 1})
    assert [payload["device"] for batch in replay(["/m"]) for payload in batch.payloads] == ["a"]
    assert Topic.objects.values_list("messages", "rejected").get(name="/m") == (1, 1)
