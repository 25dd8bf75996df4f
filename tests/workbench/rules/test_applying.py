import re
from pathlib import Path

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from data_collection.factories import factories
from data_collection.models import ConditionVariable, Event, EventType, RequestedData, Trigger
from data_collection.notifications.models import Mute, Notification
from infrastructure.errors import InputError
from infrastructure.models.counters import RULES_REVISION
from telemetry.models import Counter, Device, Topic, Zone
from tests.support.system import System
from tests.workbench.rules.test_reader import EVERYTHING, HOT, read
from workbench.changes.models import RuleChange
from workbench.rules.applying import apply_rules
from workbench.rules.exporting import export_rules

pytestmark = pytest.mark.django_db

HOOK = HOT + (
    "    requested_data:\n"
    "      - destination_url: https://example.org/hook\n"
    "        secret_headers: {X-Key: hunter2}\n"
)


def apply(source, **options):
    return [str(change) for change in apply_rules(read(source), **options).changes]


def test_the_database_then_holds_the_rules_that_a_backtest_uses():
    assert '+ trigger "low_battery"' in apply(EVERYTHING)
    rules = read(EVERYTHING).rules
    stored = {trigger.key: trigger.to_rule() for trigger in Trigger.objects.filter(is_active=True)}
    assert {key: (rule.logic, rule.requested_data, rule.event_type) for key, rule in stored.items()} == {
        rule.key: (rule.logic, rule.requested_data, rule.event_type) for rule in rules.triggers
    }
    assert tuple(topic.to_settings() for topic in Topic.objects.all()) == rules.topics
    assert tuple(device.to_settings() for device in Device.objects.all()) == rules.devices
    assert dict(EventType.objects.values_list("name", "level")) == rules.event_types
    assert EventType.objects.get(name="Low battery").level == "warning"
    assert Notification.objects.get().to_rule().event_types == {"Low battery", "away"}
    assert str(Mute.objects.get()) == "away on 007"


def test_a_second_run_writes_nothing():
    apply(EVERYTHING)
    revision = Counter.read(RULES_REVISION)
    with CaptureQueriesContext(connection) as queries:
        assert apply(EVERYTHING, prune=True) == []
    writes = [each["sql"] for each in queries if each["sql"].startswith(("INSERT", "UPDATE", "DELETE"))]
    assert [sql for sql in writes if "counter" not in sql] == []
    assert Counter.read(RULES_REVISION) == revision


def test_a_change_is_shown_and_raises_only_its_own_version():
    apply(EVERYTHING)
    changed = EVERYTHING.replace("hold: 30", "hold: 1m").replace("    max_age: 1m\n", "")
    assert apply(changed) == [
        '~ trigger "low_battery"\n    hold: "30" -> "1m"\n    max_age: "1m" -> (default)'
    ]
    assert dict(Trigger.objects.values_list("key", "version")) == {
        "low_battery": 2,
        "away": 1,
        "quiet": 1,
        "track": 1,
    }


def test_true_and_one_are_different_attributes():
    apply("devices: {t7: {chilled: 1}}")
    assert apply("devices: {t7: {chilled: true}}") == ['~ device "t7"\n    chilled: 1 -> true']


def test_a_variable_and_its_condition_are_renamed_together():
    apply(HOT)
    apply(HOT.replace("temp:", "heat:").replace("temp >", "heat >"))
    assert [row.variable for row in ConditionVariable.objects.all()] == ["heat : /oven.temp"]
    assert Trigger.objects.get().version == 2


