"""Which topics the cacher subscribes to on the broker."""

from contextlib import closing

import pytest

from cacher.live.loop import Cacher
from data_collection.factories.factories import ConditionVariableFactory, TriggerFactory
from data_collection.models import Event
from telemetry.bus.intake import json_entry, publish_entries
from telemetry.models import Topic
from telemetry.topic_names import pulsar_name
from tests.support.services import wait_until

pytestmark = pytest.mark.cluster


def test_a_topic_is_subscribed_to_only_if_a_rule_a_user_or_a_producer_wants_it(
    settings, own_pulsar, pulsar_url, producer_for, topic
):
    settings.PULSAR_URL = own_pulsar.url

    def on_the_broker():
        names = own_pulsar.admin("GET", "persistent/public/default").json()
        return {name.partition(pulsar_name(topic))[2] for name in names if pulsar_name(topic) in name}

    def step_until(condition):
        wait_until(lambda: (cacher.step(0.1), condition())[1])

    def count(name):
        return Topic.objects.filter(name=topic + name).values_list("messages", flat=True).first()

    with closing(Cacher()) as cacher:
        cacher.start()
        publish_entries([json_entry(f"{topic}/{number}", {"t": 1}) for number in range(30)])
        step_until(lambda: count("/29"))

        variable = ConditionVariableFactory(variable=f"t : {topic}/0.t")
        trigger = TriggerFactory(condition="t > 90", condition_variables=[variable])
        Topic.objects.get(name=f"{topic}/1").save()
        Topic.objects.create(name=f"{topic}/new")
        step_until(on_the_broker)
        assert on_the_broker() == {"_0", "_1", "_new"}

        for name in ("/0", "/1", "/new"):
            producer_for(topic + name).send(b'{"t": 95}')
        step_until(lambda: (count("/0"), count("/1"), count("/new"), Event.objects.count()) == (2, 2, 1, 1))

        # Its producer's messages go on into history, though no rule reads them any more.
        trigger.delete()
        cacher.step()
        cacher.stop()
        cacher.start()
        cacher.step()
        producer_for(f"{topic}/0").send(b'{"t": 96}')
        step_until(lambda: count("/0") == 3)
        assert on_the_broker() == {"_0", "_1", "_new"}
