"""No request gets a 500, or hangs."""

import json
import subprocess
import sys
from base64 import b64encode
from random import Random
from urllib.parse import urlencode

import pytest
from django.db import transaction
from drf_spectacular.generators import SchemaGenerator

from tests.fuzz.mutation import mutated, tokens_of
from tests.fuzz.targets import PAYLOADS, SQUARE, TARGETS
from tests.support.effort import EFFORT

# Nothing here may send a request elsewhere. So no worker runs, and an action is fuzzed only once it is listed.
HARMLESS = (
    r"^/api/(publish/.*|\w+/(\{id\}/)?((acknowledge|changes|import|latest|log|pause|preview|start|table)/)?)$"
)
UNREACHED = "127.0.0.1:9"
ROWS = {
    "topics": {"name": "/m"},
    "devices": {"name": "d"},
    "zones": {"name": "yard", "geojson": SQUARE},
    "schedules": {"name": "office", "timezone": "Europe/Oslo", "times": ["Mon-Fri 08:00-17:00"]},
    "event_types": {"name": "hot"},
    "condition_variables": {"name": "a", "variable": "a : /m.a"},
    "requested_data": {"name": "r", "destination_url": "$EVENT$", "payload": {"a": "/m.a"}},
    "triggers": {"key": "t", "condition": "a > 1", "condition_variables": ["@condition_variables"]},
    "events": {"event_type": "@event_types"},
    "pose_sources": {"name": "gps"},
    "poses": {"lat": 1, "lon": 2},
    "notifications": {"name": "n", "service_url": f"json://{UNREACHED}/"},
    "mutes": {"device": "d", "until": "2100-01-01T00:00:00Z"},
    "streams": {"statement": 'CREATE STREAM s INTO "/out" ON SELECT a FROM "/m"'},
    "generators": {"key": "g", "kind": "datagen", "config": {"topic": "/g", "columns": {"n": "INT"}}},
    "mqtt_brokers": {"name": "b", "address": f"mqtt://{UNREACHED}"},
    "mqtt_subscriptions": {"broker": "@mqtt_brokers", "filter": "a/b"},
    "boards": {"name": "b", "charts": ["/m.a"]},
    "asset_models": {"name": "pump"},
    "asset_trees": {"name": "site"},
    "assets": {"name": "p1", "model": "pump"},
}
ODD_TEXTS = [
    "",
    " ",
    "\0",
    "a\0b",
    "²",
    "x" * 60_000,
    "9" * 30,
    "-1",
    "1e999",
    "NaN",
    "http://[",
    "0001-01-01T00:00+23:59",
]
ODD_TEXTS += [
    "9999-12-31T23:59-23:59",
    b64encode(b"p=" + b"9" * 30).decode(),
    b64encode(b"p=\0&o=1&r=1").decode(),
]
ODD_VALUES = [*ODD_TEXTS, "\ud800", None, True, -1, 2**63, 10**400, 1e308, [], {}]
ODD_VALUES += [shape for one in ("\0", "\ud800", None, 2**63, {}, []) for shape in ([one], {"a": one})] + [
    {"\0": 1}
]


def create_rows(post):
    urls = {}
    for name, row in ROWS.items():
        text = json.dumps(row)
        for other, url in urls.items():
            text = text.replace(f'"@{other}"', json.dumps(url))
        answer = post(f"/api/{name}/", json.loads(text))
        assert answer.status_code == 201, answer.text
        urls[name] = answer.json()["url"]
    return urls


def check_none_crashes(api, requests):
    """Of a seeded sample. Each request meets the same rows."""
    found = set()
    for method, url, body in Random(1).sample(requests, min(len(requests), 150 * EFFORT)):
        with transaction.atomic():
            try:
                status = api.generic(method, url, json.dumps(body), "application/json").status_code
                assert status < 500, status
            except Exception as error:
                found.add(f"{method} {url[:100]} {ascii(body)[:100]}: {ascii(error)[:100]}")
            transaction.set_rollback(True)
    assert not found, "\n".join(sorted(found))


def test_no_value_in_a_field_or_a_parameter_crashes(api):
    urls, schema = create_rows(api.post), SchemaGenerator().get_schema(public=True)
    requests = []
    for path, operations in schema["paths"].items():
        name = path.split("/")[2]
        url = path.replace(f"/api/{name}/{{id}}/", urls.get(name, f"/api/{name}/1/"))
        if "get" in operations:
            names = [
                each["name"] for each in operations["get"].get("parameters", []) if each["in"] == "query"
            ]
            requests += [
                ("GET", f"{url}?{urlencode({key: text})}", None) for key in names for text in ODD_TEXTS
            ]
            requests += [
                ("GET", path.replace("{id}", key), None) for key in ("%00", "9" * 30) if "{id}" in path
            ]
        if "patch" in operations:
            reference = operations["patch"]["requestBody"]["content"]["application/json"]["schema"]["$ref"]
            fields = schema["components"]["schemas"][reference.rpartition("/")[2]]["properties"]
            requests += [("PATCH", url, {field: value}) for field in fields for value in ODD_VALUES]
    assert len(requests) > 3000
    check_none_crashes(api, requests)


def test_no_query_or_write_crashes(api, cacher):
    api.post("/api/publish/db/m", PAYLOADS)
    api.post("/write?db=db", "c,host=a a=1,b=2i", content_type="text/plain")
    cacher.step()
    seeds, random = TARGETS["statement"].seeds, Random(1)
    seeds = [
        *seeds,
        "SELECT a * b, device FROM m WHERE a > 0",
        "SELECT mean(a), median(*) FROM m, c WHERE time > now() - 1m GROUP BY time(10s), b fill(linear)",
    ]
    vocabulary = tokens_of(seeds)
    asked = [{"q": mutated(random.choice(seeds), vocabulary, random)} for _ in range(150 * EFFORT)]
    for name in ("db", "rp", "epoch", "params", "chunk_size", "precision", "bucket"):
        asked += [{"q": seed, name: text} for seed in seeds[::3] for text in ODD_TEXTS]
    usual = {"db": "db", "params": '{"p": 1}', "chunked": "true"}
    requests = [("POST", f"/query?{urlencode(usual | each)}", None) for each in asked]
    requests += [
        ("POST", f"{path}?{urlencode(each)}", None)
        for each in asked[-300::3]
        for path in ("/write", "/api/v2/write")
    ]
    check_none_crashes(api, requests)


@pytest.mark.faults
@pytest.mark.long
@pytest.mark.timeout(300 * EFFORT)
def test_schemathesis_finds_no_server_error(system):
    system.web()
    create_rows(lambda path, row: system.http.post(path, json=row))
    options = {
        "header": f"Authorization: Token {system.token}",
        "include-path-regex": HARMLESS,
        "checks": "not_a_server_error",
        "phases": "fuzzing",
        "max-examples": 3 * EFFORT,
        "seed": 1,
        "request-timeout": 30,
        "max-redirects": 0,
        "generation-database": "none",
        "suppress-health-check": "all",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{system.url}/api/schema/"]
    command += [f"--{name}={value}" for name, value in options.items()]
    done = subprocess.run(command, cwd=system.folder, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0 and "generated" in done.stdout
    assert "Traceback" not in system.output
