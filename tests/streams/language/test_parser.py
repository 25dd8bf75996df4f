import random

import pytest

from infrastructure.errors import InputError
from infrastructure.times import HOUR, MINUTE, SECOND
from streams.language import syntax as s
from streams.language.building import MAX_DEPTH
from streams.language.parser import MAX_STATEMENTS, MAX_TEXT_LENGTH, parse_statements
from streams.language.spelling import spell

GRAFANA = r"""SELECT mean("value") * 100 AS "%" FROM "autogen"."cpu" WHERE ("host"::tag =~ /^(a|b\/c)$/)
AND time >= 1500000ms and time <= now() GROUP BY time(1m, -5s), "host"::tag fill(-1)
ORDER BY time DESC LIMIT 10 OFFSET 2 SLIMIT 3 SOFFSET 1 tz('Europe/Berlin')"""


def one(text, parameters=None):
    (statement,) = parse_statements(text, parameters)
    return statement


def condition(text):
    return one(f"SELECT v FROM m WHERE {text}").condition


def test_a_grafana_query_keeps_every_clause():
    mean = s.Call("mean", (s.Name("value"),))
    assert one(GRAFANA) == s.Select(
        columns=(s.Column(s.Arithmetic("*", mean, s.Constant(100)), "%"),),
        sources=(s.Measurement("cpu", retention="autogen"),),
        condition=s.Logic(
            "AND",
            (
                s.Comparison("=~", s.Name("host", "tag"), s.Regex("^(a|b/c)$")),
                s.Comparison(">=", s.Name("time"), s.Duration(1500 * SECOND)),
                s.Comparison("<=", s.Name("time"), s.Call("now")),
            ),
        ),
        interval=s.Interval(MINUTE, 55 * SECOND),
        keys=(s.Name("host", "tag"),),
        fill=s.Fill(-1),
        descending=True,
        limit=10,
        offset=2,
        series_limit=3,
        series_offset=1,
        timezone="Europe/Berlin",
    )


@pytest.mark.parametrize(
    ("text", "statement"),
    [
        ("show streams", s.ShowStreams()),
        ('Show Streams On "my db"', s.ShowStreams("my db")),
        ("DROP STREAM test -- gone", s.DropStream("test")),
        ('CREATE /* as Telegraf does */ DATABASE "telegraf"', s.CreateDatabase("telegraf")),
        ("SHOW DATABASES;", s.ShowDatabases()),
        ('SHOW RETENTION POLICIES on "db"', s.ShowRetentionPolicies("db")),
        (
            "SHOW MEASUREMENTS WITH MEASUREMENT =~ /(?i)cpu/ LIMIT 100",
            s.ShowMeasurements(sources=(s.Measurement(s.Regex("(?i)cpu")),), limit=100),
        ),
        ("SHOW TAG KEYS ON db FROM cpu", s.ShowTagKeys("db", (s.Measurement("cpu"),))),
        ('SHOW TAG VALUES WITH KEY IN ("host", cpu)', s.ShowTagValues(keys=("host", "cpu"))),
        ("SHOW TAG VALUES WITH KEY !~ /^h/", s.ShowTagValues(keys=s.Regex("^h"), keys_excluded=True)),
        ("SHOW FIELD KEYS FROM a, b", s.ShowFieldKeys(sources=(s.Measurement("a"), s.Measurement("b")))),
    ],
)
def test_statements(text, statement):
    assert one(text) == statement


@pytest.mark.parametrize(
    ("name", "topic"),
    [
        ("cpu", "/given/cpu"),
        ("db.autogen.cpu", "/db/cpu"),
        ("db..cpu", "/db/cpu"),
        ('"db"."week"."cpu load"', "/db/week/cpu load"),
        ("week.cpu", "/given/week/cpu"),
        ('"/robot/status"', "/robot/status"),
    ],
)
def test_measurements_name_topics(name, topic):
    assert one(f"SELECT v FROM {name}").sources[0].topic("given") == topic


def test_a_semicolon_in_a_string_ends_no_statement():
    first, second = parse_statements(r"SELECT v FROM m WHERE s = 'a;\'b' ; ; SHOW DATABASES")
    assert first.condition.right.value == "a;'b"
    assert second == s.ShowDatabases()


