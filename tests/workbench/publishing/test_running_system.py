import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.core.management import call_command

from infrastructure.errors import InputError
from tests.support.services import free_port, wait_until
from tests.support.system import System
from tests.telemetry.files.logs.support import write_json_mcap
from tests.workbench import machine_temperature
from workbench.publishing import sending

RULES = f"""{machine_temperature.RULES}
  - {{key: remote, variables: {{t: /far away.temp}}, condition: t > 90}}
  - {{key: points, variables: {{t: /db/cpu.temp}}, condition: t > 90}}
  - {{key: trucks, variables: {{v: /trucks.v}}, condition: v < 11, hold: 30s}}
  - {{key: vans, variables: {{v: /vans.v}}, condition: v < 11, hold: 30s}}
  - {{key: flying, variables: {{landed: /drone.landed}}, condition: landed == 0, fire: once}}
  - {{key: both, variables: {{a: /rover/a.v, b: /rover/b.v}}, condition: a and b}}
topics:
  /far away: {{device_field: id}}
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with System(tmp_path_factory.mktemp("system")) as system:
        (system.folder / "rules.yaml").write_text(RULES)
        system.run("apply", "rules.yaml")
        system.up()
        yield system


@pytest.fixture
def send(tmp_path):
    def send(url, token, topic="/m", content="ts,temp\n1767225600,95\n", name="log.csv"):
        (tmp_path / name).write_text(content)
        call_command("publish", topic, str(tmp_path / name), "--url", url, f"--token={token}")

    return send


def events_after(system, count, topic, trigger):
    def is_taken():
        topics = system.http.get("/api/topics/", params={"name": topic}).json()["results"]
        return topics and topics[0]["messages"] == count

    wait_until(is_taken, f"{count} messages on {topic}")
    return system.http.get("/api/events/", params={"trigger": trigger}).json()["results"]


@pytest.mark.long
def test_a_real_sensor_file_gives_the_same_events_live(running, shared):
    path = shared / "data/machine_temperature.csv"
    assert "Sent 22,695 rows to /machine." in running.run("publish", "/machine", path).stderr
    events = events_after(running, 22_695, "/machine", "cold")
    keys = ("start_datetime", "fired_datetime", "end_datetime")
    found = sorted(machine_temperature.moments(event, *keys) for event in events)
    assert found == machine_temperature.expected_events(path)


def test_a_remote_servers_settings_and_spellings_are_used(running, send):
    send(running.url, running.token, "/far away", "Date,ID,TEMP\n25/01/2026 10:00,1.10,95\n")
    (event,) = events_after(running, 1, "/far away", "remote")
    assert (event["device"], event["fired_datetime"]) == ("1.10", "2026-01-25T10:00:00Z")


@pytest.mark.parametrize(
    ("name", "scope", "field"), [("trucks", "admin", "truck"), ("vans", "publish", "device")]
)
def test_devices_that_the_file_shows_are_told_apart_from_the_first_row(running, send, name, scope, field):
    rows = [f"25.01.2026 10:0{n},T1,{10 if n < 2 else 11.5}\n25.01.2026 10:0{n},T2,14.5\n" for n in range(8)]
    token = running.run("token", "--scope", scope).stdout.strip()
    send(running.url, token, f"/{name}", "Zeit,truck,v\n" + "".join(rows))
    (event,) = events_after(running, 16, f"/{name}", name)
    assert (event["device"], event["fired_datetime"]) == ("T1", "2026-01-25T10:00:30Z")
    assert (
        running.http.get("/api/topics/", params={"name": f"/{name}"}).json()["results"][0]["device_field"]
        == field
    )


def test_a_clock_that_counts_from_boot_needs_a_token_that_may_set_its_unit(running, send):
    content = "TimeUS,landed\n19501444,1\n22673775,0\n23822439,1\n"
    with pytest.raises(InputError, match="needs the time_unit us"):
        send(running.url, running.run("token", "--scope", "publish").stdout.strip(), "/drone", content)
    send(running.url, running.token, "/drone", content)
    (event,) = events_after(running, 3, "/drone", "flying")
    assert event["end_datetime"] == "1970-01-01T00:00:23.822439Z"


def test_a_token_that_may_only_publish_sends_points(running, send, capsys):
    token = running.run("token", "--scope", "publish").stdout.strip()
    send(running.url, token, "/db/cpu", "cpu,host=a temp=95 1767225600000000000", "log.lp")
    assert [event["device"] for event in events_after(running, 1, "/db/cpu", "points")] == ["host=a"]
    assert "may not read the topic's settings" in capsys.readouterr().err


def test_a_wrong_token_or_address_is_named_at_once(running, send):
    with pytest.raises(InputError, match="answered 401"):
        send(running.url, "wrong")
    with pytest.raises(InputError, match="Cannot reach http://127.0.0.1"):
        send(f"http://127.0.0.1:{free_port()}", running.token)
    with pytest.raises(InputError, match="--url is the server's address"):
        send("localhost:8000", running.token)


def test_a_busy_server_gets_the_same_batch_again_when_it_asks(send, monkeypatch):
    posts, waits = [], []

    class Busy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            posts.append((self.headers["Idempotency-Key"], json.loads(body)))
            if len(posts) != 2:  # the second gets no answer at all
                self.send_response(503 if len(posts) == 1 else 202)
                self.send_header("Retry-After", "7")
                self.end_headers()

    monkeypatch.setattr(sending, "sleep", waits.append)
    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        send(f"http://127.0.0.1:{server.server_port}", "token")
        server.shutdown()
    assert posts == [(posts[0][0], [{"ts": 1767225600, "temp": 95}])] * 3
    assert waits == [7, 0.4]


def test_a_log_is_published_over_http_as_one_device(running, tmp_path):
    rows = [(0, "/rover/a", {"v": 1, "device_id": 7}), (1, "/rover/b", {"v": 1}), (2, "/rover/a", {"v": 0})]
    path = write_json_mcap(tmp_path / "monday.mcap", [*rows, (3, "/rover/a", {"v": 1})])
    call_command("publish", str(path), "--url", running.url, f"--token={running.token}")
    events = events_after(running, 3, "/rover/a", "both")
    assert [event["device"] for event in events] == ["monday"] * 2
