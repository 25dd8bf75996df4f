"""From a rules file and messages to what a web server and a broker get."""

import json
import queue
import random
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone
from paho.mqtt import client as paho

from cacher.engine import Engine
from cacher.live.storage import load_rules
from data_collection.factories import factories
from data_collection.models import Event, RequestedData, Trigger
from data_collection.requested_data import RequestedDataRule, broker_and_topic
from data_collection.storing import record
from gateways.mqtt import deliveries
from infrastructure.errors import InputError
from infrastructure.outbox.addresses import fill_url
from infrastructure.outbox.models import Delivery, Lane
from infrastructure.outbox.queue import send_again
from infrastructure.outbox.sending import due_lanes, send_due
from infrastructure.times import SECOND
from telemetry.messages import Batch
from telemetry.models import Device, Schedule
from tests.gateways.mqtt.conftest import mosquitto
from tests.workbench.rules.test_applying import apply

__all__ = ["mosquitto"]
pytestmark = pytest.mark.django_db
RULES = """
topics: {{/m: {{device_field: id, time_field: none}}}}
triggers:
  - key: dry
    variables: {{flow: /m.flow, ticket: /m.ticket}}
    condition: flow < 5
    levels: {{critical: flow < 1}}
    requested_data: {}
"""


class Live:
    def __init__(self, requested=(), more=""):
        self.source = RULES.format(json.dumps(list(requested))) + more
        apply(self.source)
        self.engine, self.now = Engine(load_rules(), first_event_id=100), 1_700_000_000 * SECOND

    def send(self, device, **payload):
        self.now += SECOND
        self.engine.feed(Batch("/m", [{"id": device} | payload], self.now))
        record(self.engine.take_firings()[0])

    def reload(self):
        self.engine.configure(load_rules())
        record(self.engine.take_firings()[0])


def deliver():
    for lane in due_lanes():
        while send_due(lane):
            pass


def stop_and_start(url, **more):
    stop = {"do": "[stop]", "why": "$TEXT$ Low flow on {device}: {values.flow:.1f}"}
    return [
        {"destination_url": url.replace("ACTION", "stop"), "payload": stop} | more,
        {"destination_url": url.replace("ACTION", "start"), "payload": {"do": "[start]"}, "when": "end"},
    ]


def test_a_pump_gets_its_requests_in_order_after_an_outage(receiver, monkeypatch):
    monkeypatch.setenv("TIDEGATE_SECRET_KEY1", "hush")
    url = receiver.url + "/pumps/{device}/ACTION?ticket={values.ticket}&key=${TIDEGATE_SECRET_KEY1}"
    live = Live(stop_and_start(url, method="put"))
    assert apply(live.source) == []
    live.send('../"p 1"?', flow=2, ticket="${TIDEGATE_SECRET_KEY1}&key=x")
    live.send('../"p 1"?', flow=9, ticket="other")
    receiver.answer = lambda post: 503 if len(receiver.posts) == 1 else 200
    deliver()
    send_again(Delivery.objects.filter(state="pending"))
    deliver()
    path = "/pumps/..%2F%22p%201%22%3F/{}?ticket=%24%7BTIDEGATE_SECRET_KEY1%7D%26key%3Dx&key=hush"
    stop = "PUT", path.format("stop"), {"do": "stop", "why": 'Low flow on ../"p 1"?: 2.0'}
    start = "POST", path.format("start"), {"do": "start"}
    assert [(post.method, post.path, post.json) for post in receiver.posts] == [stop, stop, start]


@pytest.fixture
def subscribe():
    """With paho, as a pump would."""
    clients = []

    def subscribe(server, mqtt_filter):
        got, client = queue.Queue(), paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_subscribe = lambda *_: got.put(None)
        client.on_message = lambda _, __, one: got.put((one.topic, one.qos, json.loads(one.payload)))
        client.connect("127.0.0.1", server.port)
        client.subscribe(mqtt_filter, qos=2)
        client.loop_start()
        clients.append(client)
        got.get(timeout=10)
        return lambda count: [got.get(timeout=10) for _ in range(count)]

    yield subscribe
    for client in clients:
        client.disconnect()
        client.loop_stop()
    while deliveries._idle:
        deliveries._idle.popitem()[1][0].close()


def with_broker(server, protocol="5"):
    broker = {"name": "Depot north", "address": server.address, "protocol": protocol}
    return Live(stop_and_start("mqtt://Depot north/cmd/{device}"), f"mqtt: [{json.dumps(broker)}]")


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_two_pumps_each_get_their_own_command(mosquitto, subscribe, protocol):
    live, commands = with_broker(mosquitto, protocol), subscribe(mosquitto, "cmd/+")
    for device, flow in [("p1", 2), ("p/#+2", 3), ("p1", 9)]:
        live.send(device, flow=flow)
    deliver()
    assert commands(3) == [
        ("cmd/p1", 1, {"do": "stop", "why": "Low flow on p1: 2.0"}),
        ("cmd/p%2F%23%2B2", 1, {"do": "stop", "why": "Low flow on p/#+2: 3.0"}),
        ("cmd/p1", 1, {"do": "start"}),
    ]
    assert set(Delivery.objects.values_list("state", flat=True)) == {"delivered"}