def test_words_that_are_keywords_elsewhere_can_be_names():
    select = one("SELECT delay, fromage, key, pose.x FROM stream")
    assert [column.expression.name for column in select.columns] == ["delay", "fromage", "key", "pose.x"]


def test_a_parameter_stays_a_value():
    select = one("SELECT v FROM m WHERE host = $host", {"host": "a' OR true"})
    assert select.condition.right == s.Constant("a' OR true")


def test_durations_add_their_parts():
    assert condition("time > 1h30m").right == s.Duration(HOUR + 30 * MINUTE)


@pytest.mark.parametrize(
    "text",
    [
        "a = 1 OR b <> 2.5 AND c = true",
        '(a = 1 OR b = 2) AND "c \\"d\\""::field = \'x\\\\y\\\'z\\n\'',
        "a - (b - c) * -2 / 3 % 4 > 1e-9",
        r"host !~ /a\/b\d/",
    ],
)
def test_an_expression_is_spelled_so_that_it_reads_back(text):
    assert condition(spell(condition(text))) == condition(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT a FORM x", r'found FORM, expected .* at line 1, char 10\. Did you mean "FROM"'),
        ("SELECT a\n  FROM x WHERE", "found EOF, .* at line 2, char 15"),
        ("SELECT FROM x", "found FROM, .* char 8"),
        ("SELECT a FROM x WHERE s = 'open", "char 27. Is the quote closed"),
        ("SELECT a FROM “x”", "straight quotes"),
        ("SELECT mean(a) FROM x GROUP BY time(1.5m)", "found 1.5m, .* char 37. A duration is"),
        ("SELECT mean(a) FROM x GROUP BY time(0s)", "above zero"),
        ("SELECT mean(a) FROM x GROUP BY time(60)", "takes a duration"),
        ("SELECT mean(a) FROM x GROUP BY time(1m), time(2m)", "second time.* char 42"),
        ("SELECT mean(a) FROM x GROUP BY time(1m) fill(next)", "fill.. takes .* char 46"),
        ("SELECT a FROM x ORDER BY a", "only ORDER BY time"),
        ("SELECT a FROM x LIMIT 1.5", "whole number"),
        ("SELECT a FROM x tz('Europe/Berlinn')", 'Did you mean "Europe/Berlin"'),
        ("SELECT a FROM x WHERE a =~ /(/", "bad regular expression .* char 28"),
        ("SELECT a FROM x WHERE a = $b", "missing parameter: b"),
        (r"SELECT a FROM x WHERE a = 'c:\d'", "bad escape"),
        ("SELECT a FROM x WHERE a = 1e999", "too large"),
        ("SELECT a FROM x WHERE time > 99999999w", "too long"),
        ('SELECT a FROM db.."/x"', "takes no database"),
        ("SELECT a INTO b FROM c", "found INTO"),
        ("CREATE DATABASE d WITH DURATION 1d", "found WITH, expected the end"),
        ("SELECT a FROM \0", "no text"),
        pytest.param("SELECT " + "a+" * MAX_DEPTH + "a FROM x", "nested more than", id="long sum"),
        pytest.param("SELECT " + "f(" * 2000 + ")" * 2000 + " FROM x", "nested more than", id="deep"),
        pytest.param(" " * (MAX_TEXT_LENGTH + 1), "at most 100,000 characters", id="long"),
        pytest.param("SHOW DATABASES;" * (MAX_STATEMENTS + 1), "at most 100 statements", id="many"),
    ],
)
def test_errors_name_the_cause_and_the_place(text, message):
    with pytest.raises(InputError, match=message):
        parse_statements(text)


def test_a_long_list_of_alternatives_is_not_nesting():
    assert len(condition(" OR ".join(f"host = 'h{n}'" for n in range(500))).parts) == 500


def test_damaged_statements_parse_or_give_an_input_error():
    chance = random.Random(1)
    pieces = [*"()\"'/\\.,;*-$:=~ \n0µ", "time", "FROM", "9" * 30, "::tag", "/*", "--"]
    refused = 0
    for _ in range(300):
        cut = chance.randrange(len(GRAFANA))
        try:
            parse_statements(GRAFANA[:cut] + chance.choice(pieces) + GRAFANA[cut + chance.randrange(6) :])
        except InputError as mistake:
            assert "at line" in mistake.message
            refused += 1
    assert 100 < refused < 300