def test_a_dry_run_shows_the_same_and_saves_nothing():
    shown = apply(EVERYTHING, dry_run=True)
    assert (export_rules(), Counter.read(RULES_REVISION)) == ("{}\n", 0)
    assert apply(EVERYTHING) == shown


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (f"    name: {'x' * 201}", 'rules.yaml:6: trigger "hot": name: Ensure this value has at most 200'),
        ("    clear: inside(temp, temp, 'yard')", 'rules.yaml:6: trigger "hot" uses the zone "yard"'),
        (
            "mutes:\n- until: 2030-01-01\n  trigger: hto",
            'rules.yaml:8: mute "hto": there is no trigger "hto". Did',
        ),
        ("notifications:\n- name: a\n  service_url: syslog://", 'rules.yaml:8: notification "a": syslog://'),
        (
            "notifications:\n- {name: a, service_url: 'json://localhost', event_types: hott}",
            'Did you mean "hot"?',
        ),
    ],
)
def test_what_a_model_refuses_has_its_line_and_undoes_the_rest(ending, expected):
    with pytest.raises(InputError, match=re.escape(expected)):
        apply("devices: {t7: {}}\n" + HOT + ending)
    assert export_rules() == "{}\n"


def test_a_trigger_may_use_a_stored_zone_which_pruning_then_cannot_take():
    factories.ZoneFactory(name="yard")
    rules = HOT + "    clear: inside(temp, temp, 'yard')"
    assert '+ trigger "hot"' in apply(rules)
    with pytest.raises(InputError, match='The zone "yard" is used by trigger "hot"'):
        apply(rules, prune=True)


@pytest.mark.parametrize("source", ["topics: {/m: {timezone: UTC}}", "{}"])
def test_learned_fields_and_retention_outlast_a_file_that_leaves_them_unset(source):
    factories.TopicFactory(name="/m", device_field="robot", time_field="ts", retention="", max_delay="1h")
    apply(source, prune=True)
    topic = Topic.objects.get()
    assert (topic.device_field, topic.time_field, topic.retention, topic.max_delay) == ("robot", "ts", "", "")


def test_pruning_removes_rules_but_no_event_and_no_operators_mute():
    apply(EVERYTHING)
    event = factories.EventFactory(trigger=Trigger.objects.get(key="low_battery"))
    Mute.objects.create(device="r7", until="2030-01-01T00:00Z")
    apply(HOT)
    assert Trigger.objects.count() == 5

    assert '- trigger "low_battery"' in apply(HOT, prune=True)
    assert [trigger.key for trigger in Trigger.objects.all()] == ["hot"]
    assert [model.objects.count() for model in (Zone, Device, RequestedData, Notification)] == [0, 0, 0, 0]
    assert (Event.objects.get().pk, Event.objects.get().trigger_key) == (event.pk, "low_battery")
    assert [row.name for row in EventType.objects.order_by("id")] == ["Low battery", "hot"]
    assert apply(HOT + "mutes: []", prune=True) == ['- mute "every trigger on r7"']


def test_a_shared_row_is_not_changed_under_another_trigger():
    shared = factories.RequestedDataFactory(name="Where", payload={"a": "[old]"})
    for key in ("hot", "other"):
        factories.TriggerFactory(key=key, requested_dataset=[shared])
    apply(HOT + "    requested_data: [{name: Where, destination_url: $EVENT$, payload: {a: '[new]'}}]")
    payloads = dict(Trigger.objects.values_list("key", "requested_dataset__payload"))
    assert payloads == {"hot": {"a": "[new]"}, "other": {"a": "[old]"}}


def test_requested_data_keeps_the_order_of_the_file():
    def rules(names):
        entries = ", ".join(f"{{name: {name}, destination_url: $EVENT$}}" for name in names)
        return HOT + f"    requested_data: [{entries}]"

    apply(rules("abc"))
    apply(rules("cab"))
    assert [part.name for part in Trigger.objects.get().to_rule().requested_data] == ["c", "a", "b"]
    assert (apply(rules("cab")), RequestedData.objects.count()) == ([], 3)


