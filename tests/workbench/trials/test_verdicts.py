"""Logs as trials, judged by the stored rules or a campaign's own."""

import json
from pathlib import Path

import pytest

from data_collection.factories import factories
from data_collection.models import Event, Trial, Trigger
from infrastructure.lease import LeaseLostError
from infrastructure.outbox.models import Delivery
from tests.workbench.trials.conftest import RULES, apply, verdicts, work
from workbench.rules.reader import read_rules_file
from workbench.trials.evaluating import Claim
from workbench.trials.models import CampaignRules, Evaluation
from workbench.trials.planning import plan
from workbench.verify.running import plan_runs, verify_run

COOKBOOK = Path(__file__).parents[3] / "examples/requirements"
POST = """\
    requested_data:
      - destination_url: https://hooks.example.com/s3cr3t
        payload: {volts: /battery_status.voltage_v}
        secret_headers: {Authorization: Bearer s3cr3t}
"""


@pytest.fixture
def gusty(upload):
    return upload("gusty.ulg").data["trial"]["url"]


@pytest.mark.parametrize(
    ("rules", "log"),
    [
        ("px4_flight", "hop.ulg"),
        pytest.param("mavlink_telemetry", "sub.tlog", marks=pytest.mark.long),
        pytest.param("ros_gnss", "gnss.db3", marks=pytest.mark.long),
    ],
)
def test_a_trial_has_the_verdicts_and_events_of_verify(api, upload, shared, rules, log):
    rules, path = COOKBOOK / f"{rules}.yaml", shared / "data/logs" / log
    run = verify_run(*plan_runs([(read_rules_file(rules), [str(path)])]))
    apply(rules.read_text())
    trial = upload(log, path.read_bytes()).data["trial"]["url"]
    work()
    found = api.get(f"{trial}verdicts/").data
    places = {"log": log, "rules": "the stored rules"}
    assert found["verdicts"] == [run.verdict_json(verdict) | places for verdict in run.verdicts]
    assert found["events"] == json.loads(json.dumps([event.as_json() for event in run.records.events()]))
    assert api.get(f"{trial}event_count/").data["total_events"] == len(found["events"])


def test_a_log_is_dated_by_itself_and_kept_apart(api, gusty):
    apply(RULES.replace("14.8", "99") + POST)
    factories.NotificationFactory()
    assert api.get(gusty).data["state"] == "waiting"
    work()
    trial = Trial.objects.get()
    assert 50 < (trial.end_datetime - trial.start_datetime).seconds < 70
    assert api.get(f"{gusty}event_count/").data == {"total_events": 2, "by_type": {"sagging": 1, "tilted": 1}}
    assert not Event.objects.exists() and not Delivery.objects.exists()


def test_it_is_judged_again_only_when_its_rules_change(api, gusty):
    assert work() == 1 and api.get(gusty).data["verdict"] is None
    apply(RULES)
    assert work() == 1 and verdicts(api, gusty) == ["fail", "pass"]
    factories.TriggerFactory()
    factories.TopicFactory()
    factories.DeviceFactory(expected_on=["/battery_status"])
    api.patch(gusty, {"note": "windy"})
    assert work() == 0
    apply(RULES.replace("> 30", "> 50"))
    assert api.get(gusty).data["state"] == "waiting"
    assert work() == 1 and verdicts(api, gusty) == ["pass", "pass"]
    upright = api.get("/api/requirements/").data["results"][0]["url"]
    assert api.patch(upright, {"at_least": 1, "at_most": None}).status_code == 200
    assert work() == 1 and verdicts(api, gusty) == ["fail", "pass"]
    Trigger.objects.get(key="tilted").delete()
    assert work() == 1 and verdicts(api, gusty) == ["pass"]


def test_a_requirement_whose_trigger_cannot_serve_is_no_pass(api, gusty):
    apply(RULES)
    Trigger.objects.filter(key="tilted").update(is_active=False)
    Trigger.objects.filter(key="sagging").update(fire="every")
    work()
    found = api.get(f"{gusty}verdicts/").data
    assert found["verdict"] == "no_data"
    assert ["not active" in one["reason"] for one in found["verdicts"]] == [True, False]


def test_a_campaign_may_have_rules_of_its_own(api, campaign, gusty):
    apply(RULES)
    url, looser = f"/api/campaigns/{campaign.pk}/", RULES.replace("> 30", "> 50")
    assert api.patch(url, {"rules": looser}).data["rules"] == looser
    assert work() == 1 and verdicts(api, gusty) == ["pass", "pass"]
    assert "> 30" in Trigger.objects.get(key="tilted").condition
    refusal = api.patch(url, {"name": "Autumn", "rules": looser.replace("trigger: tilted", "trigger: tiltd")})
    assert ":3: " in refusal.data["rules"][0] and api.get(url).data["name"] == "Spring"
    assert api.patch(url, {"rules": RULES}).data["rules"] is None  # they are the stored ones
    assert work() == 1 and verdicts(api, gusty) == ["fail", "pass"]


def test_a_campaigns_rules_keep_no_secret(api, campaign, gusty):
    others = (
        "notifications: [{name: n, service_url: 'json://s3cr3t@example.com'}]\ndevices: {'1.10': {v: 1.50}}\n"
    )
    assert api.patch(f"/api/campaigns/{campaign.pk}/", {"rules": RULES + POST + others}).status_code == 200
    text = CampaignRules.objects.get().text
    assert "s3cr3t" not in text and "'1.10': {v: 1.50}" in text
    assert work() == 1 and verdicts(api, gusty) == ["fail", "pass"]


