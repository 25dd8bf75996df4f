import pytest
from django.core.exceptions import ValidationError

from generators.factories import FleetFactory, GeneratorFactory
from generators.models import Generator, Run
from telemetry.bus.intake import publish
from telemetry.models import Topic

pytestmark = pytest.mark.django_db


def topic_fields(name):
    return Topic.objects.values_list("device_field", "time_field").get(name=name)


def test_a_change_makes_a_version_and_a_running_generator_goes_on_with_it():
    generator = GeneratorFactory()
    first = generator.start()
    generator.save()
    assert (generator.version, generator.run) == (1, first)
    generator.config["seed"] = 4
    generator.save()
    assert list(Run.objects.order_by("id").values_list("version__number", "status")) == [
        (1, "ended"),
        (2, "running"),
    ]
    assert generator.run.seed == "4"


def test_a_paused_generator_stays_stopped_when_it_is_changed():
    generator = GeneratorFactory(autostart=True)
    generator.pause()
    generator.deliver = True
    generator.save()
    assert generator.status == "new"


def test_columns_keep_their_order_in_the_database():
    columns = {"zebra": "INT", "a": "INT", "mm": "INT"}
    GeneratorFactory(config={"topic": "/t", "columns": columns})
    assert list(Generator.objects.get().config["columns"]) == list(columns)


def test_a_wrong_config_is_refused_on_save_with_its_path():
    with pytest.raises(ValidationError) as refused:
        GeneratorFactory(
            config={"topic": "/t", "columns": {"n": "INT"}, "plan": [{"fields": {"n": {"range": [1, 1]}}}]}
        )
    assert refused.value.message_dict["config"][0].startswith("plan[0].fields.n.range: ")
    assert not Generator.objects.exists() and not Topic.objects.exists()


def test_a_generator_sets_its_topics_fields_and_may_change_those_that_it_set():
    generator = GeneratorFactory(key="g")
    assert topic_fields("/g") == ("none", "none")
    generator.config["plan"][0]["devices"] = 2
    generator.save()
    assert topic_fields("/g") == ("device", "time")


def test_a_fleet_keeps_the_fields_that_its_topic_has():
    Topic.objects.create(name="/robots", device_field="robot", time_field="stamp")
    generator = FleetFactory(topic="/robots")
    assert topic_fields("/robots") == ("robot", "stamp")
    assert list(generator.preview().rows[0][2]) == ["robot", "stamp", "value"]


def test_messages_that_their_topic_would_reject_are_refused():
    Topic.objects.create(name="/g", device_field="robot")
    with pytest.raises(ValidationError, match='names its devices in "robot"'):
        GeneratorFactory(key="g")


def test_a_fleet_cannot_take_a_real_devices_name_but_may_share_a_simulated_one(live):
    publish("/real", {"device": "sim-3"})
    FleetFactory(devices=2, autostart=True)
    live.settle()
    FleetFactory(devices=2)
    with pytest.raises(ValidationError, match='"sim-3" is a real device'):
        FleetFactory(devices=3)
    plan = {"fields": {"device": {"values": ["sim-3"]}}}
    with pytest.raises(ValidationError, match="real device"):
        GeneratorFactory(config={"topic": "/t", "columns": {"device": "TEXT"}, "plan": [plan]})


def test_a_cycle_is_refused(echo_kind):
    GeneratorFactory(kind="echo", config={"hears": "/a", "topic": "/b"})
    with pytest.raises(ValidationError, match="fire each other"):
        GeneratorFactory(kind="echo", config={"hears": "/b", "topic": "/a"})


def test_nothing_is_made_up_on_a_shared_topic_that_has_real_messages(live):
    config = {"topic": "/weather", "columns": {"wind": "INT"}, "plan": [{"rate": 1}]}
    running = GeneratorFactory(config=config, autostart=True)
    live.settle()
    publish("/weather", {"wind": 30})
    live.cacher.step()
    live.settle("1s")
    assert (running.status, live.heard("/weather", "wind")) == ("paused", [0, 30])
    with pytest.raises(ValidationError, match="really reports on /weather"):
        GeneratorFactory(config=config)
