"""The weekly look at a week of events, beside reading the same events as models.

    python -m benchmarks.weekly [EVENTS]

It makes a database of its own: SQLite, or a test database on the server in DATABASE_URL.
"""

import os
import random
import sys
import tempfile
import time

from benchmarks.cost import cost_of

DEVICES, SITES, TRIGGERS = 800, 12, 20


def fill(count: int) -> None:
    from datetime import timedelta

    from django.db import transaction
    from django.db.models import F

    from data_collection import storing
    from data_collection.effects import EventOpened, TriggerEffects
    from data_collection.factories.factories import TriggerFactory
    from data_collection.models import Event
    from infrastructure.times import DAY
    from telemetry.models import Device

    for number in range(TRIGGERS):
        logic = {"condition": "v > 1", "fire": "once"} if number else {"condition": "", "silence": "1m"}
        TriggerFactory(key=f"t{number}", variables={"v": "/m.v"}, **logic)
    sites = ({"site": f"s{number % SITES}"} for number in range(DEVICES))
    Device.objects.bulk_create(Device(name=f"d{n}", attributes=site) for n, site in enumerate(sites))
    chance, start, events = random.Random(1), time.time_ns() - 7 * DAY, []
    for number in range(1, count + 1):
        at, key = start + number * 7 * DAY // count, f"t{chance.randrange(TRIGGERS)}"
        device = f"d{int(DEVICES * chance.random() ** 2)}"
        events.append(EventOpened(number, key, 1, key, device, at, at, at, False, {}, {"v": 2}, None))
    with transaction.atomic():
        storing.record(TriggerEffects(events))
        later = F("fired_datetime") + timedelta(minutes=2)
        Event.objects.update(end_datetime=later, acknowledged_at=later)


def main(count: int) -> None:
    import django

    django.setup()
    from django.contrib.auth.models import User
    from django.db import connection
    from django.test import Client

    from data_collection.models import Event

    name = connection.creation.create_test_db(verbosity=0, autoclobber=True)
    try:
        fill(count)
        client = Client(HTTP_HOST="localhost")
        client.force_login(User.objects.create_superuser("admin"))

        def get(path: str) -> None:
            assert client.get(f"/admin/weekly/{path}").status_code == 200

        get("?last=1s")  # which loads the libraries
        plain = cost_of(lambda: list(Event.objects.all()))[0]
        print(f"{count:,} events on {connection.vendor}, read as models: {plain:.2f} s")
        for path in ("", "?where=site:s1", "export.csv"):
            seconds = cost_of(get, path)[0]
            print(f"/admin/weekly/{path}: {seconds:.2f} s, {seconds / plain:.2f} times that")
    finally:
        connection.creation.destroy_test_db(name, verbosity=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"TIDEGATE_HOME": folder, "DJANGO_SETTINGS_MODULE": "config.settings"}
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
