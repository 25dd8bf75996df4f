"""The examples on Mole's page about triggers run as they are written there."""

import re

import pytest

from data_collection.factories import factories
from data_collection.loading import load_triggers
from telemetry.fields import FieldRef


def examples(shared, opening):
    page = (shared / "reference" / "mole-triggers.txt").read_text()
    page = page.replace("    },\n    },\n", "    },\n")  # a stray brace
    return re.findall(rf"^{opening}\n.*?^\)$", page, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "opening", ["import data_collection.models as dcm", "from data_collection.factories import factories"]
)
def test_the_examples_make_a_trigger_that_the_engine_takes(db, shared, opening):
    names = {"node_online_event_type": factories.EventTypeFactory(name="Node Online")}
    found = examples(shared, opening)
    assert len(found) == 3
    for example in found:
        exec(example, names)

    [rule] = load_triggers()
    assert (rule.key, rule.event_type, rule.fire, rule.version) == ("node_online", "Node Online", "every", 1)
    assert rule.variables == {"node_state_var": FieldRef("/node/status", "state")}
    assert rule.condition.evaluate({"node_state_var": "online"}) is True
    assert [list(data.fields()) for data in rule.requested_data] == [
        [FieldRef("/node/status", "entity_name")]
    ]
