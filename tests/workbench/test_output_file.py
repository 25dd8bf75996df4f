import pytest
from django.core.management import call_command

from telemetry.history import export


def test_an_export_replaces_an_older_file_only_once_it_is_whole(db, tmp_path, monkeypatch):
    def interrupted(output, *selection):
        output.write(b"half")
        raise KeyboardInterrupt

    path = tmp_path / "history.jsonl"
    path.write_text("older")
    path.chmod(0o600)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(export, "write_envelopes", interrupted)
        call_command("export_history", "--output", path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["older"]
    call_command("export_history", "--output", path)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("", 0o600)
