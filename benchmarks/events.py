"""Recording an event storm, beside plain bulk inserts; then listing and deleting the events that it left.

    python -m benchmarks.events [EVENTS]

It makes a database of its own: SQLite, or a test database on the server in DATABASE_URL.
"""

import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.cost import cost_of

BATCH = 5000
ROUNDS = 4
START = 1_767_600_000 * 10**9


def storm(first: int) -> Any:
    from data_collection.effects import EventOpened, TriggerEffects, TriggerHealth

    events = []
    for number in range(first, first + BATCH):
        at, trigger, device = START + number * 10**7, f"t{number % 10}", f"r{number % 1000}"
        values = {"volts": number % 130 / 10}
        events.append(EventOpened(number, trigger, 1, trigger, device, at, at, at, False, {}, values, None))
    return TriggerEffects(events, health={f"t{n}": TriggerHealth(fired=BATCH // 10) for n in range(10)})


def timed(work: Callable[..., object], *arguments: Any) -> tuple[float, float]:
    from django.db import transaction

    return cost_of(transaction.atomic(work), *arguments)


def compare_inserts() -> int:
    """Returns the next free id."""
    from django.db import connection

    from data_collection.models import Event
    from data_collection.storing import record

    def insert_ready_rows(columns: list[str], rows: list[Any]) -> None:
        names, marks = ", ".join(f'"{name}"' for name in columns), ", ".join(["%s"] * len(columns))
        if connection.vendor == "sqlite":
            cursor.executemany(f"INSERT INTO data_collection_event ({names}) VALUES ({marks})", rows)
            return
        with cursor.copy(f"COPY data_collection_event ({names}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    runs: dict[str, list[tuple[float, float]]] = {"record": [], "ready rows": [], "bulk_create": []}
    with connection.cursor() as cursor:
        for first in range(1, ROUNDS * BATCH, BATCH):
            runs["record"].append(timed(record, storm(first)))
            stored = Event.objects.filter(id__gte=first).order_by("id")
            events = list(stored)
            cursor.execute("SELECT * FROM data_collection_event WHERE id >= %s ORDER BY id", [first])
            columns, rows = [column[0] for column in cursor.description], cursor.fetchall()
            stored.delete()
            runs["ready rows"].append(timed(insert_ready_rows, columns, rows))
            stored.delete()
            runs["bulk_create"].append(timed(Event.objects.bulk_create, events))
    medians = {
        name: [statistics.median(each) for each in zip(*run, strict=True)] for name, run in runs.items()
    }
    print(f"{'':12} {'events/s':>10} {'by CPU':>10} {'record / it':>12}")
    for name, (wall, cpu) in medians.items():
        print(f"{name:12} {BATCH / wall:10,.0f} {BATCH / cpu:10,.0f} {wall / medians['record'][0]:12.2f}")
    return ROUNDS * BATCH + 1


def time_lists(count: int) -> None:
    from django.contrib.auth.models import User
    from django.test import Client

    from infrastructure.times import to_iso

    client = Client(headers={"host": "localhost"})
    client.force_login(User.objects.create_superuser("benchmark"))
    early, late = (to_iso(START + number * 10**7) for number in (50, count - 50))
    queries = [
        "",
        "trigger=t3",
        "device=r7",
        "trigger=t3&device=r7",
        "open=true",
        "level=error",
        "level=info",
    ]
    queries += [f"since={early}", f"since={late}", f"until={early}", f"trigger=t3&since={late}"]
    queries += ["search=r7", "search=absent", "acknowledged=true"]
    pages = [f"/api/events/?{query}" for query in queries]
    pages += [f"/admin/data_collection/event/?{query}" for query in ("", "device=r7", "is_open__exact=1")]
    pages += ["/admin/", "/admin/device/?name=r7", "/admin/devices/"]
    print(f"\nLists of {count:,} events, best of three\n{'ms':>7} {'CPU ms':>7}")
    for page in pages:
        assert client.get(page).status_code == 200, page
        wall, cpu = min(timed(client.get, page) for _ in range(3))
        print(f"{wall * 1000:7.0f} {cpu * 1000:7.0f}  {page}")
    for page in ("/api/events/csv/?trigger=t3", "/api/events/jsonl/?trigger=t3"):
        wall, cpu = timed(lambda url: sum(map(len, client.get(url))), page)
        print(f"{wall * 1000:7.0f} {cpu * 1000:7.0f}  {page}, a tenth of them, once")


def beside_commits(title: str, work: Callable[[], object]) -> None:
    """Records an event every 20 ms meanwhile, as the cacher would, and prints how long those commits took."""
    from django.db import connection, transaction

    from data_collection.effects import EventOpened, TriggerEffects
    from data_collection.event_feeds.records import newest_event_id
    from data_collection.storing import record
    from infrastructure.checkpoints import checkpoint

    done, waits = threading.Event(), []

    def commit() -> None:
        while not done.wait(0.02):
            event = EventOpened(
                newest_event_id() + 1, "live", 1, "live", "r", *[START] * 3, False, {}, {}, None
            )
            began = time.perf_counter()
            transaction.atomic(record)(TriggerEffects([event]))
            waits.append(time.perf_counter() - began)
        connection.close()

    checkpoint()
    (thread := threading.Thread(target=commit)).start()
    began = time.perf_counter()
    work()
    took = time.perf_counter() - began
    time.sleep(0.05)
    done.set()
    thread.join()
    print(f"{took:8.2f} {statistics.median(waits) * 1000:10.0f} {max(waits) * 1000:11.0f}  {title}")


def time_deletions() -> None:
    from django.db import transaction

    from data_collection.deleting import delete_requested, preview, request_deletion, unlink_deleted_triggers
    from data_collection.models import Event, Trigger
    from infrastructure.models.validated import changing_rules

    def update_at_once() -> None:
        with changing_rules():
            Event.objects.exclude(trigger=None).update(trigger=None)
            transaction.set_rollback(True)

    def to_its_end(step: Callable[[], bool]) -> Callable[[], object]:
        return lambda: all(iter(step, False))

    print(f"\nDeleting, beside a writer\n{'seconds':>8} {'median ms':>10} {'longest ms':>11}")
    beside_commits("nothing", lambda: time.sleep(2))
    beside_commits("unlinking every event in one transaction, for comparison", update_at_once)
    beside_commits("deleting their triggers", Trigger.objects.all().delete)
    beside_commits("the worker's unlinking", to_its_end(unlink_deleted_triggers))
    beside_commits("the preview of a deletion", lambda: preview({"since": "2026-01-01"}))
    deletion = request_deletion({"since": "2026-01-01"}, "benchmark")
    beside_commits(f"deleting {deletion.expected:,} events", to_its_end(delete_requested))
    assert not Event.objects.filter(id__lte=deletion.through).exists()


def main(count: int, home: str) -> None:
    os.environ.update(TIDEGATE_HOME=home, DJANGO_SETTINGS_MODULE="config.settings")
    import django
    from django.db import connection

    django.setup()
    from data_collection.factories.factories import TriggerFactory
    from data_collection.storing import record

    if connection.vendor == "sqlite":  # on disk, not in memory
        connection.settings_dict["TEST"]["NAME"] = str(Path(home, "events.sqlite3"))
    name = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)
    try:
        for number in range(10):
            TriggerFactory(key=f"t{number}")
        for first in range(compare_inserts(), count, BATCH):
            timed(record, storm(first))
        if connection.vendor == "postgresql":
            connection.cursor().execute("ANALYZE")  # as autovacuum soon would
        time_lists(count)
        time_deletions()
    finally:
        connection.creation.destroy_test_db(name, verbosity=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, folder)
