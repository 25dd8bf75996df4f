"""InfluxDB's own clients, against a running Tidegate."""

import gzip
import json
import subprocess
import time

import httpx
import pytest
from influxdb import InfluxDBClient
from influxdb.exceptions import InfluxDBClientError
from influxdb_client import InfluxDBClient as SecondClient
from influxdb_client import Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from tests.support.services import needs_program, wait_until
from tests.support.system import System

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def tidegate(tmp_path_factory):
    with System(tmp_path_factory.mktemp("clients")) as system:
        system.up()
        system.http.post("/write?db=ready", content="m v=1")
        wait_until(lambda: values(system, "SELECT v FROM ready..m"), "the cacher")
        yield system


def values(system, statement):
    result = system.http.get("/query", params={"q": statement, "epoch": "s"}).json()["results"][0]
    return [row for table in result.get("series", []) for row in table["values"]]


def test_the_influx_shell(tidegate):
    def shell(*lines):
        login = [
            "-host",
            "127.0.0.1",
            "-port",
            str(tidegate.port),
            "-username",
            "me",
            "-password",
            tidegate.token,
        ]
        command = [
            needs_program("influx"),
            *login,
            "-format",
            "csv",
            "-precision",
            "s",
            "-execute",
            "\n".join(lines),
        ]
        done = subprocess.run(command, capture_output=True, text=True, env={"HOME": str(tidegate.folder)})
        return (done.stdout + done.stderr).splitlines()

    shell("CREATE DATABASE shell", "USE shell", "INSERT cpu,host=a v=1.5 60", "INSERT cpu,host=a v=3 61")

    assert shell("SELECT mean(v) FROM shell..cpu WHERE time < 2m GROUP BY time(1m), host") == [
        "name,tags,time,mean",
        "cpu,host=a,60,2.25",
    ]
    assert "found FORM" in shell("SELECT v FORM cpu")[0]
    assert shell("CREATE STREAM s INTO shell..out ON SELECT sum(v) FROM shell..cpu GROUP BY time(1m)") == []
    assert "shell,autogen,out,s,shell.autogen.cpu" in shell("SHOW STREAMS ON shell")[1]
    assert shell("DROP STREAM s") == []


def test_the_influxdb_package(tidegate):
    client = InfluxDBClient("127.0.0.1", tidegate.port, "me", tidegate.token, "first", gzip=True)
    client.create_database("first")
    fields = {"temp": 21.5, "count": 3, "on": True, "note": 'a "b",\\ c'}
    point = {"measurement": "the room", "tags": {"floor": "1, east"}, "time": "2026-01-05T10:00:00Z"}

    assert client.ping().startswith("1.8")
    assert client.write_points([point | {"fields": fields}])
    found = client.query('SELECT * FROM "the room" WHERE floor = $floor', bind_params={"floor": "1, east"})
    assert list(found.get_points()) == [{"time": point["time"], "floor": "1, east", **fields}]
    assert {"name": "first"} in client.get_list_database()
    assert client.get_list_measurements() == [{"name": "the room"}]
    assert len(list(client.query('SELECT temp FROM "the room"', chunked=True))) == 1
    with pytest.raises(InfluxDBClientError, match="undefined function"):
        client.query("SELECT nothing(temp) FROM room")
    client.close()


def test_the_influxdb_client_package(tidegate):
    with SecondClient(tidegate.url, token=tidegate.token, org="-", enable_gzip=True) as client:
        writer = client.write_api(SYNCHRONOUS)

        assert client.ping()
        assert client.health().status == "pass"
        writer.write("second/autogen", record=Point("pump").tag("id", "p1").field("rpm", 900).time(5, "s"))
        with pytest.raises(ApiException) as refused:
            writer.write("second", record="pump rpm=")

    assert "missing field value" in refused.value.message
    assert values(tidegate, "SELECT rpm, id FROM second..pump") == [[5, 900, "p1"]]


def test_a_write_as_telegraf_sends_it_is_rolled_up_once_though_retried(tidegate):
    statement = (
        "CREATE STREAM t INTO telegraf..cpu1 ON SELECT sum(usage_user) FROM telegraf..cpu "
        "GROUP BY time(1m), host DELAY 20s"
    )
    assert tidegate.http.post("/query", data={"q": statement}).json() == {"results": [{"statement_id": 0}]}
    start = int(time.time()) // 60 * 60 - 600
    lines = [
        f"cpu,cpu=cpu0,host=a usage_user={n},usage_idle=0 {start + 10 * n}000000000\n" for n in range(10)
    ]
    lines.append(f'system,host=a uptime=5u,uptime_format="1 day,  0:05" {start}000000000\n')
    token = tidegate.run("token", "telegraf", "--scope", "publish").stdout.strip()

    with httpx.Client(base_url=tidegate.url, auth=("telegraf", token), trust_env=False) as telegraf:
        assert telegraf.post("/query", data={"q": 'CREATE DATABASE "telegraf"'}).status_code == 200
        for batch in (lines[:4], lines[:4], lines[4:]):
            body = gzip.compress("".join(batch).encode())
            headers = {"Content-Encoding": "gzip", "Content-Type": "text/plain; charset=utf-8"}
            answer = telegraf.post(
                "/write?db=telegraf", content=iter([body[:20], body[20:]]), headers=headers
            )
            assert (answer.request.headers["Transfer-Encoding"], answer.status_code) == ("chunked", 204)

    assert values(tidegate, "SELECT * FROM telegraf..system") == [[start, "a", 5, "1 day,  0:05"]]
    assert values(tidegate, "SELECT sum_usage_user FROM telegraf..cpu1")[0] == [start, 15]
    assert token not in tidegate.output


@pytest.mark.long
def test_the_query_command_and_an_export_that_a_backtest_reads(tidegate):
    tidegate.http.post("/api/publish/robot/status", json={"robot": "r2", "ts": 1767607200, "volts": 11.1})
    wait_until(lambda: values(tidegate, 'SELECT volts FROM "/robot/status"'), "the message")
    rules = "triggers: [{key: low, variables: {volts: /robot/status.volts}, condition: volts < 12}]"
    (tidegate.folder / "rules.yaml").write_text(rules)

    table = tidegate.run("query", 'SELECT robot, volts FROM "/robot/status"').stdout
    tidegate.run("export_history", "--output", "all.jsonl")
    [event] = tidegate.run("backtest", "rules.yaml", "all.jsonl", "--format", "jsonl").stdout.splitlines()

    assert table.splitlines()[::2] == [
        "time                  robot  volts",
        "2026-01-05T10:00:00Z  r2     11.1",
    ]
    assert (json.loads(event)["device"], json.loads(event)["fired"]) == ("r2", "2026-01-05T10:00:00Z")
