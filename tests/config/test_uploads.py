"""Clients on bad links, against the real web server."""

import gzip
import resource
import select
import socket
import sqlite3
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPResponse
from pathlib import Path

import psutil
import pytest

from tests.support.services import wait_until
from tests.support.system import PROGRAM, System

STALL_SECONDS = 3
SETTINGS = f"""
from config.settings import *
WEB_MAX_STALL_SECONDS = {STALL_SECONDS}
WEB_MAX_UPLOAD_BYTES = 40 * 2**20
ROOT_URLCONF = "with_download"
"""
URLS = """
from config.urls import *
from django.http import StreamingHttpResponse
urlpatterns.append(path("download", lambda request: StreamingHttpResponse(b"x" * 2**20 for _ in range(50))))
"""
CHUNKED = "Transfer-Encoding: chunked"
FORM = "Content-Type: multipart/form-data; boundary=b"
LINE = b"batt,id=b volts=12.6"


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uploads")
    (folder / "impatient.py").write_text(SETTINGS)
    (folder / "with_download.py").write_text(URLS)
    with System(folder, DJANGO_SETTINGS_MODULE="impatient", PYTHONPATH=str(folder)) as system:
        system.program = ["prlimit", "--nofile=512:", *PROGRAM]  # fewer than the uploads
        system.web("--threads", 4)
        yield system


@pytest.fixture
def begin(web):
    """Sends the start of a request, and returns its socket."""
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with ExitStack() as sockets:

        def begin(path, *headers, body=b"", method="POST"):
            lines = [f"{method} {path} HTTP/1.1", "Host: localhost", f"Authorization: Token {web.token}"]
            client = sockets.enter_context(socket.create_connection(("127.0.0.1", web.port), timeout=20))
            client.sendall("\r\n".join([*lines, *headers, "", ""]).encode() + body)
            return client

        yield begin


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def status(client):
    with closing(HTTPResponse(client)) as response:
        response.begin()
        response.read()
        return response.status


def stored(web, topic):
    with closing(sqlite3.connect(f"file:{web.home}/log.sqlite3?mode=ro", uri=True)) as log:
        return log.execute("SELECT count(*) FROM entries WHERE topic = ?", [topic]).fetchone()[0]


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ([CHUNKED], chunk(LINE[:-3])),
        ([CHUNKED], chunk(LINE)[:-5]),
        ([CHUNKED], chunk(LINE[:-3]) + b"no size\r\n"),
        ([f"Content-Length: {len(LINE)}"], LINE[:-3]),
        ([CHUNKED, "Content-Encoding: gzip"], chunk(gzip.compress(LINE[:-3]))),
        ([CHUNKED, "Content-Encoding: gzip"], chunk(gzip.compress(LINE)[:-6]) + chunk(b"")),
    ],
    ids=["no last chunk", "half a chunk", "garbled", "short", "between gzip members", "inside gzip"],
)
def test_a_write_that_is_cut_off_stores_nothing(web, begin, headers, body):
    client = begin("/write?db=cut", *headers, body=body)
    web.http.get("/healthz")  # by now the server has the request
    client.shutdown(socket.SHUT_WR)

    assert not client.recv(100).startswith(b"HTTP/1.1 2")
    assert web.http.post("/write?db=whole", content=LINE).status_code == 204
    assert stored(web, "/whole/batt") and not stored(web, "/cut/batt")


def test_no_other_url_takes_a_part_for_the_whole(web, begin):
    file = (
        b'--b\r\nContent-Disposition: form-data; name="file"; filename="cut.csv"\r\n\r\nv\r\n1\r\n--b--\r\n'
    )
    for client in [
        begin("/api/publish/cut", CHUNKED, "Content-Type: application/jsonl", body=chunk(b'{"v": 1}\n')),
        begin("/api/topics/", CHUNKED, "Content-Type: application/json", body=chunk(b'{"name": "/cut"}')),
        begin("/api/recordings/", f"Content-Length: {len(file) + 1}", FORM, body=file),
    ]:
        web.http.get("/healthz")
        client.shutdown(socket.SHUT_WR)
        assert not client.recv(100).startswith(b"HTTP/1.1 2")

    assert web.http.get("/api/topics/").json()["results"] == []
    assert web.http.get("/api/recordings/").json()["results"] == []
    assert not stored(web, "/cut")
    assert status(begin("/api/recordings/", CHUNKED, FORM, body=chunk(file) + chunk(b""))) == 201


