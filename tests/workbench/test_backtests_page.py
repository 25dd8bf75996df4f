"""The examples in docs/backtests.md do what the page shows."""

import re
from pathlib import Path

import pytest
from django.core.management import call_command

PAGE = Path(__file__).resolve().parents[2] / "docs/backtests.md"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in zip(
        ("rules.yaml", "test.yaml", "log.csv"), blocks("yaml") + blocks("csv"), strict=True
    ):
        Path(name).write_text(text)


def test_the_backtest_prints_what_the_page_shows(capsys):
    command, _, shown = blocks("console")[0].partition("\n")
    call_command(*command.split()[2:])
    assert capsys.readouterr().out == shown


def test_the_rule_test_passes(capsys):
    call_command("test", "test.yaml")
    assert capsys.readouterr().out.endswith("1 passed\n")
