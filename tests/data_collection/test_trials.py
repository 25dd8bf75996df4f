"""Which trial an event or a pose belongs to."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from django.core.exceptions import ValidationError

from data_collection.factories import factories
from data_collection.models import Event, Pose, Trial
from tests.support.effort import EFFORT

pytestmark = pytest.mark.django_db


def at(minute):
    return None if minute is None else datetime(2026, 1, 5, 10, tzinfo=UTC) + timedelta(minutes=minute)


def trial(start, end, **fields):
    return factories.TrialFactory(start_datetime=at(start), end_datetime=at(end), **fields)


def ids(api, path):
    answer = api.get(path)
    assert answer.status_code == 200, answer.data
    return sorted(row["id"] for row in answer.data["results"])


@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_the_filter_and_the_field_agree_with_the_rule(api, seed):
    pick = random.Random(seed)
    starts = [pick.randrange(10) for _ in range(5)]
    trials = [trial(start, pick.choice([None, *range(start, 14)])) for start in starts]
    trials.append(trial(0, 20, log="a.ulg"))
    kind, expected = factories.EventTypeFactory(), {}
    for minute in pick.choices(range(-1, 15), k=20):
        named = pick.choice([None, None, None, *pick.sample(trials, 1)])
        covering = [
            one for one in trials[:5] if one.start_datetime <= at(minute) < (one.end_datetime or at(99))
        ]
        owner = named or max(covering, key=lambda one: (one.start_datetime, one.pk), default=None)
        event = factories.EventFactory(event_type=kind, fired_datetime=at(minute), trial=named)
        pose = Pose.objects.create(lat=1, lon=1, timestamp=at(minute), trial=named)
        expected |= {("events", event.pk): owner, ("poses", pose.pk): owner}
    for rows in ("events", "poses"):
        for one in trials:
            own = [key for (name, key), owner in expected.items() if (name, owner) == (rows, one)]
            assert ids(api, f"/api/{rows}/?trial={one.pk}") == own
        for row in api.get(f"/api/{rows}/").data["results"]:
            owner = expected[rows, row["id"]]
            assert row["trial"] == (owner and f"http://testserver/api/trials/{owner.pk}/")


def test_moles_pose_is_taken_with_its_trial(api):
    old, _ = trial(0, 5), trial(5, None)
    for name in (f"http://localhost:8000/api/trials/{old.pk}/", old.pk, str(old.pk)):
        answer = api.post("/api/poses/", {"lat": 1, "lon": 2, "trial": name})
        assert (answer.status_code, answer.data["trial"]) == (201, f"http://testserver/api/trials/{old.pk}/")
    for name in (999, "/api/trials/999/", "/api/topics/1/", {"id": 1}, True):
        assert "trial" in api.post("/api/poses/", {"lat": 1, "lon": 2, "trial": name}).data
    assert Pose.objects.count() == 3


def test_a_triggers_pose_may_name_a_trial():
    from data_collection.storing.poses import PoseReader

    named = trial(0, 5)
    payload = {"lat": 1, "lon": 2, "trial": f"http://localhost:8000/api/trials/{named.pk}/"}
    assert PoseReader().read(payload, simulated=False).trial == named


def test_an_event_that_is_sent_back_as_it_came_still_goes_by_its_time(api):
    trial(0, None)
    url = f"/api/events/{factories.EventFactory(fired_datetime=at(3)).pk}/"
    assert api.put(url, api.get(url).data | {"note": "seen"}).status_code == 200
    assert Event.objects.values_list("trial", "note").get() == (None, "seen")


def test_deleting_a_trial_keeps_its_events(api):
    outer, inner = trial(0, 10), trial(2, 4)
    event = factories.EventFactory(fired_datetime=at(3), trial=inner)
    assert api.delete(f"/api/trials/{inner.pk}/").status_code == 204
    assert ids(api, f"/api/events/?trial={outer.pk}") == [event.pk]
    assert api.get(f"/api/events/?trial={inner.pk}").status_code == 400


def test_the_admins_lists_take_a_trial(admin_client):
    first, _ = trial(0, 5), trial(5, 9)
    for minute in (1, 6):
        factories.EventFactory(fired_datetime=at(minute), device=f"rover{minute}")
        factories.PoseFactory(timestamp=at(minute), entity=f"rover{minute}")
    for rows in ("event", "pose"):
        page = admin_client.get(f"/admin/data_collection/{rows}/?trial={first.pk}").text
        assert "rover1" in page and "rover6" not in page
        assert "rover" not in admin_client.get(f"/admin/data_collection/{rows}/?trial=x").text


def test_trials_are_numbered_in_each_campaign():
    one, other = factories.CampaignFactory.create_batch(2)
    factories.TrialFactory(campaign=one, id_major=3, id_minor=1, id_micro=2)
    assert [Trial.objects.create(campaign=each).number for each in (one, other, one)] == [
        "4.0.0",
        "1.0.0",
        "5.0.0",
    ]
    with pytest.raises(ValidationError, match="already exists"):
        factories.TrialFactory(campaign=one, id_major=4)


def test_a_scenarios_time_limit_ends_a_trial():
    scenario = factories.ScenarioFactory(time_limit=timedelta(minutes=20))
    assert trial(0, None, scenario=scenario).end_datetime == at(20)
    assert trial(0, 5, scenario=scenario).end_datetime == at(5)


@pytest.mark.parametrize("fields", [{"end_datetime": at(-1)}, {"labels": [1]}, {"labels": {"a": {}}}])
def test_a_faulty_trial_is_refused(fields):
    with pytest.raises(ValidationError, match=next(iter(fields))):
        factories.TrialFactory(start_datetime=at(0), **fields)


@pytest.mark.parametrize(
    "point",
    [
        "POINT (10.7 59.9)",
        "SRID=4326;point(10.7 59.9)",
        {"type": "Point", "coordinates": [10.7, 59.9]},
        '{"type": "Point", "coordinates": [10.7, 59.9]}',
    ],
)
def test_moles_point_and_velocity_are_taken(api, point):
    pose = api.post(
        "/api/poses/", {"point": point, "lat": None, "velocity": [1, 2.5], "timestamp": None}
    ).data
    assert (pose["lat"], pose["lon"], pose["velocity"]) == (59.9, 10.7, [1, 2.5]) and pose["timestamp"]
    assert api.put(pose["url"], pose | {"lat": 60}).data["point"]["coordinates"] == [10.7, 60]


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"point": "POINT (59.9 100)"}, "point"),
        ({"point": "SRID=3857;POINT (1 2)"}, "point"),
        ({"point": "POINT (nan 2)"}, "point"),
        ({"point": {"type": "Point", "coordinates": [True, 10**400]}}, "point"),
        ({"point": None, "lat": 1}, "lon"),
        ({"lat": 1, "lon": 2, "velocity": ["fast"]}, "velocity"),
    ],
)
def test_a_wrong_pose_is_refused_by_its_field(api, given, field):
    answer = api.post("/api/poses/", given)
    assert (answer.status_code, list(answer.data)) == (400, [field])


def test_a_list_of_poses_is_stored_whole_or_not_at_all(api):
    poses = [{"lat": 1, "lon": 2}, {"point": "POINT Z (3 4 5)"}]
    for refused in ([*poses, {"lat": 1}], [*poses, poses[0] | {"heading": "NaN"}], poses * 501):
        assert api.post("/api/poses/", refused).status_code == 400
    assert [(one["lat"], one["elevation"]) for one in api.post("/api/poses/", poses).data] == [
        (1, None),
        (4, 5),
    ]
    assert Pose.objects.count() == 2