def test_commands_wait_for_the_broker_and_a_forbidden_one_fails_alone(mosquitto, subscribe):
    live = with_broker(mosquitto)
    live.send("p0", flow=2)
    deliver()
    mosquitto.stop()
    for device in ("p1", "p2"):
        live.send(device, flow=2)
    deliver()
    assert "Cannot connect" in Delivery.objects.get(device="p1").last_error
    (mosquitto.folder / "acl").write_text("topic readwrite cmd/p2\n")
    mosquitto.settings.append(f"acl_file {mosquitto.folder}/acl")
    mosquitto.start()
    commands = subscribe(mosquitto, "cmd/p2")
    send_again(Delivery.objects.filter(state="pending"))
    deliver()
    assert commands(1)[0][0] == "cmd/p2"
    assert Delivery.objects.get(state="failed").last_error == "The broker refused it: Not authorized."


def test_any_value_stays_one_part_of_a_url_and_one_level_of_a_topic():
    chance = random.Random(1)
    web, mqtt = "http://h.invalid/a/{values.x}/b?q={values.x}", "mqtt://b/{values.x}/cmd"
    for _ in range(500):
        value = "".join(chance.choices("ab/\\?#&=+%2F$.{}@: é", k=chance.randint(1, 6))) + "z"
        texts = [RequestedDataRule("r", url, {}).url_texts({"values": {"x": value}}) for url in (web, mqtt)]
        parts, topic = urlsplit(fill_url(web, texts[0])), broker_and_topic(mqtt, texts[1])[1]
        assert (list(map(unquote, parts.path.split("/"))), parse_qs(parts.query)) == (
            ["", "a", value, "b"],
            {"q": [value]},
        )
        assert list(map(unquote, topic.split("/"))) == [value, "cmd"]
        assert not {"+", "#"} & set(topic) and not topic.startswith("$")


@pytest.mark.parametrize("ticket", [None, "", "..", "x" * 400])
def test_a_value_that_would_name_another_place_is_an_error_of_the_trigger(ticket):
    Live([{"destination_url": "http://h.invalid/t/{values.ticket}"}]).send("p1", flow=2, ticket=ticket)
    assert not Delivery.objects.exists()
    assert '"dry 1" was not sent: {values.ticket}' in Trigger.objects.get().last_error


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"destination_url": "http://{device}.invalid/"}, "not in the host"),
        ({"destination_url": "http://h.invalid:{values.port}/"}, "not in the host"),
        ({"destination_url": "mqtt://{device}/cmd"}, "not in the host"),
        ({"destination_url": "http://h.invalid/{devcie}"}, 'Did you mean "device"'),
        ({"destination_url": "mqtt://Depot"}, "Write it as mqtt://BROKER"),
        ({"destination_url": "mqtt://Depot/cmd/#"}, r"no \+ or #"),
        ({"destination_url": "mqtt://localhost:1883/cmd"}, "Give its name"),
        ({"destination_url": "mqtt://depot/cmd"}, 'Did you mean "Depot"'),
        ({"destination_url": "mqtt://Depot/cmd", "method": "PUT"}, "for a web address"),
        ({"destination_url": "mqtt://Depot/cmd", "secret_headers": {"A": "b"}}, "no headers"),
        ({"destination_url": "http://h.invalid/", "method": "DELETE"}, "DELETE"),
        ({"when": "later"}, "later"),
        ({"payload": {"a": ["[Low flow on $DEVICE$]"]}}, r'Write "\$TEXT\$ Low flow on {device}"'),
        ({"payload": {"a": "Low flow on {device}"}}, r'write "\$TEXT\$ Low flow on {device}"'),
        ({"payload": {"a": "$TEXT$ {flow}"}}, "write {values.flow}"),
    ],
)
def test_mistakes_are_refused_in_a_file_and_in_a_row(given, said):
    factories.BrokerFactory(name="Depot")
    with pytest.raises(InputError, match=said):
        Live([{"destination_url": "$EVENT$"} | given])
    with pytest.raises(ValidationError, match=said):
        factories.RequestedDataFactory(**given)


def test_stored_braces_and_brackets_that_would_now_be_refused_run_on(receiver):
    live = Live([{"destination_url": "$EVENT$"}])
    RequestedData._base_manager.update(destination_url=receiver.url + "/{own}", payload={"a": "[$DEVICE$]"})
    live.reload()
    live.send("p1", flow=2)
    deliver()
    assert [(unquote(post.path), post.json) for post in receiver.posts] == [("/{own}", {"a": "$DEVICE$"})]