def test_an_export_makes_the_same_rules_again_with_what_the_admin_made():
    apply(EVERYTHING)
    variable = factories.ConditionVariableFactory(
        name="State", description="on", variable="s:_node_status.state"
    )
    data = factories.RequestedDataFactory(description="1e3", payload={"007": ["[no]", 1.0, None], "<<": {}})
    for key in ("007", "null"):
        factories.TriggerFactory(
            key=key,
            description="a: b\r\n  c ",
            condition='s == "on" # é',
            condition_variables=[variable],
            requested_dataset=[data],
            event_type=key,
            creates_event=key == "007",
        )
    factories.DeviceFactory(name="1.10", attributes={"expected_on": "Monday", "note": "", "limit": None})
    definitions = [trigger.definition() for trigger in Trigger.objects.all()]
    exported = export_rules()
    assert apply(exported, prune=True) == []

    apply("mutes: []", prune=True)
    Topic.objects.all().delete()
    assert export_rules() == "{}\n"
    apply(exported)
    assert export_rules() == exported
    assert [trigger.definition() for trigger in Trigger.objects.all()] == definitions
    assert Device.objects.get(name="1.10").attributes == {"expected_on": "Monday", "note": "", "limit": None}
    assert ConditionVariable.objects.get(name="State").triggers.count() == 2


def test_no_export_or_diff_shows_a_secret_and_applying_an_export_keeps_it():
    rules = (
        HOOK
        + "notifications: [{name: a, service_url: 'json://me:hunter2@localhost/${TIDEGATE_SECRET_PATH}'}]"
    )
    shown = apply(rules)
    row = RequestedData.objects.get()
    shown += apply(rules.replace("hunter2", "hunter3"))
    exported = export_rules()
    assert "hunter" not in "".join(shown) + exported
    assert "service_url: <hidden> -> <hidden>" in shown[-1]

    assert apply(exported) == []
    row.refresh_from_db()  # the same row, so deliveries that are waiting get the new key
    assert row.secret_headers == {"X-Key": "hunter3"}
    assert "hunter3" in Notification.objects.get().service_url


def test_a_hidden_secret_does_not_follow_to_another_destination():
    apply(HOOK)
    with pytest.raises(
        InputError, match="X-Key is <hidden>, but no secret is stored for it at this destination"
    ):
        apply(export_rules().replace("example.org", "example.net"))
    with pytest.raises(InputError, match="none is stored under this name"):
        apply("notifications: [{name: a, service_url: <hidden>}]")


@pytest.mark.parametrize("page", ["rules-files.md", "notifications.md"])
def test_the_examples_in_the_manual_apply(page):
    examples = re.findall(r"```yaml\n(.*?)```", (Path(__file__).parents[3] / "docs" / page).read_text(), re.S)
    assert examples
    for example in examples:
        assert apply(example)


@pytest.mark.long
def test_the_commands_print_data_on_stdout_and_a_mistake_as_one_line(tmp_path):
    with System(tmp_path) as system:
        (tmp_path / "rules.yaml").write_text(HOT)
        done = system.run("apply", "rules.yaml")
        assert done.stdout == '+ event type "hot"\n+ trigger "hot"\n'
        assert done.stderr == "2 added, 0 changed, 0 removed.\n"
        assert "condition: temp > 90" in system.run("export").stdout

        (tmp_path / "rules.yaml").write_text(HOT + "    hodl: 3s")
        failed = system.run("apply", "rules.yaml", check=False)
        assert (failed.returncode, failed.stdout) == (2, "")
        assert failed.stderr == 'rules.yaml:5: "hodl" is not a setting of a trigger. Did you mean "hold"?\n'


