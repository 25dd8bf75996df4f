import pytest

from tests.support.services import wait_until

pytestmark = [pytest.mark.faults, pytest.mark.long]
HOSTS = range(50)


def lines(*seconds):
    return "\n".join(f"cpu,host=h{host} v={host + second}i {second}" for second in seconds for host in HOSTS)


def test_kill_9_inside_a_window_and_retried_writes_change_no_row(system):
    def query(statement):
        answer = system.http.post("/query", params={"db": "db", "epoch": "s", "q": statement})
        (result,) = answer.json()["results"]
        assert "error" not in result
        return result.get("series", [])

    def write(body):
        assert system.http.post("/write?db=db&precision=s", content=body).status_code == 204

    def stream():
        return system.http.get("/api/streams/").json()["results"][0]

    system.up()
    query("CREATE DATABASE db")
    query(
        "CREATE STREAM s INTO out ON SELECT count(v), sum(v), median(v) FROM cpu GROUP BY time(1h), host DELAY 0s"
    )
    write(lines(10, 20))
    wait_until(lambda: stream()["points"] == 100, "the first points", timeout=120)
    write(lines(30))
    system.kill("message_cacher")
    write(lines(20, 30))
    wait_until(lambda: stream()["points"] == 250, "the cacher to come back", timeout=120)
    write(lines(40))
    system.kill_all()
    system.up()
    write(lines(10, 40, 50, 3600))
    wait_until(lambda: stream()["rows"] == 50, "the rows", timeout=120)

    rows = {
        series["tags"]["host"]: series
        for series in query("SELECT count_v, sum_v, median_v FROM out GROUP BY *")
    }
    assert {host: series["values"] for host, series in rows.items()} == {
        f"h{host}": [[0, 5, 5 * host + 150, host + 30]] for host in HOSTS
    }
    assert (stream()["late_points"], stream()["corrected_rows"]) == (0, 0)
