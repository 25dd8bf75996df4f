"""An uploaded file, read within a preview's limits."""

import gzip
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress

from django.core.files.uploadedfile import UploadedFile

from infrastructure.errors import InputError
from telemetry.files.grids import unpacked_size
from telemetry.files.options import ReadOptions, Target
from telemetry.files.recording import Recording
from workbench.file_options import with_database_of
from workbench.replay.budget import Budget

MAX_FILE_SIZE = 20 * 2**20  # bytes, as sent and unpacked
_INSTEAD = "Use part of it, or `tidegate backtest`, which has no limit."


class Upload(Recording):
    """Finding the device and the time, and sorting, may each read a whole file before any row is given."""

    def __init__(
        self, options: ReadOptions, budget: Budget, targets: Mapping[str, Target] | None = None
    ) -> None:
        super().__init__(options, targets)
        self._budget = budget
        self._is_opening = False
        self.while_reading = self._check_search
        self.while_sorting = lambda _: self._check_time("sort this file's rows by time.")

    def open(self, upload: UploadedFile, topic: str, target: Callable[[], Target]) -> None:
        assert upload.file
        _check_size(upload)
        name = upload.name or ""
        self.options = with_database_of(topic, name, self.options)
        self._is_opening = True
        self.add(upload.file, target, name)
        self._is_opening = False

    def _check_search(self) -> None:
        if self._is_opening:
            self._check_time(
                "find this file's device and time. Giving their columns and the time format may help."
            )

    def _check_time(self, task: str) -> None:
        if self._budget.is_spent:
            raise InputError(f"It took more than {self._budget.stopped_by} to {task} {_INSTEAD}")


def _check_size(upload: UploadedFile) -> None:
    size = upload.size or 0
    with suppress(OSError, EOFError, zlib.error):  # it is not gzip, or the reader will say what is wrong
        size = max(size, len(gzip.GzipFile(fileobj=upload.file, mode="rb").read(MAX_FILE_SIZE + 1)))
    upload.seek(0)
    if max(size, unpacked_size(upload.file)) > MAX_FILE_SIZE:
        raise InputError(f"A preview takes a file of up to {MAX_FILE_SIZE >> 20} MB, unpacked. {_INSTEAD}")
