import pytest

from data_collection.factories.factories import RequestedDataFactory, TriggerFactory
from data_collection.models import RequestedData, Trigger, TriggerVersion

SQUARE = {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]]}


def created(api, path, body, **options):
    response = api.post(f"/api/{path}/", body, **options)
    assert response.status_code == 201, response.json()
    return response.json()


@pytest.fixture
def volts(api):
    return created(api, "condition_variables", {"variable": "volts : /robot/status.volts"})["url"]


@pytest.mark.parametrize(
    ("path", "body", "change"),
    [
        ("condition_variables", {"name": "v", "variable": "v : /t.v"}, {"variable": "v : /t.w"}),
        ("requested_data", {"name": "r", "destination_url": "$EVENT$"}, {"payload": {"at": "$TIME$"}}),
        ("event_types", {"name": "Hot"}, {"level": "critical"}),
        ("pose_sources", {"name": "GPS"}, {"description": "On the mast."}),
        ("poses", {"lat": 1.5, "lon": 2.5, "timestamp": "2026-01-05T10:00:00Z"}, {"heading": 90}),
        ("topics", {"name": "/robot/status"}, {"max_delay": "1h"}),
        ("devices", {"name": "truck7", "attributes": {"max_temp": 4}}, {"retired": True}),
        ("zones", {"name": "yard", "geojson": SQUARE}, {"name": "lot"}),
    ],
)
def test_a_row_is_created_listed_changed_put_back_and_deleted(api, path, body, change):
    row = created(api, path, body)
    assert body.items() <= row.items()
    assert api.get(f"/api/{path}/").json()["results"] == [row]
    assert api.patch(row["url"], change).json() == row | change
    assert api.put(row["url"], row).json() == row
    assert api.delete(row["url"]).status_code == 204
    assert api.get(row["url"]).status_code == 404


def test_a_trigger_links_to_its_parts_and_keeps_who_changed_it(api, volts):
    trigger = created(
        api, "triggers", {"key": "low", "condition": "volts < 11", "condition_variables": [volts], "hold": 30}
    )
    assert (trigger["condition_variables"], trigger["hold"], trigger["version"]) == ([volts], "30", 1)
    assert api.get(trigger["event_type"]).json()["name"] == "low"

    amps = created(api, "condition_variables", {"variable": "amps : /robot/status.amps"})["url"]
    changed = api.put(
        trigger["url"], trigger | {"condition": "amps > 3", "condition_variables": [amps]}
    ).json()
    assert (changed["condition_variables"], changed["version"]) == ([amps], 2)
    versions = api.get("/api/trigger_versions/?trigger_key=low").json()["results"]
    assert [each["definition"]["condition"] for each in versions] == ["volts < 11", "amps > 3"]
    assert "admin test" in versions[1]["changed_by"]


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"condition": "vlots < 11"}, "condition", 'Did you mean "volts"?'),
        ({"hlod": "5s"}, "hlod", 'Did you mean "hold"?'),
        ({"condition_variables": []}, "condition_variables", "needs a variable"),
        ({"silence": "1m", "hold": "5s"}, "hold", "cannot have both"),
    ],
)
def test_a_wrong_trigger_is_a_400_that_names_the_field(api, volts, change, field, words):
    response = api.post(
        "/api/triggers/", {"key": "low", "condition": "volts < 11", "condition_variables": [volts]} | change
    )
    assert (response.status_code, Trigger.objects.count(), TriggerVersion.objects.count()) == (400, 0, 0)
    assert words in response.json()[field][0]


def test_a_form_post_that_leaves_a_switch_out_gets_its_default(api, volts):
    body = {"key": "low", "condition": "volts < 11", "condition_variables": [volts]}
    trigger = created(api, "triggers", body, format="multipart")
    assert (trigger["is_active"], trigger["creates_event"]) == (True, True)


def test_a_variable_in_use_is_not_deleted(api):
    variable = TriggerFactory(key="hot").condition_variables.get()
    response = api.delete(f"/api/condition_variables/{variable.pk}/")
    assert response.status_code == 400
    assert 'trigger "hot"' in response.json()["non_field_errors"][0]


def test_secret_headers_are_never_shown_and_do_not_follow_a_new_url(api):
    data = RequestedDataFactory(destination_url="https://example.org/a", secret_headers={"X-Key": "hush"})
    url = f"/api/requested_data/{data.pk}/"
    shown = api.get(url)
    assert (b"hush" in shown.content, shown.json()["secret_header_names"]) == (False, ["X-Key"])

    assert api.put(url, shown.json() | {"name": "renamed"}).status_code == 200
    assert RequestedData.objects.get().secret_headers == {"X-Key": "hush"}

    moved = {"destination_url": "https://example.org/b"}
    assert "Enter them again" in api.patch(url, moved).json()["secret_headers"][0]
    assert api.patch(url, moved | {"secret_headers": {"X-Key": "hush"}}).status_code == 200