def test_many_triggers_are_added_and_changed_in_a_few_queries():
    def many(limit):
        entries = (f"- {{key: t{n}, variables: {{v: /m.v}}, condition: v > {limit}}}" for n in range(100))
        return "\n".join(["triggers:", *entries])

    for limit in (1, 2):
        with CaptureQueriesContext(connection) as queries:
            assert len(apply(many(limit))) >= 100
        assert len(queries) < 100
    assert {(one.condition, one.version, one.event_type.name == one.key) for one in Trigger.with_parts()} == {
        ("v > 2", 2, True)
    }
    kept = Trigger.objects.get(key="t7").versions.values_list("version", "definition")
    assert [(version, one["condition"], one["variables"]) for version, one in kept] == [
        (2, "v > 2", {"v": "/m.v"}),
        (1, "v > 1", {"v": "/m.v"}),
    ]
    assert list(RuleChange.objects.filter(name="t7").values_list("model", "action", "details")) == [
        ("data_collection.trigger", "changed", "condition: v > 1 → v > 2\nnow version 2"),
        ("data_collection.trigger", "added", ""),
        ("data_collection.eventtype", "added", ""),
    ]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_requested_data_that_one_trigger_takes_up_and_another_changes_serves_both(order):
    def trigger(key, word):
        data = f"{{name: note, destination_url: $EVENT$, payload: {{word: '[{word}]'}}}}"
        return f"- {{key: {key}, variables: {{v: /m.v}}, condition: v, requested_data: [{data}]}}\n"

    apply("triggers:\n" + trigger("b", "old"))
    words = {"a": "old", "b": "new"}
    apply("triggers:\n" + "".join(trigger(key, words[key]) for key in order))
    stored = {one.key: one.requested_dataset.get().payload for one in Trigger.objects.all()}
    assert stored == {"a": {"word": "[old]"}, "b": {"word": "[new]"}}


def fleet(count, limit):
    data = f"[{{destination_url: 'https://example.org/{limit}'}}]"
    triggers = (
        f"- {{key: t{n}, variables: {{v: /m.v}}, condition: v, requested_data: {data}}}" for n in range(count)
    )
    devices = (f"  d{n}: {{limit: {limit}}}" for n in range(count))
    types = (f"- {{name: t{n}, description: '{limit}'}}" for n in range(count))
    return "\n".join(["triggers:", *triggers, "devices:", *devices, "event_types:", *types])


def test_the_queries_under_the_lock_do_not_grow_with_the_rules(monkeypatch):
    def locked_queries(count):
        counts = []
        for limit in (1, 2):
            with CaptureQueriesContext(connection) as queries:
                monkeypatch.setattr(Counter, "lock", lambda name: counts.append(-len(queries)))
                assert len(apply(fleet(count, limit))) == 3 * count
            counts[-1] += len(queries)
        assert RuleChange.objects.filter(name="d1", details__contains='{"limit": 1} → {"limit": 2}')
        apply("{}", prune=True)
        return counts[:2]

    assert locked_queries(20) == locked_queries(2)


def test_what_someone_changes_while_a_file_is_checked_is_not_missed(monkeypatch):
    apply(fleet(2, 1))

    def lock(name):
        Trigger.objects.get(key="t1").requested_dataset.set(
            Trigger.objects.get(key="t0").requested_dataset.all()
        )
        Device.objects.filter(name="d0").delete()
        factories.DeviceFactory(name="d2")

    monkeypatch.setattr(Counter, "lock", lock)
    shown = apply(fleet(3, 2).replace("- {key: t1", "#"))
    assert {'+ device "d0"', '~ device "d2"\n    limit: (default) -> 2'} <= set(shown)
    assert dict(Trigger.objects.values_list("key", "requested_dataset__destination_url")) == {
        "t0": "https://example.org/2",
        "t1": "https://example.org/1",
        "t2": "https://example.org/2",
    }


def test_requested_data_is_checked_against_its_trigger_as_that_is_applied():
    def rules(fire, when):
        return (
            f"triggers:\n  - {{key: low, variables: {{v: /m.v}}, condition: v < 1, fire: {fire},\n"
            f"     requested_data: [{{destination_url: 'https://example.org/hook', when: {when}}}]}}\n"
        )

    apply(rules("every", "fire"))
    with pytest.raises(InputError):
        apply(rules("every", "end"))

    apply(rules("once", "end"))

    assert (Trigger.objects.get().fire, RequestedData.objects.get().when) == ("once", "end")