def test_a_rise_clears_the_acknowledgement_and_the_api_and_page_tell_of_it(api, admin_client):
    live = Live([{"destination_url": "$EVENT$", "payload": {"after": "/m.flow"}, "when": "end"}])
    live.send("p1", flow=3)
    Event.objects.all().acknowledge("kim")
    live.send("p1", flow=0.5)
    live.send("p1", flow=9)
    [event] = api.get("/api/events/?level=critical").json()["results"]
    assert (event["acknowledged_at"], event["end_reason"], event["metadata"]) == (
        None,
        "cleared",
        {"after": 9},
    )
    [rise] = event["rises"]
    assert (rise["level"], rise["values"], rise["acknowledged_by"]) == ("critical", {"flow": 0.5}, "kim")
    page = admin_client.get(f"/admin/events/{event['id']}/").text
    assert "Rose to critical" in page and "The condition cleared" in page


def test_an_end_by_hand_stands(api):
    live = Live()
    live.send("p1", flow=3)
    api.patch("/api/events/100/", {"end_datetime": "2030-01-01T00:00:00Z"}, format="json")
    live.send("p1", flow=0)
    live.send("p1", flow=9)
    event = Event.objects.get()
    assert (event.end_reason, event.end_datetime.year, event.level) == ("by_hand", 2030, "info")


@pytest.mark.parametrize(
    ("change", "reasons"),
    [
        (lambda: Trigger.objects.update(is_active=False), {"dry": "trigger_off", "": None}),
        (lambda: Trigger.objects.update(key="other"), {"dry": "trigger_changed", "other": None, "": None}),
        (lambda: Trigger.objects.all().delete(), {"dry": "trigger_deleted", "": None}),
        (
            lambda: Device.objects.create(name="p1", retired=True),
            {"dry": "device_retired", "": "device_retired"},
        ),
    ],
)
def test_why_a_change_ended_it(change, reasons):
    live = Live()
    factories.EventFactory(device="p1", is_open=True)
    elsewhere = factories.EventFactory(device="p2", is_open=True)
    live.send("p1", flow=3)
    change()
    live.reload()
    assert dict(Event.objects.filter(device="p1").values_list("trigger_key", "end_reason")) == reasons
    assert not Event.objects.exclude(end_reason=None).filter(is_open=True).exists()
    assert Event.objects.get(pk=elsewhere.pk).is_open


def test_a_schedule_must_exist_and_stays_while_it_is_used(api):
    with pytest.raises(ValidationError, match='the schedule "office", which does not exist'):
        factories.TriggerFactory(levels={"error": 'during("office")'})
    made = api.post(
        "/api/schedules/", {"name": "office", "timezone": "Europe/Oslo", "times": "Mon"}, format="json"
    )
    factories.TriggerFactory(key="k", levels={"error": 'during("office")'})
    for answer in (
        api.delete(made.json()["url"]),
        api.patch(made.json()["url"], {"name": "x"}, format="json"),
    ):
        assert (answer.status_code, "is used by trigger" in answer.text) == (400, True)
    assert Schedule.objects.get().times == ["Mon"]


@pytest.mark.parametrize("status", [500, 404])
def test_no_command_overtakes_one_for_its_device_that_is_set_back(receiver, status):
    live = Live(stop_and_start(receiver.url + "/{device}/ACTION"))
    receiver.answer = lambda post: status if post.path == "/p1/stop" else 200
    for device, flow in [("p1", 2), ("p2", 2), ("p1", 9), ("p2", 9), ("p1", 2), ("p1", 9)]:
        live.send(device, flow=flow)
        deliver()
    assert [post.path for post in receiver.posts if post.path != "/p1/stop"] == ["/p2/stop", "/p2/start"]
    receiver.posts.clear()
    receiver.answer = lambda post: 200
    Delivery.objects.update(due=timezone.now())
    Lane.objects.update(paused_until=timezone.now())
    deliver()
    assert [post.path for post in receiver.posts] == ["/p1/stop", "/p1/start"] * 2


def test_a_broker_stays_while_requested_data_names_it(api):
    broker = "mqtt: [{name: Depot north, address: 'mqtt://127.0.0.1:9'}]"
    live = Live([{"destination_url": "mqtt://Depot%20north/cmd"}], broker)
    url = api.get("/api/mqtt_brokers/").data["results"][0]["url"]
    for answer in (api.delete(url), api.patch(url, {"name": "Yard"})):
        assert (answer.status_code, "dry 1" in answer.text) == (400, True)
    with pytest.raises(InputError, match="dry 1"):
        apply(live.source.removesuffix(broker), prune=True)
    apply(live.source.replace("Depot%20north", "Yard").replace("Depot north", "Yard"), prune=True)
    assert [one["name"] for one in api.get("/api/mqtt_brokers/").data["results"]] == ["Yard"]
