import itertools
import ssl
import subprocess
import time
from email.utils import formatdate

import pytest

from infrastructure.outbox import http
from infrastructure.outbox.http import post
from infrastructure.outbox.kind import Refused, TryLater, Unavailable
from infrastructure.times import HOUR, SECOND
from tests.support.receiver import Receiver
from tests.support.services import needs_program


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (400, Refused),
        (401, Unavailable),
        (404, TryLater),
        (408, TryLater),
        (429, Unavailable),
        (500, TryLater),
        (503, Unavailable),
    ],
)
def test_the_status_decides_whether_to_try_again(receiver, status, outcome):
    receiver.answer = lambda post: status
    with pytest.raises(outcome, match=f"Answered {status}"):
        post(receiver.url, b"{}", {})


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(receiver, status):
    receiver.answer = lambda post: (status, {"Location": f"{receiver.url}/elsewhere"})
    with pytest.raises(Refused, match="Redirects are not followed"):
        post(f"{receiver.url}/hook?a=1", b"{}", {})
    assert [post.path for post in receiver.posts] == ["/hook?a=1"]


@pytest.mark.parametrize(
    ("header", "wait"), [("120", 120 * SECOND), ("9" * 400, HOUR), ("soon", 0), ("-5", 0)]
)
def test_retry_after_is_read_up_to_an_hour(receiver, header, wait):
    receiver.answer = lambda post: (429, {"Retry-After": header})
    with pytest.raises(Unavailable) as failure:
        post(receiver.url, b"{}", {})
    assert failure.value.retry_after == wait


def test_retry_after_may_be_a_date(receiver):
    receiver.answer = lambda post: (503, {"Retry-After": formatdate(time.time() + 600, usegmt=True)})
    with pytest.raises(Unavailable) as failure:
        post(receiver.url, b"{}", {})
    assert 500 * SECOND < failure.value.retry_after <= 600 * SECOND


def test_a_receiver_that_drips_its_answer_is_timed_out(receiver, monkeypatch):
    def drip(post):
        yield b"HTTP/1.1 200 OK\r\nX-Slow: "
        while True:
            time.sleep(0.02)
            yield b"a"

    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.5)
    receiver.answer = drip
    with pytest.raises(TryLater, match="No answer within"):
        post(receiver.url, b"{}", {})


def test_an_endless_answer_is_not_read(receiver):
    written = itertools.count()

    def flood(post):
        yield b"HTTP/1.1 200 OK\r\n\r\n"
        while next(written) < 1000:
            yield b"a" * 1_000_000

    receiver.answer = flood
    post(receiver.url, b"{}", {})
    assert next(written) < 50  # what the sockets' buffers hold


def test_an_answer_that_is_no_http_is_tried_again_and_not_shown(receiver):
    receiver.answer = lambda post: iter([b"internal secret\r\n\r\n"])
    with pytest.raises(TryLater) as failure:
        post(receiver.url, b"{}", {})
    assert "secret" not in str(failure.value)


def test_a_certificate_must_be_trusted_and_name_the_host(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    name = ["-subj", "/CN=test", "-addext", "subjectAltName=DNS:localhost"]
    new_key = ["-newkey", "ed25519", "-nodes", "-keyout", key]
    subprocess.run(
        [needs_program("openssl"), "req", "-x509", *name, *new_key, "-out", certificate], check=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Receiver(tls) as receiver:
        by_name = f"https://localhost:{receiver.port}/"
        with pytest.raises(Unavailable, match="self-signed"):
            post(by_name, b"1", {})
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        http._pool.cache_clear()
        with pytest.raises(Unavailable, match="mismatch"):
            post(receiver.url, b"2", {})
        post(by_name, b"3", {})
    http._pool.cache_clear()
    assert [post.body for post in receiver.posts] == [b"3"]
