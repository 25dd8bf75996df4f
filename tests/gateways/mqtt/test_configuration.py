"""Brokers in the ORM, the API, rules files and the admin."""

import re
from pathlib import Path

import pytest
from django.core.exceptions import ValidationError

from data_collection.factories.factories import BrokerFactory, SubscriptionFactory, TopicFactory
from gateways.mqtt.models import Broker, Session, Subscription
from infrastructure.errors import InputError
from tests.gateways.mqtt.certificates import make_certificate
from tests.workbench.rules.test_applying import apply
from workbench.rules.exporting import export_rules

pytestmark = pytest.mark.django_db
LOGIN = {"username": "gate", "password": "hunter2"}
DEPOT = """
mqtt:
  - name: Depot
    address: depot.example.org
    username: gate
    password: hunter2
    subscriptions:
      - fleet/{device}/temp
      - {filter: door/#, topic: /doors}
"""


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (" Depot.example.org ", "mqtt://depot.example.org:1883"),
        ("depot:8883", "mqtts://depot:8883"),
        ("SSL://depot/", "mqtts://depot:8883"),
        ("tcp://[::1]:1884", "mqtt://[::1]:1884"),
    ],
)
def test_an_address_is_taken_as_people_write_it(typed, stored):
    assert BrokerFactory(address=typed).address == stored


@pytest.mark.parametrize(
    ("given", "mistake"),
    [
        ({"address": "mqtt://gate:hunter2@depot"}, "Use username and password"),
        ({"address": "http://depot"}, "mqtt://host:1883"),
        ({"address": "depot:99999"}, "mqtt://host:1883"),
        ({"address": "wss://depot"}, "WebSockets"),
        ({"address": "0xA9FE0007"}, "link-local"),
        ({"password": "hunter2"}, "needs a username"),
        ({"username": "gate", "password": "${DATABASE_URL}"}, "TIDEGATE_SECRET_"),
        ({"client_certificate": "-----BEGIN PRIVATE KEY-----"}, "everyone"),
        ({"ca_certificate": "/etc/ca.pem"}, "mqtts://"),
        ({"address": "mqtts://depot", "ca_certificate": "/etc/ca.pem"}, "PEM"),
        ({"address": "mqtts://depot", "client_certificate": "a", "client_key": "hunter2"}, "matching pair"),
    ],
)
def test_a_wrong_setting_is_explained(given, mistake):
    with pytest.raises(ValidationError) as refusal:
        BrokerFactory(**given)
    assert mistake in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_subscriptions_that_would_double_messages_or_merge_devices_are_refused():
    broker = BrokerFactory(subscriptions=["fleet/{device}/temp"])
    TopicFactory(name="/weather", device_field="none")
    for mqtt_filter, mistake in [("fleet/#", "taken twice"), ("weather/{device}", "is shared")]:
        with pytest.raises(ValidationError, match=mistake):
            SubscriptionFactory(broker=broker, filter=mqtt_filter)
    assert Subscription.objects.count() == 1


def test_the_api_shows_no_secret_and_sends_none_to_another_host(api):
    made = api.post("/api/mqtt_brokers/", {"name": "Depot", "address": "depot", **LOGIN})
    url = made.json()["url"]
    assert api.post("/api/mqtt_subscriptions/", {"broker": url, "filter": "a/{device}"}).status_code == 201
    assert api.post("/api/mqtt_subscriptions/", {"broker": url, "filter": "a/#"}).status_code == 400
    assert api.patch(url, {"name": "Yard"}).json()["health"] == {"state": "connecting", "problem": ""}
    assert "hunter2" not in made.text + api.get("/api/mqtt_brokers/").text

    assert "does not follow" in api.patch(url, {"address": "elsewhere"}).json()["password"][0]
    assert api.patch(url, {"address": "elsewhere", "password": "hunter2"}).status_code == 200
    assert Broker.objects.get().password == "hunter2"


def test_a_password_does_not_follow_a_loss_of_tls_or_another_authority(tmp_path):
    BrokerFactory(address="mqtts://depot:1883", **LOGIN)
    other = make_certificate(tmp_path, "other")[0].read_text()
    for name, value in [("address", "mqtt://depot:1883"), ("ca_certificate", other)]:
        broker = Broker.objects.get()
        setattr(broker, name, value)
        with pytest.raises(ValidationError, match="does not follow"):
            broker.save()


def test_an_export_hides_the_password_and_applies_with_no_change():
    assert apply(DEPOT) == ['+ MQTT broker "Depot"']
    exported = export_rules()
    assert "hunter2" not in exported and apply(exported) == apply(DEPOT) == []
    with pytest.raises(InputError, match=r":5: .*does not follow"):
        apply(exported.replace("depot.example", "other.example"))

    [moved] = apply(DEPOT.replace("depot.example", "other.example").replace("{device}/temp", "#"))
    assert "other.example" in moved and "fleet/#" in moved and "hunter2" not in moved
    assert apply("mqtt:", prune=True) == ['- MQTT broker "Depot"']


def test_a_mistake_in_a_rules_file_has_its_line():
    with pytest.raises(InputError, match=r":9: .*taken twice"):
        apply(DEPOT.replace("door/#", "fleet/#"))


def test_the_manuals_rules_apply():
    manual = (Path(__file__).resolve().parents[3] / "docs/mqtt.md").read_text()
    assert '+ MQTT broker "Depot"' in apply(re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)[0])


def test_no_page_shows_a_secret(admin_client, client, user_with, tmp_path):
    certificate, key = (path.read_text() for path in make_certificate(tmp_path, "gate"))
    broker = BrokerFactory(address="mqtts://depot", client_certificate=certificate, client_key=key, **LOGIN)
    client.force_login(user_with("viewer"))
    change = f"/admin/mqtt/broker/{broker.pk}/change/"
    pages = [each.get(url) for each in (client, admin_client) for url in ("/admin/mqtt/broker/", change)]
    pages.append(admin_client.post(change, {"new_password": "hunter2", "new_client_key": key}))

    for page in pages:
        assert page.status_code == 200 and "hunter2" not in page.text and key.split("\n")[1] not in page.text
    assert client.get("/admin/mqtt/broker/?password__startswith=h").status_code == 400


@pytest.mark.long
def test_a_broker_is_added_and_changed_in_the_admin(admin_page, live_server):
    def press(button):
        with page.expect_navigation():
            page.click(f"[name={button}]")

    page = admin_page
    page.goto(f"{live_server.url}/admin/mqtt/broker/add/")
    for name, text in {
        "name": "Depot",
        "address": "depot",
        "username": "gate",
        "new_password": "hunter2",
    }.items():
        page.fill(f"[name={name}]", text)
    page.fill("[name=subscriptions-0-filter]", "fleet/{device}/temp")
    press("_continue")
    SubscriptionFactory(broker=Broker.objects.get(), filter="door/#")
    Session.objects.update(problem="Connection refused.")
    page.reload()
    assert "failing" in page.inner_text("#content").lower()

    page.fill("[name=subscriptions-1-filter]", "fleet/#")
    page.fill("[name=address]", "elsewhere")
    press("_continue")
    assert "taken twice" in page.inner_text("#content") and "does not follow" in page.inner_text("#content")
    page.fill("[name=subscriptions-0-filter]", "door/{device}")
    page.fill("[name=new_password]", "hunter3")
    press("_save")

    broker = Broker.objects.get()
    assert (broker.address, broker.password) == ("mqtt://elsewhere:1883", "hunter3")
    assert [rule.filter for rule in broker.to_rules()] == ["door/{device}", "fleet/#"]