def test_a_section_that_is_merged_in_is_left_out_too(api, campaign):
    merged = (
        "<<: [{notifications: [{name: n, service_url: 'json://s3cr3t@example.com'}], devices: {d: {}}}]\n"
    )
    kept = api.patch(f"/api/campaigns/{campaign.pk}/", {"rules": RULES + merged}).data["rules"]
    assert "s3cr3t" not in kept and "devices" in kept


def test_a_logs_events_are_listed_by_its_trial_and_follow_the_rules(api, gusty):
    apply(RULES.replace("fire: once", "fire: every", 1))
    work()
    listed = f"/api/events/?trial={api.get(gusty).data['id']}"
    by_hand = factories.EventFactory(trial=Trial.objects.get())
    page, events = {"next": f"{listed}&page_size=3&ordering=id"}, []
    while page["next"]:
        events += (page := api.get(page["next"]).data)["results"]
    assert len(events) == api.get(f"{gusty}event_count/").data["total_events"] > 4
    assert events[0]["id"] == by_hand.pk and events[0].keys() == events[1].keys()
    first = api.get(f"{gusty}verdicts/").data["events"][0]
    assert (events[1]["values"], events[1]["device"]) == (first["values"], "gusty")
    assert events[1]["trial"] == gusty
    assert (
        api.get(f"{listed}&trigger=sagging").data["results"]
        == api.get("/api/events/?trigger=tilted").data["results"]
        == []
    )
    for unfit in (f"{listed}&acknowledged=true", listed.replace("?", "csv/?")):
        assert api.get(unfit).status_code == 400
    apply(RULES.replace("> 30", "> 300"))
    work()
    assert len(api.get(listed).data["results"]) == 1


def test_rules_that_no_longer_load_are_the_trials_error(api, campaign, gusty):
    CampaignRules.objects.create(campaign=campaign, text=RULES.replace("fire:", "fired:"))
    assert work() == 1 and '"fired"' in api.get(f"{gusty}verdicts/").data["error"]


def test_a_table_is_read_with_its_options(api, upload):
    apply(RULES)
    table = b"when;voltage_v\n05/01/2026 10:00:00;14,1\n05/01/2026 10:00:09;15,0\n"
    trial = upload("bench.csv", table).data["trial"]["url"]
    work()
    assert "Say which topic" in api.get(f"{trial}verdicts/").data["error"]
    upload("bench.csv", table, options={"topic": "/battery_status", "time_format": "day-first"})
    assert work() == 1 and verdicts(api, trial) == ["no_data", "fail"]


def test_a_damaged_log_fails_with_its_own_name(api, upload):
    apply(RULES)
    trial = upload("cut.mcap", b"\x89MCAP0\r\n\x01").data["trial"]["url"]
    work()
    assert verdicts(api, trial) == ["fail", "fail"]
    assert api.get(f"{trial}verdicts/").data["error"].startswith("cut.mcap: ")


def test_one_evaluator_has_a_trial_until_the_rules_change(api, gusty):
    apply(RULES)
    plan()
    claim = Claim.next()
    claim.keep()
    assert Claim.next() is None and api.get(gusty).data["state"] == "evaluating"
    apply(RULES.replace("> 30", "> 50"))
    plan()
    with pytest.raises(LeaseLostError):
        claim.keep()
    claim.evaluate()
    assert api.get(gusty).data["verdict"] is None
    assert work() == 1 and verdicts(api, gusty) == ["pass", "pass"]


def test_a_log_that_kills_its_evaluator_is_given_up(api, gusty):
    apply(RULES)
    plan()
    Claim.next().give_back()  # as when the worker is stopped, which does not count
    for _ in range(3):
        assert Claim.next()
        Evaluation.objects.update(claimed_until=0)
    work()
    assert "ended 3 times" in api.get(f"{gusty}verdicts/").data["error"]
    api.post(f"{gusty}evaluate/")
    assert work() == 1 and verdicts(api, gusty) == ["fail", "pass"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "asks for nothing"),
        ({"max_time": "soon"}, "not a duration"),
        ({"max_time": "5s"}, "have no length"),
        ({"at_least": 2, "at_most": 1}, "can never pass"),
    ],
)
def test_the_api_and_the_admin_refuse_a_faulty_requirement(api, admin_client, given, cause):
    trigger = factories.TriggerFactory()
    answer = api.post("/api/requirements/", {"name": "r", "trigger": f"/api/triggers/{trigger.pk}/"} | given)
    assert answer.status_code == 400 and cause in answer.content.decode()
    page = admin_client.post("/admin/verify/requirement/add/", {"name": "r", "trigger": trigger.pk} | given)
    assert cause in page.text


def test_a_requirements_times_are_durations(api, admin_client):
    given = {"name": "r", "trigger": f"/api/triggers/{factories.TriggerFactory(fire='once').pk}/"}
    made = api.post("/api/requirements/", given | {"min_time": 2, "max_time": "90s"}).data
    assert (made["min_time"], made["max_time"]) == ("2s", "1m30s")
    assert 'value="1m30s"' in admin_client.get(f"/admin/verify/requirement/{made['id']}/change/").text
