import json
from pathlib import Path

import pytest
from django.core.management import call_command

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
each_recipe = pytest.mark.parametrize(
    "recipe", [path.parent for path in sorted(EXAMPLES.glob("*/test.yaml"))], ids=lambda path: path.name
)


@each_recipe
def test_its_rule_tests_pass_with_every_message_read(recipe, capsys):
    call_command("test", str(recipe / "test.yaml"))
    assert "note:" not in capsys.readouterr().out


@each_recipe
def test_it_catches_its_faults_with_no_false_alarm(recipe, capsys):
    call_command("backtest", str(recipe / "rules.yaml"), "--for", "2h", "--format", "jsonl")
    records = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert {record["caught"] for record in records if record["kind"] == "fault"} == {True}
    assert [record for record in records if record["kind"] == "unmatched"] == []


@each_recipe
def test_the_cookbook_lists_it(recipe):
    assert f"({recipe.name}/rules.yaml)" in (EXAMPLES / "README.md").read_text()
