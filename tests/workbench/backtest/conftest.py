import json
from types import SimpleNamespace

import pytest
from django.core.management import call_command


@pytest.fixture
def backtest(tmp_path, monkeypatch, capsys):
    """`backtest(rules, *arguments, log_csv=content)` writes log.csv and runs the command."""
    monkeypatch.chdir(tmp_path)

    def run(rules, *arguments, **files):
        for name, content in {"rules_yaml": rules, **files}.items():
            (tmp_path / ".".join(name.rsplit("_", 1))).write_text(content)
        call_command("backtest", "rules.yaml", *map(str, arguments))
        out, err = capsys.readouterr()
        records = [json.loads(line) for line in out.splitlines()] if "jsonl" in arguments else None
        return SimpleNamespace(out=out, err=err, records=records)

    return run
