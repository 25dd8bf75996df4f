"""A log arrives in parts, each a short request to any web server. Only the last step makes a trial."""

import hashlib
import math
import shutil
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import zstandard
from django.db import connection, transaction
from django.db.models import F
from django.utils import timezone

from data_collection.models import Trial
from data_collection.models.trials import MAX_LOG_NAME_LENGTH, NUMBERING
from infrastructure.checkpoints import checkpoint
from infrastructure.errors import InputError
from infrastructure.models.counters import Counter
from telemetry.bus.log import SPARE_DISK
from telemetry.files.input_file import STANDARD_INPUT, InputFile
from telemetry.files.logs.formats import format_of
from telemetry.files.recording import Recording
from workbench.file_options import FILE_OPTIONS, read_options
from workbench.trials.models import Upload, UploadPart, note_change

MAX_LOG_SIZE = 4 * 2**30
PART_SIZE = (
    4 * 2**20
)  # a log's digest is made of its parts', so with another size no stored log is known again
GIVEN_UP_AFTER = timedelta(minutes=15)
REMEMBERED_FOR = timedelta(days=1)
PARTS_A_STEP = 4  # that are written between checkpoints, or deleted at once
State = Upload.State


def begin(name: str, size: int, options: dict[str, Any] | None = None, **places: Any) -> Upload:
    """`places` are its campaign and scenario."""
    is_plain = name.isprintable() and "/" not in name and name not in ("", ".", "..", STANDARD_INPUT)
    if not is_plain or len(name.encode()) > MAX_LOG_NAME_LENGTH:
        raise InputError(
            f"A log's name has up to {MAX_LOG_NAME_LENGTH} printable bytes, and no folder.", "name"
        )
    if size <= 0:
        raise InputError("This file is empty.", "size")
    if size > MAX_LOG_SIZE:
        raise InputError(
            f"A log has at most {MAX_LOG_SIZE >> 30} GB. `tidegate verify` has no limit.", "size"
        )
    _check_options(options or {})
    _check_database_room(size)
    return Upload.objects.create(name=name, size=size, options=options or {}, **places)


def add_part(upload: Upload, number: int, content: bytes) -> None:
    """In any order, and any number of times."""
    if number >= _count_parts(upload):
        raise InputError(f"This log has the parts 0 to {_count_parts(upload) - 1}.")
    if len(content) != (expected := min(PART_SIZE, upload.size - number * PART_SIZE)):
        came = "more" if len(content) > expected else f"{len(content):,}"
        raise InputError(f"Part {number} has {expected:,} bytes, but {came} came.")
    if number == 0:
        _check_kind(upload, content)
    _check_database_room(len(content))
    digest, packed = hashlib.sha256(content).hexdigest(), zstandard.compress(content, 1)
    with transaction.atomic():
        _touch(upload)
        if (stored := upload.parts.filter(number=number).values_list("digest", flat=True).first()) is None:
            upload.parts.create(number=number, digest=digest, content=packed)
            Upload.objects.filter(pk=upload.pk).update(received=F("received") + len(content))
        elif stored != digest:
            raise InputError(f"Part {number} came before, with other bytes. Is the file still being written?")
    if number % PARTS_A_STEP == PARTS_A_STEP - 1:
        checkpoint()


def finish(upload: Upload) -> tuple[Trial, bool]:
    """The log's trial, and whether this upload made it. It is safe to repeat."""
    with transaction.atomic():
        Counter.lock(NUMBERING)  # two uploads of one log may end at once
        upload.refresh_from_db()
        if known := upload.digest and Trial.objects.filter(log_digest=upload.digest).first():
            return known, known.pk == upload.trial_id
        _touch(upload)
        digests = dict(upload.parts.order_by("number").values_list("number", "digest"))
        if missing := [number for number in range(_count_parts(upload)) if number not in digests]:
            raise InputError(
                f"The log is not whole: {len(missing):,} of its parts lack, first part {missing[0]}."
            )
        upload.digest = hashlib.sha256("".join(digests.values()).encode()).hexdigest()
        if trial := Trial.objects.filter(log_digest=upload.digest).first():
            if upload.options:  # as when the first try named the wrong column
                Upload.objects.filter(trial=trial).update(options=upload.options)
                note_change()
        else:
            trial = upload.trial = Trial.objects.create(
                campaign=upload.campaign, scenario=upload.scenario, log=upload.name, log_digest=upload.digest
            )
        upload.state = State.CLOSED
        upload.save(update_fields=["digest", "trial", "state"])
    return trial, upload.trial is not None


def cancel(upload: Upload) -> None:
    if not Upload.objects.filter(pk=upload.pk, trial=None).update(state=State.CLOSED):
        raise InputError("This log is a trial. Delete the trial instead.")


def content_of(upload: Upload) -> Iterator[bytes]:
    """A query for each part, so that one at a time is in memory."""
    for number in range(_count_parts(upload)):
        yield zstandard.decompress(bytes(upload.parts.values_list("content", flat=True).get(number=number)))


def sweep() -> bool:
    """Deletes, in short steps, what belongs to no trial and is no longer arriving."""
    now, loose = timezone.now(), Upload.objects.filter(trial=None)
    if (silent := loose.filter(state=State.ARRIVING, touched__lt=now - GIVEN_UP_AFTER)).exists():
        silent.update(state=State.INTERRUPTED)
    over = loose.exclude(state=State.ARRIVING)
    if parts := list(UploadPart.objects.filter(upload__in=over).values_list("id", flat=True)[:PARTS_A_STEP]):
        UploadPart.objects.filter(id__in=parts).delete()
        checkpoint()
    elif old := list(
        over.filter(touched__lt=now - REMEMBERED_FOR, parts=None).values_list("id", flat=True)[:100]
    ):
        Upload.objects.filter(id__in=old).delete()
    return bool(parts)


def check_room(folder: Path, size: int) -> None:
    """It leaves twice what publishing needs, which a log must never cause to be refused."""
    if (lacking := size + 2 * SPARE_DISK - shutil.disk_usage(folder).free) > 0:
        raise InputError(
            f"Tidegate's disk is too full for this log. Free {math.ceil(lacking / 2**20):,} MB more."
        )


def _check_database_room(size: int) -> None:
    if connection.vendor == "sqlite":
        check_room(Path(connection.settings_dict["NAME"]).parent, size)


def _count_parts(upload: Upload) -> int:
    return math.ceil(upload.size / PART_SIZE)


def _touch(upload: Upload) -> None:
    """Until the transaction ends, it cannot be cancelled or given up."""
    if not Upload.objects.filter(pk=upload.pk, state=State.ARRIVING).update(touched=timezone.now()):
        minutes = GIVEN_UP_AFTER.seconds // 60
        raise InputError(f"This upload has ended, or was silent for {minutes} minutes. Start it again.")


def _check_options(options: dict[str, Any]) -> None:
    known = ("topic", *FILE_OPTIONS)
    if not all(name in known and isinstance(value, str) for name, value in options.items()):
        raise InputError(f"The options are texts, and their names are {', '.join(known)}.", "options")
    try:
        read_options(options)
    except InputError as mistake:
        raise mistake.under("options") from None


def _check_kind(upload: Upload, start: bytes) -> None:
    """What is no log at all is refused before the rest is sent."""
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(start)
        copy.flush()
        options = read_options(upload.options)
        file = InputFile(copy.name, upload.name, options.encoding)
        if not format_of(file):
            Recording(options).kind_of(file)
