import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.core.management import call_command

from workbench.verify import running


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys):
    """`verify(rules, *arguments, a_csv=content)` writes a.csv and runs the command, without forking pytest."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        running,
        "in_processes",
        lambda work, tasks, *_: ((task, work(task, lambda _: None)) for task in tasks),
    )

    def run(rules, *arguments, **files):
        text = rules.read_text() if isinstance(rules, Path) else rules
        for name, content in {"rules_yaml": text, **files}.items():
            Path(".".join(name.rsplit("_", 1))).write_text(content)
        status = 0
        try:
            call_command("verify", "rules.yaml", *map(str, arguments))
        except SystemExit as ending:
            status = ending.code
        out, err = capsys.readouterr()
        records = [json.loads(line) for line in out.splitlines()] if "jsonl" in arguments else []
        verdicts = {(one["run"], one["requirement"]): one for one in records if one["kind"] == "verdict"}
        events = [one for one in records if one["kind"] == "event"]
        return SimpleNamespace(status=status, out=out, err=err, verdicts=verdicts, events=events)

    return run
