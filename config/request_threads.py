"""Serves Django's WSGI handler over ASGI, so that no thread ever waits for a client.

A request gets a thread only once its whole body is here, and a download only while its next part is made.
Django's own ASGI handler would start a thread, and open a database connection, for each request.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from itertools import zip_longest
from queue import SimpleQueue
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

from django.http import HttpResponse, HttpResponseBase

from config.publish_fast_path import Environ, ShortWayHandler, can_be_grouped
from config.uploads import Receive, Upload, UploadError, Uploads
from config.views import refusal

Send = Callable[[dict[str, Any]], Awaitable[None]]
T = TypeVar("T")


class AsgiApplication:
    def __init__(self, handler: ShortWayHandler, threads: int) -> None:
        self._handler = handler
        self._threads = _ThreadPool(threads)
        self._publishes = _PublishGroups(handler, self._threads)
        self._uploads = Uploads()

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        environ, upload = _environ(scope), Upload()
        try:
            await self._uploads.read(upload, environ, receive)
            response: Any = await self._publishes.join(environ) if can_be_grouped(environ) else None
            if response is None:
                response = await self._threads.run(self._handler.respond, environ)
        except UploadError as error:
            response = refusal(environ["PATH_INFO"], error.status, str(error))
            response["Connection"] = "close"
        finally:
            self._uploads.free(upload)
        await send(_start(response))
        if response.streaming:
            await self._stream(response, receive, send)
        else:
            await send({"type": "http.response.body", "body": response.content})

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


class _PublishGroups:
    """Small publishes that come while a group is being written form the next one."""

    def __init__(self, handler: ShortWayHandler, threads: "_ThreadPool") -> None:
        self._handler = handler
        self._threads = threads
        self._waiting: dict[asyncio.Future[HttpResponse | None], Environ] = {}
        self._writing: asyncio.Task[None] | None = None

    def join(self, environ: Environ) -> Awaitable[HttpResponse | None]:
        """Gives None for a request that its group did not get to."""
        response: asyncio.Future[HttpResponse | None] = asyncio.get_running_loop().create_future()
        self._waiting[response] = environ
        self._writing = self._writing or asyncio.create_task(self._write())
        return asyncio.shield(response)  # a request that is cancelled must not break its group

    async def _write(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, {}
            try:
                responses = await self._threads.run(self._handler.respond_to_group, list(group.values()))
            except Exception as error:
                for waiting in group:
                    waiting.set_exception(error)
            else:
                for waiting, response in zip_longest(group, responses):
                    waiting.set_result(response)
        self._writing = None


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


def _environ(scope: dict[str, Any]) -> Environ:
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


def _start(response: HttpResponseBase) -> dict[str, Any]:
    """granian adds the Content-Length of a body that comes in one piece."""
    headers = [
        *response.items(),
        *(("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()),
    ]
    encoded = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
    return {"type": "http.response.start", "status": response.status_code, "headers": encoded}


async def _until_disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
