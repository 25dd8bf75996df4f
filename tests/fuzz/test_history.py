"""Any query, chart or board over awkward messages is refused with a message, or is the same in JSON and Parquet."""

from contextlib import suppress
from random import Random
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from infrastructure.errors import InputError
from infrastructure.times import DAY, HOUR, to_iso
from streams.influx import running
from streams.influx.results import Allowance
from streams.influx.running import run_statement
from streams.language import syntax
from streams.language.parser import parse_statements
from telemetry.history.chunks import PARQUET
from telemetry.history.models import StoredChunk
from tests.fuzz.mutation import mutated, tokens_of
from tests.fuzz.test_api import ODD_TEXTS
from tests.support.effort import EFFORT
from tests.telemetry.history.support import FIELDS, T0, settle, small, write_awkward
from workbench.boards.factories import BoardFactory

__all__ = ["small"]
pytestmark = [pytest.mark.django_db, pytest.mark.long]

CALLS = [
    *("count", "sum", "mean", "min", "max", "spread", "stddev", "first", "last", "median", "mode"),
    *("distinct", "integral", "increase", "time_mean"),
]
ALONG = ["derivative", "non_negative_derivative", "difference", "elapsed", "cumulative_sum"]
WHERE = [
    *("id = 7", "id = 'a'", "id =~ /^(B|7)$/", "id != 'b'", "{f} > 0", "{f} = 'on'", "{f} != true"),
    *("{f} =~ /1/", "{f} + 1 < {g}", "({f} = 1 OR id = 'B')", f"time > {T0 + 9 * HOUR}"),
]


def query(random):
    def fill(text):
        f, g = (f'"{random.choice(FIELDS[:3] * 6 + FIELDS[3:6] + FIELDS[10:])}"' for _ in "fg")
        return text.format(f=f, g=g, call=random.choice(CALLS), along=random.choice(ALONG))

    plain = ["*", "{f}, {g}::field, id::tag", "{f} * 2", "{along}({f})", "moving_average({f}, 2)"]
    calls = ["{call}({f})", "{call}({f}), {call}({g})", "{call}(*)", "{call}({f} > 0)", "max({f}), {g}"]
    calls += ["top({f}, 2)", "bottom({f}, id, 2)", "percentile({f}, 50)", "count(distinct({f}))"]
    has_windows = random.random() < 0.5
    columns = random.choice([*calls, *["{along}({call}({f}))"] * 2] if has_windows else [*plain, *calls])
    tests, keys = random.sample(WHERE, random.randint(0, 2)), random.choice([[], [], ["id"], ["{g}"]])
    ending = random.choice(["", "", " ORDER BY time DESC"]) + random.choice(["", "", " LIMIT 3 OFFSET 1"])
    if has_windows:
        tests.append(f"time >= {T0} AND time < {T0 + 3 * DAY}")
        keys = [*keys, random.choice(["time(1d)", "time(5h, 1h)"])]
        ending = f" fill({random.choice(['none', 'null', 'previous', 'linear', '0'])}){ending}"
        ending += random.choice(["", " tz('Asia/Kolkata')"])
    where, group = " WHERE " * bool(tests) + " AND ".join(tests), " GROUP BY " * bool(keys) + ", ".join(keys)
    return fill(f'SELECT {columns} FROM "/a"{where}{group}{ending}')


def answer(text):
    with suppress(InputError):
        [statement, *_] = parse_statements(text)
        if isinstance(statement, syntax.Select | syntax.ShowSchema):
            return run_statement(statement, "", "", Allowance())
    return None


def rounded(value):
    """Sums may be taken in another order."""
    if isinstance(value, dict | list):
        return list(map(rounded, value.values() if isinstance(value, dict) else value))
    return f"{value + 0.0:.9g}" if type(value) is float else value


@pytest.mark.parametrize("seed", range(EFFORT))
def test_a_query_has_the_same_answer_before_and_after_conversion(small, monkeypatch, seed):
    monkeypatch.setattr(running, "time", SimpleNamespace(time_ns=lambda: T0 + 30 * DAY))
    *_, _ = write_awkward(seed, largest=1e6)
    random = Random(seed)
    texts = [query(random) for _ in range(40)]
    texts += [mutated(random.choice(texts), tokens_of(texts), random) for _ in range(30)]
    before = list(map(answer, texts))

    settle()

    assert StoredChunk.objects.filter(format=PARQUET).exists() and sum(map(bool, before)) > 5
    for text, was in zip(texts, before, strict=True):
        assert rounded(answer(text)) == rounded(was), text


def test_no_address_of_a_chart_or_a_board_crashes(small, admin_client):
    *_, _ = write_awkward(1)
    settle()
    BoardFactory(name="b", charts=["/a.a", ["/a.b", "/b.a.b"]])
    odd = [*ODD_TEXTS, *(f"/a.{field}" for field in FIELDS), "7", "site:x", "1ns", "36500d", "1700-01-01"]
    period = {"from": to_iso(T0), "to": to_iso(T0 + 3 * DAY)}
    pages = [("board", {"name": "b"}), ("charts", {"chart1": "/a.a"})]
    asked = [
        f"/admin/{page}/?{urlencode(usual | ({} if name == 'last' else period) | {name: text})}"
        for page, usual in pages
        for name in (
            *usual,
            "from",
            "to",
            "last",
            "part",
            *["device", "where", "add", "into"] * (page == "charts"),
        )
        for text in odd
    ]
    for url in Random(1).sample(asked, min(len(asked), 25 * EFFORT)):
        assert admin_client.get(url, follow=True).status_code < 500, url[:200]
