import json
from collections import Counter

import pytest
from django.core.management import call_command

from data_collection.factories import factories
from infrastructure.outbox.models import Delivery
from tests.workbench.editor.forms import form_of
from tests.workbench.editor.test_preview import CSV, on_file, preview  # noqa: F401
from workbench.editor import preview as previews
from workbench.rules.exporting import export_rules


def test_a_preview_counts_the_messages_that_would_have_gone_out(preview):  # noqa: F811
    assert "Unacknowledged" not in preview(**on_file(CSV))
    factories.DeviceFactory(name="r1", attributes={"site": "north"})
    factories.NotificationFactory(name="North", where="site:north", repeat="4s", group_for="0s")
    factories.NotificationFactory(name="South", where="site:south")
    factories.NotificationFactory(name="Manager", level="critical", on_end=False)
    assert "that is 4 messages to North " in preview(**on_file(CSV))
    assert "4 messages to North, 1 message to Manager" in preview(**on_file(CSV), level="critical")
    assert not Delivery.objects.exists()


# The power fails in the north. r1 is low only meanwhile, r2 is elsewhere, and r3 stays low.
READINGS = [
    (0, "gateway", {"mains": 1}),
    (10, "gateway", {"mains": 0}),
    *((20 + n, f"r{n}", {"volts": 10}) for n in (1, 2, 3)),
    (30, "r1", {"volts": 12}),
    (40, "gateway", {"mains": 1}),
    (50, "r2", {"volts": 10}),
]


@pytest.fixture
def power_down(past):
    for name, site in {"gateway": "north", "r1": "north", "r2": "south", "r3": "north"}.items():
        factories.DeviceFactory(name=name, attributes={"site": site})

    def on(topic):
        cause = past.trigger("mains == 0", key="down", variables={"mains": f"{topic}.mains"}, fire="once")
        settings = {"group_for": "0s", "on_end": False}
        factories.NotificationFactory(name="All", **settings)
        factories.NotificationFactory(name="Crew", unless_trigger=cause, unless_same="site", **settings)
        for when, device, fields in READINGS:
            past.send(when, topic if "mains" in fields else "/m", device, **fields)
        return cause

    return on


def test_another_triggers_open_event_holds_messages_back_as_in_a_backtest(
    power_down,
    preview,  # noqa: F811
    tmp_path,
    capsys,
):
    cause = power_down("/power")
    words = preview()
    assert "3 times, on 3 devices in 5 messages" in words
    assert "3 messages to All, 2 messages to Crew" in words

    factories.TriggerFactory(key="low", variables={"volts": "/m.volts"}, condition="volts < 11", fire="once")
    (rules := tmp_path / "rules.yaml").write_text(export_rules())
    call_command("backtest", rules, "--history", "--notifications", "--format", "jsonl")
    sent = map(json.loads, capsys.readouterr().out.splitlines())
    told = Counter(one["notification"] for one in sent if one["events"][0]["trigger"] == "low")
    assert told == {"All": 3, "Crew": 2}

    assert "1 message to All, 1 message to Crew" in preview(form_of(cause), key="renamed")
    cause.is_active = False
    cause.save()
    assert "3 messages to Crew" in preview(key="other")


def test_a_file_is_searched_for_the_other_triggers_events_too(power_down, preview):  # noqa: F811
    power_down("/m")
    rows = (
        f"2026-01-05 10:00:{when:02},{device},{fields.get('volts', '')},{fields.get('mains', '')}\n"
        for when, device, fields in READINGS
    )
    table = "".join(["time,device,volts,mains\n", *rows]).encode()
    assert "3 messages to All, 2 messages to Crew" in preview(**on_file(table))


def test_no_count_is_given_if_the_other_trigger_was_not_replayed_to_the_end(
    power_down,
    preview,  # noqa: F811
    past,
    monkeypatch,
):
    power_down("/power")
    for when in range(60, 70):
        past.send(when, "/power", "gateway", mains=when % 2)
    monkeypatch.setattr(previews, "MAX_FIRINGS", 4)
    words = preview()
    assert "Would have fired 3 times" in words and "Cut short" not in words
    assert "to Crew" not in words and "Notifications are not counted" in words
