"""An event's page and an explanation use the attributes, zones and schedules of their time."""

import pytest
import yaml
from django.urls import reverse

from data_collection.factories import factories
from data_collection.models import Event
from infrastructure.times import to_datetime, to_iso
from telemetry.models import Device, Schedule, Zone
from tests.workbench.replay.past import at
from workbench.changes.models import PastSettings
from workbench.explain.answer import explain
from workbench.explain.charting import chart_of
from workbench.explain.findings import Reason
from workbench.pages.period import Period
from workbench.replay.budget import replay_budget

FAR_AWAY = {"type": "Polygon", "coordinates": [[[50, 50], [51, 50], [51, 51], [50, 50]]]}
CHANGES = {
    "attribute": lambda: Device.objects.update(attributes={"limit": 20}),
    "retired": lambda: Device.objects.update(retired=True),
    "deleted": lambda: Device.objects.all().delete(),
    "renamed": lambda: Device.objects.update(name="other"),
    "zone": lambda: Zone.objects.update(geojson=FAR_AWAY),
    "schedule": lambda: Schedule.objects.update(times=["Sun 01:00-02:00"]),
}


@pytest.fixture
def fired(past):
    factories.DeviceFactory(name="r1", attributes={"limit": 4})
    factories.ZoneFactory(name="yard", lat=1, lon=1)
    Schedule.objects.create(name="office", timezone="UTC", times=["Mon-Fri 08:00-17:00"])
    variables = {name: f"/m.{name}" for name in ("t", "lat", "lon")} | {"limit": "$DEVICE$.limit"}
    past.trigger('t > limit and inside(lat, lon, "yard") and during("office")', variables=variables)
    for when, t in {0: 1, 10: 9, 20: 2}.items():
        past.send(when, t=t, lat=1, lon=1)
    past.send(20, device="r2", t=0)
    return Event.objects.get()


def ask(seconds):
    with replay_budget() as budget:
        return explain("low", "r1", to_iso(at(seconds)), budget)


@pytest.mark.parametrize(
    "change",
    [pytest.param(one, marks=[] if one in ("attribute", "zone") else pytest.mark.long) for one in CHANGES],
)
def test_a_later_change_leaves_the_past_as_it_was(past, fired, admin_client, change):
    CHANGES[change]()
    past.rules_changed(30)
    past.send(40, t=9, lat=1, lon=1)
    answer = ask(10)
    assert (answer.findings[0].reason, {part.result for part in answer.parts}) == (Reason.FIRED, {True})
    assert [step.time for step in answer.trace.steps if step.is_true] == [at(10)]
    assert ask(40).findings[0].reason != Reason.FIRED
    url = reverse("explain-event-replay", args=[fired.pk])
    for page in (admin_client.get(reverse("explain-event", args=[fired.pk])), admin_client.get(url)):
        assert False not in {part.result for part in page.context["parts"]}
    assert {part.result for part in page.context["parts"]} == {True}
    rules = yaml.safe_load(admin_client.get(url, {"test": 1}).content)[0]["rules"]
    assert rules["devices"]["r1"] == {"attributes": {"limit": 4}}
    assert rules["zones"]["yard"] != FAR_AWAY
    assert rules["schedules"]["office"]["times"] == ["Mon-Fri 08:00-17:00"]


def test_a_chart_draws_the_limit_of_each_time(past, fired):
    def panel():
        return chart_of(ask(10).trace, Event.objects.all(), Period(at(0), at(20)), at(10), "").panels[0]

    CHANGES["attribute"]()
    past.rules_changed(7200)
    assert [limit.value for limit in panel().thresholds] == [4]
    PastSettings.objects.filter(until=to_datetime(at(7200))).update(until=to_datetime(at(15)))
    limits = [value for stretch in panel().signals[1].stretches() for _, value in stretch]
    assert (limits[0], limits[-1], panel().thresholds) == (4, 20, [])


def test_an_attribute_that_was_set_later_is_said_to_be_missing(past):
    past.trigger("t > limit", variables={"t": "/m.t", "limit": "$DEVICE$.limit"})
    past.send(0, t=9)
    factories.DeviceFactory(name="r1", attributes={"limit": 4})
    past.rules_changed(7200)
    assert "the device has no attribute `limit`" in ask(0).findings[0].text
