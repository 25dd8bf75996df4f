"""A write is never redirected."""

import subprocess

import httpx
import pytest

from tests.support.services import needs_program
from tests.support.system import System


@pytest.fixture(scope="module")
def behind_tls(tmp_path_factory):
    with System(tmp_path_factory.mktemp("tls"), TIDEGATE_URL="https://gate.example.org") as system:
        system.web()
        yield system


@pytest.mark.parametrize(
    ("path", "body", "key"),
    [
        ("/write?db=plant", "pump rpm=9", "error"),
        ("/write?db=plant&p={token}", "pump rpm=9", "error"),
        ("/api/v2/write?bucket=plant", "pump rpm=9", "message"),
        ("/query?q=CREATE+DATABASE+plant", "", "error"),
        ("/api/publish/pump", "{}", "detail"),
        ("/api/event_types/", '{"name": "Hot"}', "detail"),
    ],
)
def test_a_write_without_tls_is_told_to_come_again(behind_tls, path, body, key):
    url, headers = behind_tls.url + path.format(token=behind_tls.token), {"Content-Type": "application/json"}
    if "{token}" not in path:
        headers["Authorization"] = f"Token {behind_tls.token}"

    def post(**more):
        return httpx.post(url, content=body, headers=headers | more, trust_env=False, verify=False)

    plain = post()
    assert plain.status_code == 503 and "https://gate.example.org" in plain.json()[key]
    assert post(X_Forwarded_Proto="https").status_code == 503
    assert post(**{"X-Forwarded-Proto": "https"}).is_success


def test_curl_fails_on_a_write_without_tls(behind_tls):
    options = ["-fs", "--noproxy", "*", "-u", f"me:{behind_tls.token}", "-d", "pump rpm=9"]
    assert subprocess.run([needs_program("curl"), *options, f"{behind_tls.url}/write?db=a"]).returncode == 22


def test_a_read_without_tls_is_redirected(behind_tls):
    assert behind_tls.http.get("/api/topics/").headers["Location"] == "https://gate.example.org/api/topics/"
