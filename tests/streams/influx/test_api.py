import json
import random

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from cacher.live import Cacher
from gateways import limits
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import BusUnavailableError
from telemetry.models import Topic


@pytest.fixture
def cacher(db):
    cacher = Cacher()
    assert cacher.start()
    yield cacher
    cacher.close()


def write(api, body, path="/write?db=db", **headers):
    return api.post(path, body, content_type="text/plain", headers=headers)


def query(api, statement, **parameters):
    return api.get("/query", {"q": statement, "db": "db", **parameters})


def rows(api, statement, **parameters):
    return query(api, statement, **parameters).json()["results"][0]["series"][0]["values"]


def test_good_lines_beside_bad_ones_are_kept(api, cacher):
    answer = write(api, "m v=1 1\nm v=oops 2\nm v=3 3\nm")
    cacher.step()

    assert answer.status_code == 400
    assert answer.json() == {
        "error": "partial write: unable to parse 'm v=oops 2': invalid boolean: a string needs double quotes "
        "(line 2)\nunable to parse 'm': missing fields (line 4) dropped=2"
    }
    assert answer["X-Influxdb-Error"].startswith("partial write")
    assert rows(api, "SELECT v FROM m", epoch="ns") == [[1, 1], [3, 3]]


def test_a_value_sent_again_replaces_the_earlier_field_by_field(api, cacher):
    write(api, "m,a=1,b=2 v=1,w=1 5", "/write?db=db&precision=s")
    cacher.step()
    write(api, "m,b=2,a=1 v=2 5000", "/api/v2/write?bucket=db/autogen&precision=ms")
    cacher.step()

    assert rows(api, "SELECT v, w FROM m") == [["1970-01-01T00:00:05Z", 2, 1]]


@pytest.mark.parametrize(
    ("path", "headers", "error"),
    [
        ("/write", {}, "database is required"),
        ("/write?db=a/b", {}, "cannot hold a slash"),
        ("/write?db=a%00", {}, "is not a topic"),
        ("/write?db=tidegate", {}, "reserved"),
        ("/write?db=db&precision=days", {}, "invalid precision"),
        ("/write?db=db", {"Content-Encoding": "gzip"}, "not gzip"),
    ],
)
def test_a_bad_write_names_its_cause(api, path, headers, error):
    answer = write(api, "m v=1", path, **headers)

    assert answer.status_code == 400
    assert error in answer.json()["error"]


def test_a_write_with_too_many_lines_is_refused_whole(api):
    assert write(api, "m v=1\n" * 500_001).status_code == 413
    assert get_bus().backlog() == 0


def test_odd_statements_get_a_result_or_an_error(api, store):
    store(
        "db",
        [
            'm,h=a v=1.7e308,i=9223372036854775807i,s="x",b=t 1',
            'm,h=b v=1.7e308,i=1i,s=1,b="y" 1',
            "m v=-1 99",
        ],
    )
    chance = random.Random(1)
    huge = "9223372036854775807"
    fields = ["v", "i", "s", "b", "h", "*", "/./", "h::tag", '""', '"a[0].b"', "time", huge, "'x'", "1s"]
    calls = [
        "{}",
        "sum({})",
        "max({})",
        "last({})",
        "stddev({})",
        "median({})",
        "percentile({}, 50)",
        "count({})",
        *("derivative({})", "difference(last({}))", "moving_average(sum({}), 2)", "cumulative_sum({})"),
        *("elapsed({})", "integral({})", "distinct({})", "mode({})", "top({}, h, 2)", "increase({})"),
    ]
    clauses = [
        [
            "",
            f"WHERE time >= -{huge} AND time < -{huge} + 1w",
            "WHERE time >= 0 AND time < 2m",
            "WHERE v > i OR s =~ /x/",
        ],
        ["", "GROUP BY time(1m)", "GROUP BY time(1m), *", "GROUP BY time(5000w)", "GROUP BY s, b"],
        ["", "", "fill(linear)", "fill(previous)", "fill(1e300)", "fill(none)"],
        ["", "ORDER BY time DESC"],
        ["", "LIMIT 1", f"LIMIT {huge} OFFSET {huge}"],
    ]
    tables = 0
    for _ in range(150):
        terms = [
            chance.choice(calls).format(chance.choice(fields[: chance.choice([4, 99])])) for _ in range(2)
        ]
        column = chance.choice(["{}", "{}", "{}, {}", "{} * {}", "{} % 0", "{} * " + huge]).format(*terms)
        statement = f"SELECT {column} FROM m {' '.join(map(chance.choice, clauses))}"
        answer = query(api, statement, epoch=chance.choice(["", "ns"]))
        assert answer.status_code in (200, 400), statement
        tables += b'"series"' in answer.content

    assert tables > 15


