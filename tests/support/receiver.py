"""A web server on loopback that keeps what is posted to it."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.services import free_port


@dataclass
class Post:
    path: str
    headers: Message
    body: bytes
    method: str = "POST"

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """`answer(post)` gives a status, or a status and headers, or an iterator of raw bytes to write."""

    def __init__(self, tls=None):
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.posts = []
        self.answer = lambda post: 200
        self._tls = tls
        self._server = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *failure):
        self.stop()

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.receiver = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        post = Post(
            self.path, self.headers, self.rfile.read(int(self.headers.get("Content-Length", 0))), self.command
        )
        self.server.receiver.posts.append(post)
        answer = self.server.receiver.answer(post)
        with suppress(ConnectionError):
            if isinstance(answer, int | tuple):
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                self.send_response(status)
                for name, value in {"Content-Length": "0", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
            else:
                for chunk in answer:
                    self.wfile.write(chunk)

    do_GET = do_PUT = do_PATCH = do_POST

    def log_message(self, *line):
        pass
