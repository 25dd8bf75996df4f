"""Files to replay. They are kept in the database, since the workers of a cluster share no disk."""

import hashlib
import io
from pathlib import Path
from typing import IO

import zstandard
from django.db import models, transaction
from django.utils import timezone

from infrastructure.storable import storable_text
from telemetry.files.input_file import open_input
from telemetry.files.logs.formats import zipped

MAX_RECORDING_SIZE = 100 * 2**20
PART = 4 * 2**20


class Recording(models.Model):
    digest = models.CharField(max_length=64, primary_key=True)  # SHA-256 of the content, after gunzip
    name = models.CharField(max_length=255)
    size = models.BigIntegerField()
    uploaded = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def store(cls, source: Path | IO[bytes], name: str) -> "Recording":
        if isinstance(source, Path) and source.is_dir():
            with zipped(source) as folder:
                return cls.store(folder, name)
        digest, size, parts = hashlib.sha256(), 0, []
        with open_input(source, name) as file, file.open() as content:
            while part := content.read(PART):
                size += len(part)
                if size > MAX_RECORDING_SIZE:
                    raise file.error(f"A file to replay has at most {MAX_RECORDING_SIZE >> 20} MB, unpacked.")
                digest.update(part)
                parts.append(zstandard.compress(part))
        with transaction.atomic():
            recording, is_new = cls.objects.update_or_create(
                digest=digest.hexdigest(),
                defaults={
                    "name": storable_text(Path(name).name)[-255:],
                    "size": size,
                    "uploaded": timezone.now(),
                },
            )
            for part in parts if is_new else ():
                recording.parts.create(content=part)
        return recording

    def open(self) -> IO[bytes]:
        parts = self.parts.order_by("id").values_list("content", flat=True)
        return io.BytesIO(b"".join(zstandard.decompress(bytes(part)) for part in parts))


class RecordingPart(models.Model):
    recording = models.ForeignKey(Recording, models.CASCADE, related_name="parts")
    content = models.BinaryField()

    def __str__(self) -> str:
        return f"Part of {self.recording}"
