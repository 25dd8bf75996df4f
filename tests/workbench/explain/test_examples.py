"""The shipped examples use zones, windows, waits and fleets, so each is lived through and asked about."""

from dataclasses import replace
from pathlib import Path

import pytest
from django.core.management import call_command

from data_collection.models import Event, Trigger
from infrastructure.times import SECOND, from_datetime, to_iso
from tests.workbench.replay.past import T0
from workbench.explain.circumstances import devices_of
from workbench.rule_tests.comparing import run_test
from workbench.rule_tests.reading import read_tests, read_tests_file
from workbench.rules.yaml_reader import parse_yaml

EXAMPLES = sorted((Path(__file__).parents[3] / "examples").glob("*/test.yaml"))


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.parent.name, marks=[pytest.mark.long] if n % 3 else [])
        for n, path in enumerate(EXAMPLES)
    ],
)
def test_every_event_is_explained_and_found_again_by_its_saved_test(past, admin_client, path):
    call_command("apply", path.with_name("rules.yaml"))
    past.rules_changed(-3600)
    example = next(test for test in read_tests_file(path) if test.expect)
    first = example.messages[0].received
    for batch in example.messages:
        past.feed(replace(batch, received=T0 + batch.received - first))
    past.wait_until((example.messages[-1].received - first) / SECOND + 3600)
    assert Event.objects.exists()

    for event in Event.objects.all():
        fired = from_datetime(event.fired_datetime)
        question = {"trigger": event.trigger_key, "device": event.device, "at": to_iso(fired)}
        answer = admin_client.get("/api/explain/", question).json()
        assert (answer["reason"], answer["event"]) == ("fired", event.pk)
        page = admin_client.get(f"/admin/events/{event.pk}/replay/").text
        assert "tg-chart" in page and "In the replay only" not in page
        saved = admin_client.get(f"/admin/events/{event.pk}/replay/?test=1").text
        (test,) = read_tests(parse_yaml(saved, "saved.yaml"))
        assert run_test(test).passed and fired in [one.record["fired"] for one in test.expect]

    for trigger in Trigger.objects.all():
        for device in devices_of(trigger.to_rule()) or [""]:
            question = {"trigger": trigger.key, "device": device, "at": to_iso(T0 + SECOND)}
            assert "explain-answer" in admin_client.get("/admin/explain/", question).text
