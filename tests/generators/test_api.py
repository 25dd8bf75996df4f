import pytest

from generators.factories import FleetFactory
from generators.models import Generator

CONFIG = {"topic": "/t", "columns": {"n": "INT"}, "plan": [{"rate": 1}]}


def test_a_generator_is_made_started_paused_changed_and_deleted(api):
    made = api.post("/api/generators/", {"key": "g", "kind": "datagen", "config": CONFIG}).json()
    url = made["url"]
    assert (made["status"], made["version"], made["run"]) == ("new", 1, None)
    run = api.post(f"{url}start/").json()["run"]
    assert api.post(f"{url}pause/").json()["status"] == "paused"
    assert api.post(f"{url}start/").json()["run"] == run
    assert api.post(f"{url}start/", {"afresh": True}).json()["run"]["id"] != run["id"]
    changed = api.patch(url, {"deliver": True}).json()
    assert (changed["version"], changed["run"]["version"], changed["status"]) == (2, 2, "running")
    assert api.delete(url).status_code == 204
    assert api.get(changed["run"]["url"]).json()["note"] == "The generator was deleted."


@pytest.mark.parametrize("url", ["/api/generators/", "/api/generators/preview/"])
@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"config": CONFIG | {"plan": [{"fields": {"m": {}}}]}}, "config", "plan[0].fields.m: "),
        ({"config": [1]}, "config", "is an object"),
        ({"kind": "magic"}, "kind", "magic"),
    ],
)
def test_a_mistake_is_a_400_that_names_its_place(api, url, changes, field, words):
    answer = api.post(url, {"key": "g", "kind": "datagen", "config": CONFIG} | changes)
    assert answer.status_code == 400 and words in answer.json()[field][0]


def test_a_draft_is_previewed_without_being_saved(api):
    rows = api.post("/api/generators/preview/?limit=3", {"kind": "datagen", "config": CONFIG}).json()["rows"]
    assert [(row["topic"], row["payload"]) for row in rows] == [("/t", {"n": n}) for n in range(3)]
    assert not Generator.objects.exists()


def test_a_preview_gives_up_on_a_generator_that_sends_nothing(api, monkeypatch):
    monkeypatch.setattr("generators.preview.PATIENCE", 0.05)
    silent = FleetFactory(faults=[{"kind": "dropout", "length": "9000d"}])
    assert api.get(f"/api/generators/{silent.pk}/preview/").json()["rows"] == []


def test_a_token_that_reads_can_preview_but_not_start(api_with):
    reader, url = api_with("read"), f"/api/generators/{FleetFactory().pk}/"
    assert len(reader.get(f"{url}preview/").json()["rows"]) == 10
    assert reader.post(f"{url}start/").status_code == 403
