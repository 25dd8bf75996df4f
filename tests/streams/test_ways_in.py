"""Statements, the API, the admin, rules files and the factory all make the same stream."""

import json
import re

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command

from infrastructure.errors import InputError
from streams.factories import StreamFactory
from streams.language.parser import parse_statements
from streams.loading import load_streams
from streams.models import Stream
from streams.statements import create_stream, drop_stream, show_streams
from telemetry.models import Topic
from tests.streams.live import live  # noqa: F401
from workbench.rules.applying import apply_rules
from workbench.rules.exporting import export_rules
from workbench.rules.reader import read_rules
from workbench.rules.yaml_reader import parse_yaml

# ruff: noqa: F811

pytestmark = pytest.mark.django_db
GOOD = 'CREATE STREAM s INTO "/b" ON SELECT sum(v) FROM "/a" GROUP BY time(1m)'


def parsed(text):
    return parse_statements(text)[0]


def apply(text, **options):
    return apply_rules(read_rules(parse_yaml(text, "rules.yaml")), **options).changes


def shown(text="SHOW STREAMS"):
    (series,) = show_streams(parsed(text))
    return [dict(zip(series["columns"], row, strict=True)) for row in series.get("values", [])]


@pytest.fixture(params=["statement", "api", "admin", "rules", "factory"])
def submit(request):
    """Returns the refusal, if there is one."""

    def submit(statement):
        try:
            match request.param:
                case "statement":
                    create_stream(parsed(statement))
                case "rules":
                    apply(json.dumps({"streams": [statement]}))
                case "factory":
                    StreamFactory(statement=statement)
                case "api":
                    answer = request.getfixturevalue("api").post("/api/streams/", {"statement": statement})
                    return answer.json()["statement"][0] if answer.status_code == 400 else None
                case "admin":
                    form = {"statement": statement, "is_active": "on"}
                    answer = request.getfixturevalue("admin_client").post("/admin/streams/stream/add/", form)
                    return (
                        answer.context["adminform"].errors["statement"][0]
                        if answer.status_code == 200
                        else None
                    )
        except (InputError, ValidationError) as refusal:
            return str(refusal)
        return None

    return submit


def test_every_way_in_agrees(submit):
    assert submit(GOOD) is None
    assert Stream.objects.values_list("name", "source", "target", "statement").get() == (
        "s",
        "/a",
        "/b",
        GOOD,
    )
    assert "takes no LIMIT at line 1, char 72" in submit(f"{GOOD} LIMIT 1")
    assert "cycle" in submit('CREATE STREAM back INTO "/a" ON SELECT * FROM "/b" WHERE v > 1')
    Topic.objects.create(name="/c_d")
    assert "on Pulsar" in submit('CREATE STREAM clash INTO "/c/d" ON SELECT * FROM "/b" WHERE v > 1')
    assert [rule.name for rule in load_streams()] == ["s"]


def test_the_shared_cases_pass(shared, capsys):
    call_command("test", str(shared / "cases" / "streams.yaml"))
    assert "8 passed" in "".join(capsys.readouterr())


def test_the_opengemini_statement_runs_unchanged(shared, live):
    page = (shared / "reference" / "opengemini-streams.txt").read_text()
    create_stream(parsed(re.search("^CREATE STREAM test .*", page, re.MULTILINE)[0]))
    lines = (
        f"cpu,cpu=cpu0,host=a usage_user={v} {time}"
        for v, time in ((1, 10), (2, 79), (4, 59), (8, 80), (16, 58))
    )
    live.write(*lines, database="telegraf")
    assert live.rows("/db0/cpu1") == [(0, {"cpu": "cpu0", "host": "a", "sum_usage_user": 5})]
    assert shown() == [
        {
            "database": "db0",
            "retention": "autogen",
            "measurement": "cpu1",
            "Name": "test",
            "source measurement": "telegraf.autogen.cpu",
            "dimensions": "cpu,host",
            "calls": "sum(usage_user) AS sum_usage_user",
            "interval": "1m0s",
            "delay": "20s",
            "condition": "",
        }
    ]
    assert (len(shown("SHOW STREAMS ON db0")), shown("SHOW STREAMS ON other")) == (1, [])
    drop_stream(parsed("DROP STREAM test"))
    assert shown() == []


def test_the_requests_database_is_written_into_the_statement():
    _, statement, _ = parse_statements(
        "SHOW STREAMS; create stream s into week.b on select v from a where v>1; SHOW STREAMS"
    )
    create_stream(statement, 'my "db"')
    stream = Stream.objects.get()
    assert (
        stream.statement
        == r'create stream s into "my \"db\""."week"."b" on select v from "my \"db\"".."a" where v>1'
    )
    assert (stream.source, shown()[0]["condition"]) == ('/my "db"/a', '"v" > 1')


def test_creating_a_stream_again_does_nothing_unless_it_differs():
    create_stream(parsed(GOOD))
    create_stream(parsed(GOOD.replace("1m", "60s")))
    with pytest.raises(InputError, match="exists already"):
        create_stream(parsed(GOOD.replace("1m", "2m")))
    with pytest.raises(InputError, match="stream not found: ss. Did you mean"):
        drop_stream(parsed("DROP STREAM ss"))


def test_a_stream_that_was_dropped_and_created_again_starts_afresh(live):
    statement = parsed("CREATE STREAM s INTO out ON SELECT sum(v) FROM m GROUP BY time(1m) DELAY 0s")
    create_stream(statement, "db")
    live.write("m v=1 10")
    drop_stream(parsed("DROP STREAM s"))
    create_stream(statement, "db")
    live.write("m v=2 20", "m v=0 60")
    assert live.rows() == [(0, {"sum_v": 2})]


def test_switching_on_cannot_close_a_cycle():
    StreamFactory(source="/a", target="/b", is_active=False)
    StreamFactory(source="/b", target="/a")
    with pytest.raises(ValidationError, match="cycle"):
        Stream.objects.update(is_active=True)


def test_the_api_changes_and_deletes(api):
    assert api.post("/api/streams/", {"name": "other", "statement": GOOD}).status_code == 400
    stream = api.post("/api/streams/", {"name": "s", "statement": GOOD}).json()
    changed = api.put(stream["url"], stream | {"statement": GOOD.replace(" s ", " t ")}).json()
    assert (changed["name"], changed["points"], changed["lag_seconds"]) == ("t", 0, None)
    assert api.delete(stream["url"]).status_code == 204


RULES = f"""
streams:
  - {GOOD}
  - statement: |
      CREATE STREAM t INTO db..c
      ON SELECT v FROM "/b" WHERE v > 1
    is_active: no
    forward_url: http://127.0.0.1:8086
    forward_credentials: ann:hunter2
"""


def test_an_export_applies_back_with_no_change_and_no_secret():
    assert len(apply(RULES)) == 2
    exported = export_rules()
    assert "hunter2" not in exported
    assert (apply(RULES), apply(exported)) == ([], [])
    assert Stream.objects.get(name="t").forward_credentials == "ann:hunter2"
    with pytest.raises(InputError, match="none are stored for this URL"):
        apply(exported.replace("8086", "8087"))
    apply(f"streams: ['{GOOD}']", prune=True)
    assert Stream.objects.get().name == "s"


def test_a_rules_file_names_the_line_of_a_bad_statement():
    with pytest.raises(InputError, match="rules.yaml:4: .*found FORM, .* at line 2, char 13"):
        apply(RULES.replace("v FROM", "v FORM"))
