"""A stored replay reads only what was uploaded, or what `apply` copied in. It never opens a path."""

from datetime import timedelta
from pathlib import Path
from typing import Any

from django.utils import timezone

from generators.models import Generator, Recording
from generators.replay.tape import RecordedFile, file_beside_rules
from generators.settings import Settings, under
from infrastructure.errors import InputError

UNUSED_KEPT = timedelta(days=1)
_NAMES = ("file", "recording")


def stored_file(settings: dict[str, Any]) -> RecordedFile:
    given = Settings({name: settings.get(name) for name in _NAMES}, "a replay", _NAMES)
    recording = Recording.objects.filter(digest=given.text("recording")).first()
    if recording is None:
        raise InputError(
            "Upload the file first: on the generator's page, or to /api/recordings/, which answers with a "
            '"digest" to give here.',
            "recording",
        )
    return RecordedFile(given.text("file", recording.name), recording.digest, recording.open)


def store_file(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """An exported file names its recording, so it applies without the original beside it."""
    if "recording" in settings and not (folder / str(settings.get("file"))).exists():
        return settings
    file = file_beside_rules(settings, folder, {})
    with under("file"):
        return settings | {"recording": Recording.store(file.open(), file.name).digest}


def delete_unused_recordings() -> None:
    used = [
        config.get("recording")
        for config in Generator.objects.filter(kind="replay").values_list("config", flat=True)
    ]
    Recording.objects.filter(uploaded__lt=timezone.now() - UNUSED_KEPT).exclude(digest__in=used).delete()
