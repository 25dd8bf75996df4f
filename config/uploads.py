"""Reads requests' bodies on the event loop. Each reaches Django whole, or not at all."""

import asyncio
import io
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

from django.conf import settings

from gateways.limits import MAX_BODY_SIZE

Receive = Callable[[], Awaitable[dict[str, Any]]]

MAX_FORM_BYTES = 128 * 2**20  # a form with files; each page has a lower limit of its own
MAX_BYTES_IN_MEMORY = 64 * 2**10  # of one body; a larger one waits in a temporary file
CHECK_EVERY = 1.0  # seconds


class UploadError(Exception):
    """One that is worth trying again is a 503, since Telegraf drops its batch on any 4xx, 408 included."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(slots=True, eq=False)
class Upload:
    file: IO[bytes] = field(default_factory=io.BytesIO)
    size: int = 0
    bytes_on_disk: int = 0
    heard_at: float = field(default_factory=time.monotonic)


class Uploads:
    def __init__(self) -> None:
        self._arriving: dict[Upload, asyncio.Task[Any]] = {}
        self._bytes_on_disk = 0
        self._next_check: asyncio.TimerHandle | None = None

    async def read(self, upload: Upload, environ: dict[str, Any], receive: Receive) -> None:
        """Puts the body and its length in `environ`, or raises UploadError. Either way, `free` must follow."""
        stated = None if "HTTP_TRANSFER_ENCODING" in environ else int(environ.get("CONTENT_LENGTH", 0))
        is_form = environ.get("CONTENT_TYPE", "").lower().startswith("multipart/form-data")
        limit = MAX_FORM_BYTES if is_form else MAX_BODY_SIZE
        _check_size(stated or 0, limit)
        self._arriving[upload] = asyncio.current_task()  # type: ignore[assignment]
        self._plan_check()
        try:
            while upload.size != stated:
                message = await receive()
                is_last = not message.get("more_body")
                _check_size(upload.size + len(part := message.get("body", b"")), limit)
                self._add(upload, part)
                if message["type"] == "http.disconnect" or (is_last and stated not in (None, upload.size)):
                    raise UploadError(400, "The body was cut off, so nothing was stored. Send it again.")
                if is_last:
                    break
            upload.file.seek(0)
        except asyncio.CancelledError:
            if upload in self._arriving:  # not by `_drop`
                raise
            raise UploadError(
                503, "The body stopped arriving, so nothing was stored. Send it again."
            ) from None
        except OSError as error:
            raise UploadError(503, f"The body cannot be put in a temporary file: {error.strerror}.") from None
        finally:
            self._arriving.pop(upload, None)
        environ["wsgi.input"], environ["CONTENT_LENGTH"] = upload.file, str(upload.size)

    def free(self, upload: Upload) -> None:
        self._bytes_on_disk -= upload.bytes_on_disk
        upload.bytes_on_disk = 0
        with suppress(OSError):  # closing writes what a full disk has refused already
            upload.file.close()

    def _add(self, upload: Upload, part: bytes) -> None:
        upload.size += len(part)
        upload.heard_at = time.monotonic()
        if upload.size > MAX_BYTES_IN_MEMORY:
            if isinstance(upload.file, io.BytesIO):
                part = upload.file.getvalue() + part
                upload.file = tempfile.TemporaryFile()  # noqa: SIM115
            self._make_room(len(part), upload)
            self._bytes_on_disk += len(part)
            upload.bytes_on_disk += len(part)
        upload.file.write(part)

    def _make_room(self, size: int, wanted_by: Upload) -> None:
        """Uploads that have been silent longest give way, so that stalled ones keep nobody out."""
        while self._bytes_on_disk + size > settings.WEB_MAX_UPLOAD_BYTES:
            others = [upload for upload in self._arriving if upload.bytes_on_disk and upload is not wanted_by]
            if not others:
                raise UploadError(503, "Too many large requests are waiting. Send it again shortly.")
            self._drop(min(others, key=lambda upload: upload.heard_at))

    def _plan_check(self) -> None:
        """One timer serves all, which is cheaper than one for each request."""
        if self._arriving and not self._next_check:
            self._next_check = asyncio.get_running_loop().call_later(CHECK_EVERY, self._drop_stalled)

    def _drop_stalled(self) -> None:
        too_early = time.monotonic() - settings.WEB_MAX_STALL_SECONDS
        for upload in [upload for upload in self._arriving if upload.heard_at < too_early]:
            self._drop(upload)
        self._next_check = None
        self._plan_check()

    def _drop(self, upload: Upload) -> None:
        self._arriving.pop(upload).cancel()
        self.free(upload)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise UploadError(413, f"The body is larger than {limit >> 20} MB. Send it in parts.")
