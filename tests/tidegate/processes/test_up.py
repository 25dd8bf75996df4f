import json
import re
import signal
import socket
import stat
import time

import httpx
import pytest

from tests.servers.mosquitto import Mosquitto
from tests.support.services import free_port, needs_program, wait_until
from tests.support.system import System


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with System(tmp_path_factory.mktemp("up"), migrates=True) as system:
        system.up()
        yield system


def test_the_first_run_prints_a_password_that_opens_a_styled_admin(running, page):
    page.goto(running.url)
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", re.search(r"password: (\w+)", running.output)[1])
    page.click("button[type=submit]")
    page.wait_for_url(f"{running.url}/admin/")
    assert "Inter" in page.evaluate("getComputedStyle(document.body).fontFamily")


def test_it_listens_on_loopback_and_only_under_its_own_names(running):
    assert running.listening() == {("127.0.0.1", running.port)}
    assert running.http.get("/api/topics/").status_code == 200
    refused = running.http.get("/api/topics/", headers={"Host": "other.example"})
    assert refused.status_code == 400 and "TIDEGATE_URL" in refused.text
    assert running.http.get("/healthz", headers={"Host": "other.example"}).status_code == 200


def test_the_api_reads_a_chunked_body_up_to_the_limit(running):
    def post(*chunks):
        return running.http.post(
            "/api/topics/", content=iter(chunks), headers={"Content-Type": "application/json"}
        )

    assert post(b'{"name":', b'"/chunked"}').json()["name"] == "/chunked"
    assert post(b" " * 10_000_001).status_code == 413


def test_the_data_folder_is_private(running):
    modes = {
        path.name: stat.S_IMODE(path.stat().st_mode) for path in [running.home, *running.home.rglob("*")]
    }
    assert len(modes) > 3 and not [name for name, mode in modes.items() if mode & 0o077]


def test_no_token_reaches_the_log(running):
    running.http.get(f"/api/{running.token}/?p={running.token}")
    wait_until(lambda: "/api/tg_***" in running.output)
    assert running.token not in running.output


def test_a_second_up_on_the_folder_is_refused(running):
    refused = running.run("up", "--port", free_port(), check=False)
    assert refused.returncode == 2 and refused.stderr.startswith("Tidegate is already running")


def test_a_port_in_use_is_explained_even_if_its_owner_would_share_it(system):
    with socket.create_server(("127.0.0.1", system.port), reuse_port=True):
        refused = system.run("up", "--port", system.port, check=False)
    assert refused.returncode == 2 and refused.stderr.startswith(f"Port {system.port} is already in use")
    assert refused.stdout == ""  # the password is kept for the run that works


def test_mqtt_runs_only_while_a_broker_is_active(running):
    def switch(is_active):
        running.http.patch(path, json={"is_active": is_active}).raise_for_status()

    def is_connected():
        return running.http.get(path).json()["health"]["state"] == "connected"

    needs_program("mosquitto")
    assert "Started mqtt" not in running.output
    with Mosquitto() as mosquitto:
        broker = running.http.post("/api/mqtt_brokers/", json={"name": "b", "address": mosquitto.address})
        path = f"/api/mqtt_brokers/{broker.json()['id']}/"
        for _ in range(2):
            switch(True)
            wait_until(is_connected)
            assert running.pid_of("mqtt") in running.pids()
            switch(False)
            wait_until(lambda: running.pid_of("mqtt") not in running.pids())
    assert running.output.count("Started mqtt") == 2 and "mqtt ended" not in running.output


@pytest.mark.faults
def test_each_process_that_dies_is_restarted(running):
    running.answers()
    count = len(running.pids())
    before = {name: running.pid_of(name) for name in ("web", "message_cacher", "worker")}
    for name in before:
        running.kill(name)
    wait_until(lambda: all(running.pid_of(name) != pid for name, pid in before.items()))
    wait_until(lambda: running.answers() and len(running.pids()) == count)


@pytest.mark.faults
def test_however_it_is_ended_it_leaves_nothing_running_and_starts_again(system):
    for ending, status in [(signal.SIGKILL, -9), (signal.SIGTERM, 0), (signal.SIGINT, 0)]:
        up = system.up()
        up.send_signal(ending)
        assert up.wait(30) == status
        if ending == signal.SIGKILL:
            wait_until(lambda: not system.pids(), "the orphans to stop")
        assert not system.pids()
    assert system.output.count("password:") == 1 and "Traceback" not in system.output


@pytest.mark.faults
def test_the_web_server_alone_leaves_no_worker_behind(system):
    system.web("--workers", 2).kill()
    wait_until(lambda: not system.pids(), "its workers to stop")


def test_behind_a_tls_proxy_plain_requests_are_redirected_and_cookies_are_secure(system):
    system.environment["TIDEGATE_URL"] = "https://gate.example.org"
    system.web()
    with httpx.Client(base_url=system.url, headers={"Host": "gate.example.org"}, trust_env=False) as proxy:
        assert proxy.get("/admin/login/").headers["Location"] == "https://gate.example.org/admin/login/"
        login = proxy.get("/admin/login/", headers={"X-Forwarded-Proto": "https"})
    assert "Secure" in login.headers["Set-Cookie"] and "Strict-Transport-Security" in login.headers


@pytest.mark.long
@pytest.mark.faults
def test_a_receiver_that_was_down_gets_every_webhook_though_the_worker_was_killed(running, receiver):
    trigger = {"key": "hook", "variables": {"n": "/hook.n"}, "condition": "n >= 0"}
    trigger["requested_data"] = [{"destination_url": receiver.url, "payload": {"n": "/hook.n"}}]
    (running.folder / "rules.yaml").write_text(json.dumps({"triggers": [trigger]}))
    running.run("apply", "rules.yaml")
    time.sleep(2)  # the longest that a new rule takes to apply
    receiver.stop()
    running.http.post("/api/publish/hook", json=[{"n": n} for n in range(50)]).raise_for_status()
    wait_until(lambda: "Cannot connect" in running.http.get("/api/deliveries/").text)

    def kill_once(post):
        if len(receiver.posts) == 20:
            running.kill("worker")
        return 200

    receiver.answer = kill_once
    receiver.start()
    wait_until(lambda: not running.http.get("/api/deliveries/?state=pending").json()["results"])
    keyed = {(post.json["n"], post.headers["Idempotency-Key"]) for post in receiver.posts}
    assert sorted(n for n, key in keyed) == list(range(50)) and len(receiver.posts) > 50
