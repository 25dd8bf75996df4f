import random

import pytest

from data_collection.factories import factories
from data_collection.models import Event
from infrastructure.errors import InputError
from telemetry.models import Device
from telemetry.models.devices import filter_where
from telemetry.where import Where

PUMP = {
    "Site": "North ",
    "floor": 7.0,
    "tags": ["wet", "old"],
    "spare": True,
    "mac": "aa:bb",
    "box": {"a": 1},
}


@pytest.mark.parametrize(
    "given, matches",
    [
        ("", True),
        ("site:north", True),
        (" SITE : NORTH , floor:7", True),
        ("site:south,north", True),
        ("site:south,site:north", True),
        ("tags:old,spare:true,mac:aa:bb", True),
        ({"floor": 7, "spare": True, "site": ["east", "north"]}, True),
        ("site:nor", False),
        ("site:north,floor:8", False),
        ("kind:pump", False),
        ("box:1", False),
    ],
)
def test_a_device_needs_every_attribute_with_one_of_its_values(given, matches):
    assert Where.parse(given).matches(PUMP) is matches


@pytest.mark.parametrize(
    "given",
    ["north", "site=north", "site:", ":north", 'site:"a', ["site"], 7, {"site": None}, {"a": {"b": 1}}],
)
def test_what_chooses_nothing_is_refused_with_an_example(given):
    with pytest.raises(InputError, match="site:north"):
        Where.parse(given)


def test_any_choice_reads_back_from_its_text_and_its_mapping():
    draw = random.Random(1)

    def word():
        return "".join(draw.choices('ab ,:"\\é', k=draw.randint(1, 5))).strip() or "x"

    for _ in range(500):
        where = Where.parse({word(): [word() for _ in range(draw.randint(1, 3))] for _ in range(2)})
        assert Where.parse(str(where)) == where == Where.parse(where.as_mapping())


@pytest.fixture
def sites(db):
    for name, site in (("p1", "north"), ("p'\"2", "North"), ("p3", "south")):
        Device.objects.create(name=name, attributes={"site": site})
        factories.EventFactory(device=name)
    factories.EventFactory(device="unlisted")


def test_a_query_keeps_the_rows_of_matching_devices(sites):
    def devices(where):
        return {event.device for event in filter_where(Event.objects.all(), Where.parse(where))}

    assert (devices("site:north"), devices("site:west"), len(devices(""))) == ({"p1", "p'\"2"}, set(), 4)


def test_the_api_lists_events_and_devices_by_attribute(sites, api):
    assert [row["name"] for row in api.get("/api/devices/?where=site:south").json()["results"]] == ["p3"]
    assert [row["device"] for row in api.get("/api/events/?where=site:south").json()["results"]] == ["p3"]
    refused = api.get("/api/events/?where=south")
    assert (refused.status_code, "site:north" in refused.json()["where"][0]) == (400, True)