def test_a_thousand_stalled_uploads_delay_nobody_and_are_dropped(web, begin):
    kinds = [
        ("/write?db=stalled", CHUNKED),
        ("/api/publish/stalled", "Content-Length: 100"),
        ("/api/topics/", "Content-Length: 100", "Content-Type: application/json"),
        ("/admin/login/", "Content-Length: 100", FORM),
    ]
    stalled = [begin(*kinds[number % 4], body=chunk(LINE)) for number in range(1000)]
    silent = socket.create_connection(("127.0.0.1", web.port), timeout=20)
    assert status(begin("/write?db=prompt", f"Content-Length: {len(LINE)}", body=LINE)) == 204
    answers = select.poll()
    answers.register(stalled[-1], select.POLLIN)
    assert not answers.poll(0), "the write came through only when the stalled ones had gone"

    assert {status(client) for client in stalled} == {503}  # after a 408, Telegraf would drop the batch
    with silent:
        assert {client.recv(1) for client in [*stalled, silent]} == {b""}
    assert not stored(web, "/stalled/batt")


def test_stalled_downloads_delay_nobody_and_can_go_on(web, begin):
    stalled = [begin("/download", method="GET") for _ in range(8)]
    assert all(client.recv(1, socket.MSG_PEEK) for client in stalled)
    assert web.http.get("/healthz").is_success and status(stalled[0]) == 200


def test_a_slow_upload_succeeds(web, begin):
    client = begin("/write?db=slow", CHUNKED)
    for byte in LINE:
        time.sleep((STALL_SECONDS + 1.5) / len(LINE))
        client.sendall(chunk(bytes([byte])))
    client.sendall(chunk(b""))
    assert status(client) == 204 and stored(web, "/slow/batt") == 1


def test_large_stalled_uploads_fill_neither_memory_nor_disk_and_give_way(web, begin):
    def memory():
        return sum(psutil.Process(pid).memory_info().rss for pid in web.pids())

    def in_files():
        return sum(_size_if_deleted(link) for pid in web.pids() for link in Path(f"/proc/{pid}/fd").iterdir())

    before, part = memory(), b"#" * 8 * 2**20
    stalled = [begin("/write?db=large", CHUNKED, body=chunk(part)) for _ in range(20)]
    assert status(stalled[0]) == 503
    assert memory() - before < 50 * 2**20 and 0 < in_files() <= 40 * 2**20

    assert web.http.post("/write?db=large", content=part + b"\n" + LINE).status_code == 204
    for client in stalled:
        client.close()
    wait_until(lambda: not in_files())


def _size_if_deleted(link):
    with suppress(FileNotFoundError):
        return link.stat().st_size if link.readlink().name.endswith("(deleted)") else 0
    return 0


def test_a_body_past_the_limit_is_refused_before_it_is_sent(begin):
    assert status(begin("/write?db=huge", f"Content-Length: {33 * 2**20}")) == 413
    assert status(begin("/api/recordings/", FORM, f"Content-Length: {129 * 2**20}")) == 413


def test_a_live_stream_gives_its_thread_back_when_the_client_leaves(web):
    def first_line():
        with web.http.stream("GET", "/api/events/live/") as stream:
            return next(stream.iter_lines())

    assert first_line() == "retry: 1000"
    wait_until(lambda: first_line() == "retry: 1000", "the only stream of four threads to be free", 10)


def test_small_clients_are_told_the_length_of_the_answer(web):
    answer = web.http.post("/api/publish/small", json={})
    assert (answer.headers["Content-Length"], answer.text) == ("15", '{"accepted": 1}')
