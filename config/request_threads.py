"""Serves Django's WSGI handler over ASGI, so that no thread ever waits for a client.

A request gets a thread only once its whole body is here, and a download only while its next part is made.
Django's own ASGI handler would start a thread, and open a database connection, for each request.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from queue import SimpleQueue
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

from django.http import HttpResponse

from config.uploads import Receive, Upload, UploadError, Uploads
from config.views import refusal

Send = Callable[[dict[str, Any]], Awaitable[None]]
T = TypeVar("T")


class AsgiApplication:
    def __init__(self, wsgi: Callable[..., Any], threads: int) -> None:
        self._wsgi = wsgi
        self._threads = _ThreadPool(threads)
        self._uploads = Uploads()

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        environ, upload = _environ(scope), Upload()
        try:
            await self._uploads.read(upload, environ, receive)
            start, body = await self._threads.run(self._respond, environ)
        except UploadError as error:
            start, body = _closing(refusal(environ["PATH_INFO"], error.status, str(error)))
        finally:
            self._uploads.free(upload)
        await send(start)
        if isinstance(body, bytes):
            await send({"type": "http.response.body", "body": body})
        else:
            await self._stream(body, receive, send)

    def _respond(self, environ: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        """The start of the answer, and its body: bytes, or a response that streams."""
        started: list[Any] = []
        response = self._wsgi(environ, lambda *status_and_headers: started.extend(status_and_headers))
        start = _start(int(started[0][:3]), started[1])
        if isinstance(response, list):
            return start, b"".join(response)
        if response.streaming:
            return start, response
        response.close()
        return start, response.content

    async def _stream(self, response: Any, receive: Receive, send: Send) -> None:
        parts: Iterator[bytes] = iter(response)
        left = asyncio.ensure_future(_until_disconnected(receive))
        try:
            while not left.done() and (part := await self._threads.run(next, parts, None)) is not None:
                await send({"type": "http.response.body", "body": part, "more_body": True})
            await send({"type": "http.response.body", "body": b""})
        finally:
            left.cancel()
            await self._threads.run(response.close)


class _ThreadPool:
    """Lighter than `run_in_executor`, whose second future and its locks every publish would pay for."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._started = self._unfinished = 0
        self._work: SimpleQueue[tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]]] = (
            SimpleQueue()
        )

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._unfinished += 1
        if self._started < min(self._unfinished, self._size):  # each comes to hold a database connection
            self._started += 1
            threading.Thread(target=self._serve, name="request", daemon=True).start()
        self._work.put((result, function, arguments))
        try:
            return await result
        finally:
            self._unfinished -= 1

    def _serve(self) -> None:
        while True:
            self._call(*self._work.get())

    @staticmethod
    def _call(result: asyncio.Future[T], function: Callable[..., T], arguments: tuple[Any, ...]) -> None:
        try:
            result.get_loop().call_soon_threadsafe(result.set_result, function(*arguments))
        except Exception as error:
            result.get_loop().call_soon_threadsafe(result.set_exception, error)


def _environ(scope: dict[str, Any]) -> dict[str, Any]:
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": scope["client"][0],
        "wsgi.url_scheme": scope["scheme"],
    }
    for name, value in scope["headers"]:
        if b"_" in name:  # it would pass for the header with a hyphen, which a proxy vouches for
            continue
        key, text = name.decode("latin-1").upper().replace("-", "_"), value.decode("latin-1")
        if key in ("CONTENT_LENGTH", "CONTENT_TYPE"):
            environ[key] = text
        elif (key := f"HTTP_{key}") in environ:
            environ[key] += f"; {text}" if key == "HTTP_COOKIE" else f",{text}"
        else:
            environ[key] = text
    return environ


def _start(status: int, headers: list[tuple[str, str]]) -> dict[str, Any]:
    encoded = [(name.encode("latin-1"), value.strip().encode("latin-1")) for name, value in headers]
    return {"type": "http.response.start", "status": status, "headers": encoded}


def _closing(response: HttpResponse) -> tuple[dict[str, Any], bytes]:
    return _start(response.status_code, [*response.items(), ("Connection", "close")]), response.content


async def _until_disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
