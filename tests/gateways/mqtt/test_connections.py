"""Several connections to one broker, and several entries for one."""

import socket

import pytest
from django.core.exceptions import ValidationError

from data_collection.factories.factories import BrokerFactory, SubscriptionFactory
from gateways.mqtt.health import health_of
from gateways.mqtt.models import Broker, Session, Subscription
from infrastructure.errors import InputError
from tests.workbench.rules.test_applying import apply
from workbench.rules.exporting import export_rules

pytestmark = pytest.mark.django_db
TEMP, FILTER = "fleet/r7/temp", "fleet/{device}/temp"


@pytest.mark.parametrize("protocol", ["5", pytest.param("3.1.1", marks=pytest.mark.long)])
def test_connections_share_the_messages_and_lose_none_as_their_number_changes(intake, mosquitto, protocol):
    def send():
        sent.extend(more := range(len(sent), len(sent) + 30))
        mosquitto.publish(TEMP, *more)

    def until_all_came():
        intake.until(lambda: len(intake.values) > len(sent))

    mosquitto.publish("fleet/r1/temp", -1, retain=True)
    broker, sent = intake.connect(mosquitto, connections=3, protocol=protocol), []
    send()
    until_all_came()
    receipts = "".join(entry.options["receipts"] for entry in intake.entries("json"))
    assert [receipts.count(f" {index}.") for index in range(3)] == [11, 10, 10]

    for count in (2, 1, 4):
        intake.stop()
        send()  # a share of these waits in each of the old sessions
        broker.connections = count
        broker.save()
        intake.start()
        intake.until_state(broker, "connected")
        intake.until(lambda count=count: Session.objects.get().opened == count)
        send()
        until_all_came()
    assert (sorted(intake.values), health_of(broker).problem) == ([-1, *sent], "")


def test_connections_are_set_in_rules_files_and_over_the_api(api):
    apply("mqtt: [{name: Depot, address: depot, connections: 4}]")
    assert "connections: 4" in export_rules() and apply(export_rules()) == []
    url = api.get("/api/mqtt_brokers/").json()["results"][0]["url"]
    assert api.patch(url, {"connections": 2}).json()["connections"] == 2
    for wrong in (0, 51):
        assert "1 to 50" in api.patch(url, {"connections": wrong}).json()["connections"][0]


@pytest.mark.parametrize(
    "twin",
    [
        {"address": "LOCALHOST."},
        {"address": "127.0.0.1"},
        {"address": "mqtts://[::1]"},
        {"username": "other"},
        {"subscriptions": ["fleet/#"]},
    ],
)
def test_the_same_broker_cannot_take_a_message_twice(twin):
    BrokerFactory(name="Depot", address="localhost", subscriptions=[FILTER])
    with pytest.raises(ValidationError, match=r'"Depot" is the same server'):
        BrokerFactory(**{"address": "localhost", "subscriptions": [FILTER]} | twin)


def test_a_twin_is_allowed_until_it_would_double_messages():
    BrokerFactory(address="depot", subscriptions=[FILTER])
    SubscriptionFactory(broker=BrokerFactory(address="depot"), filter=FILTER, topic="/other")
    for made, change in [
        ({"address": "depot:1884"}, {"address": "depot"}),
        ({"is_active": False}, {"is_active": True}),
    ]:
        broker = BrokerFactory(**{"address": "depot"} | made, subscriptions=[FILTER])
        vars(broker).update(change)
        with pytest.raises(ValidationError, match="taken twice"):
            broker.save()


def test_a_rules_file_can_move_a_subscription_between_twins_but_not_copy_it():
    rules = "mqtt: [{name: A, address: depot, subscriptions: [%s]}, {name: B, address: depot, subscriptions: [%s]}]"
    apply(rules % ("", "a/b"))
    apply(rules % ("a/b", ""))
    assert Subscription.objects.get().broker.name == "A"
    with pytest.raises(InputError, match="taken twice"):
        apply(rules % ("a/b", "a/+"))


def test_the_admin_explains_a_twin(admin_client):
    BrokerFactory(name="Depot", address="depot", subscriptions=[FILTER])
    form = {"name": "Again", "address": "depot", "is_active": "on", "protocol": "5", "connections": "1"}
    form |= {
        "subscriptions-TOTAL_FORMS": 1,
        "subscriptions-INITIAL_FORMS": 0,
        "subscriptions-0-filter": FILTER,
    }
    assert "is the same server" in admin_client.post("/admin/mqtt/broker/add/", form).text
    assert Broker.objects.count() == 1


@pytest.mark.parametrize("host", ["127.0.0.1", "depot.test"])
def test_twins_that_were_not_refused_take_each_message_once(intake, mosquitto, monkeypatch, host):
    """0.1.0 stored them, or only the address behind a name shows them."""
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **more: look_up("127.0.0.1", *rest, **more))
    intake.connect(mosquitto, name="Depot")
    twin = BrokerFactory(address="127.0.0.1:1", subscriptions=["fleet/{device}/#"])
    Broker.objects.filter(pk=twin.pk).update(address=f"mqtt://{host}:{mosquitto.port}")
    assert '"Depot" is the same server' in intake.until_state(twin, "connected")
    intake.process.step()
    mosquitto.publish(TEMP, 1)
    mosquitto.publish("fleet/r7/door", 2)
    intake.until(lambda: {1, 2} <= set(intake.values))

    assert sorted(intake.values) == [1, 2]