def test_the_second_version_has_its_own_shape_of_error(api):
    assert write(api, "m", "/api/v2/write?bucket=db").json() == {
        "code": "invalid",
        "message": "unable to parse 'm': missing fields (line 1)",
    }


def test_overload_asks_the_client_to_try_again(api, monkeypatch):
    def refuse(entries):
        raise BusUnavailableError("The disk is full.")

    monkeypatch.setattr(get_bus(), "publish", refuse)
    answer = write(api, "m v=1")

    assert (answer.status_code, answer["Retry-After"], answer.json()) == (
        503,
        "5",
        {"error": "The disk is full."},
    )


@pytest.mark.parametrize(
    ("statement", "scopes"),
    [
        ("SHOW DATABASES", {"read", "admin"}),
        ("CREATE DATABASE db", {"publish", "admin"}),
        ("DROP STREAM s", {"admin"}),
        ("CREATE STREAM s INTO o ON SELECT sum(v) FROM m GROUP BY time(1m)", {"admin"}),
        ("CREATE DATABASE db; SHOW DATABASES", {"admin"}),
    ],
)
def test_each_statement_needs_its_scope(api_with, client, statement, scopes):
    statuses = {
        scope: query(api_with(scope), statement).status_code for scope in ("read", "publish", "admin")
    }

    assert statuses == {scope: 200 if scope in scopes else 403 for scope in statuses}
    assert query(client, statement).status_code == 401


def test_writing_needs_the_publish_scope_and_ping_needs_nothing(api_with, client, make_token):
    assert write(client, "m v=1").status_code == 401
    assert write(api_with("read"), "m v=1").status_code == 403
    assert write(client, "m v=1", f"/write?db=db&u=any&p={make_token('publish')}").status_code == 204
    assert client.head("/ping").status_code == 204
    assert client.get("/health").json()["status"] == "pass"


def test_a_link_cannot_drop_a_stream_for_a_logged_in_editor(client, user_with):
    client.force_login(user_with("editor"))

    assert query(client, "SHOW STREAMS").status_code == 200
    assert query(client, "DROP STREAM s").status_code == 403


@pytest.mark.parametrize(
    ("parameters", "error"),
    [
        ({"q": ""}, 'missing required parameter "q"'),
        ({"q": "SELECT v FORM m"}, "error parsing query: found FORM"),
        ({"q": "SHOW DATABASES", "epoch": "days"}, "invalid precision"),
        ({"q": "SHOW DATABASES", "params": "[1]"}, "must be a JSON object"),
    ],
)
def test_a_query_that_cannot_be_read_is_a_400(api, parameters, error):
    answer = api.get("/query", parameters)

    assert answer.status_code == 400
    assert error in answer.json()["error"]


def test_a_failed_statement_stops_those_after_it(api):
    assert query(api, "CREATE DATABASE x; SHOW TAG KEYS ON nowhere; CREATE DATABASE y").json()["results"] == [
        {"statement_id": 0},
        {"statement_id": 1, "error": "database not found: nowhere"},
        {"statement_id": 2, "error": "not executed"},
    ]
    assert rows(api, "SHOW DATABASES") == [["x"]]


def test_chunks_are_as_influxdb_sends_them(api, store, influxd):
    database, lines = influxd.new_database("db"), [f"m,h={n % 2} v={n} {n}" for n in range(5)]
    influxd.write(database, lines, precision="s")
    store(database, lines)
    asked = {
        "q": "SELECT v FROM m GROUP BY h; SELECT v FROM none",
        "db": "db",
        "chunked": "true",
        "chunk_size": 2,
    }

    ours, theirs = api.get("/query", asked).content, influxd.http.get("/query", params=asked).content

    assert list(map(json.loads, ours.splitlines())) == list(map(json.loads, theirs.splitlines()))


def test_a_measurement_whose_topic_clashes_on_pulsar_is_a_bad_line(api, monkeypatch):
    monkeypatch.setattr(limits, "_known", (0.0, {}))
    Topic.objects.create(name="/plant/pump/rpm")
    lines = "pump_rpm v=1\nfan/rpm v=1\nfan_rpm v=1"
    answer = api.post("/write?db=plant", lines, content_type="text/plain")
    error = answer.json()["error"]
    assert answer.status_code == 400 and error.startswith("partial write") and error.endswith("dropped=2")
    assert '"/plant/pump_rpm" and "/plant/pump/rpm"' in error and "(line 3)" in error


def test_queries_may_come_as_a_file(api):
    file = SimpleUploadedFile("queries.txt", "CREATE DATABASE dépôt;\r\nSHOW DATABASES".encode("utf-8-sig"))
    results = api.post("/query", {"q": file}, format="multipart").json()["results"]
    assert results[1]["series"][0]["values"] == [["dépôt"]]
