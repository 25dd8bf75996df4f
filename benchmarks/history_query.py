"""Queries over one hour, before and after history grows ten times longer.

    python -m benchmarks.history_query [HOURS]

Fifty hosts report every ten seconds, and one more has a clock that was never set. It makes a database of its
own: SQLite, or a test database on the server in DATABASE_URL.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.cost import cost_of
from infrastructure.times import HOUR, MINUTE, SECOND

HOSTS, ROUNDS = 50, 9
START = 1_767_225_600 * SECOND
STATEMENTS = {
    "means by minute": "SELECT mean(usage) FROM cpu WHERE {hour} GROUP BY time(1m)",
    "means by minute and host": "SELECT mean(usage) FROM cpu WHERE {hour} GROUP BY time(1m), *",
    "one host's points": "SELECT * FROM cpu WHERE {hour} AND host = 'h7'",
}


def write_hours(hours: range) -> None:
    from telemetry.history.jobs import compact_history, expire_history
    from telemetry.history.writing import write_history
    from telemetry.line_protocol.entries import batch_of, entries_of
    from telemetry.line_protocol.parsing import parse_lines

    for now in range(START + hours.start * HOUR, START + hours.stop * HOUR, MINUTE):
        lines = [
            f"cpu,host=h{host} usage={(at // SECOND * 31 + host) % 997 / 10},load={host}i {at}"
            for at in range(now, now + MINUTE, 10 * SECOND)
            for host in range(HOSTS)
        ]
        lines.append(f"cpu,host=unset usage=0 {now - START}")
        [entry] = entries_of(parse_lines("\n".join(lines).encode(), "db"))
        write_history([batch_of(entry, now + MINUTE)])
    while compact_history():
        pass
    expire_history(START)


def cost(work: Callable[[], object]) -> tuple[float, float]:
    """The best of several tries, in milliseconds: by the clock, and of this process's CPU."""
    tries = [cost_of(work) for _ in range(ROUNDS)]
    return 1000 * min(wall for wall, _ in tries), 1000 * min(cpu for _, cpu in tries)


def time_queries(hours: int) -> dict[str, tuple[float, float]]:
    from streams.influx.results import Allowance
    from streams.influx.running import run_statement
    from streams.language.parser import parse_statements

    def run(text: str) -> None:
        assert run_statement(parse_statements(text)[0], "db", "", Allowance())

    return {
        f"{name}, {which} hour": cost(partial(run, text.format(hour=f"time >= {at} AND time < {at + HOUR}")))
        for name, text in STATEMENTS.items()
        for which, at in [("first", START), ("last", START + (hours - 1) * HOUR)]
    }


def main(hours: int, home: str) -> None:
    os.environ.update(TIDEGATE_HOME=home, DJANGO_SETTINGS_MODULE="config.settings")
    import django
    from django.db import connection

    django.setup()
    from telemetry.models import Topic

    connection.settings_dict["TEST"]["NAME"] = (
        str(Path(home, "db")) if connection.vendor == "sqlite" else None
    )
    name = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)
    try:
        Topic.objects.create(name="/db/cpu")
        write_hours(range(hours))
        short = time_queries(hours)
        write_hours(range(hours, 10 * hours))
        long = time_queries(10 * hours)
    finally:
        connection.creation.destroy_test_db(name, verbosity=0)
    print(f"{HOSTS * 360:,} points an hour; ms (CPU ms)\n{'':38}{hours:>13} h{10 * hours:>13} h  ratio")
    for query, before in short.items():
        times = "".join(f"{wall:7.1f} ({cpu:5.1f})" for wall, cpu in (before, long[query]))
        print(f"{query:38}{times}  {long[query][0] / before[0]:.2f} ({long[query][1] / before[1]:.2f})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(int(sys.argv[1]) if sys.argv[1:] else 10, folder)
