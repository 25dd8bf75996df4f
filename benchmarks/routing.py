"""An alarm storm over 1,000 sites, from the bus to the outbox, with routing and without.

    python -m benchmarks.routing [DEVICES_A_SITE]

Each device fires once. The figures are CPU time, of the cacher's and the worker's parts together, and the best of
three rounds. Each has a process and a database of its own: SQLite, or a test database on the server in DATABASE_URL.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import orjson

from tests.support.receiver import Receiver

SITES = 1000
BATCH = 5000
RULES = """
triggers:
  - {key: warm0, variables: {t: /m0.t}, condition: t > 8, fire: once}
  - {key: warm1, variables: {t: /m1.t}, condition: t > 8, fire: once}
  - {key: warm2, variables: {t: /m2.t}, condition: t > 8, fire: once}
  - {key: power_down, variables: {volts: /mains.volts}, condition: volts < 100, fire: once}
"""
ROUTED = {
    "where": {"kind": "pump"},
    "group_by": ["site"],
    "repeat": "1h",
    "unless_open": {"trigger": "power_down", "same": "site"},
}
CASES = {
    "no notification": [],
    "without routing": [{}],
    "with routing": [ROUTED, {"level": "critical", "after": "15m"}],
}


def storm(cacher, devices, topic):
    """Returns the CPU time until every message of the storm is in the outbox."""
    from django.utils import timezone

    from data_collection.event_feeds.records import newest_event_id
    from data_collection.notifications.queueing import release_held
    from telemetry.bus.intake import publish

    for first in range(0, devices, BATCH):
        some = range(first, min(first + BATCH, devices))
        publish(topic, orjson.dumps([{"device": f"p{number}", "t": 9} for number in some]))
    began, last = time.process_time(), newest_event_id() + devices
    while newest_event_id() < last:
        cacher.step()
    later = timezone.now() + timedelta(minutes=1)
    with patch.object(timezone, "now", lambda: later):
        while release_held():
            pass
    return time.process_time() - began


def deliver(receiver):
    from django.utils import timezone

    from infrastructure.outbox import sending
    from infrastructure.outbox.models import Delivery

    receiver.posts.clear()
    Delivery.objects.update(due=timezone.now())
    for lane in sending.due_lanes():
        while sending.send_due(lane):
            pass
    return len(receiver.posts)


def compare(names, devices, home, receiver):
    from cacher.live import Cacher
    from data_collection.notifications.models import Notification
    from infrastructure.gc_tuning import expect_batches
    from telemetry.models import Device
    from workbench.rules.applying import apply_rules
    from workbench.rules.reader import read_rules_file

    (rules := Path(home, "rules.yaml")).write_text(RULES)
    apply_rules(read_rules_file(str(rules)))
    Device._base_manager.bulk_create(
        Device(name=f"p{n}", attributes={"site": f"site {n % SITES}", "kind": "pump", "serial": n})
        for n in range(devices)
    )
    cacher, costs, sent = Cacher(), {}, {}
    assert cacher.start()
    url = f"json://127.0.0.1:{receiver.port}"
    for case, name in enumerate(names):
        for number, settings in enumerate(CASES[name]):
            Notification.objects.create(name=str(number), service_url=url, **settings)
        expect_batches()  # each time, so that no case pays for searching what an earlier one left
        costs[name] = storm(cacher, devices, f"/m{case}")
        sent[name] = deliver(receiver)
        Notification.objects.all().delete()
    cacher.close()
    return costs, sent


def one_round(names, devices, home):
    os.environ.update(TIDEGATE_HOME=home, DJANGO_SETTINGS_MODULE="config.settings")
    import django
    from django.db import connection

    django.setup()
    if connection.vendor == "sqlite":  # on disk, not in memory
        connection.settings_dict["TEST"]["NAME"] = str(Path(home, "routing.sqlite3"))
    name = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)
    try:
        with Receiver() as receiver:
            return compare(names, devices, home, receiver)
    finally:
        connection.creation.destroy_test_db(name, verbosity=0)


def main(devices):
    best, names = dict.fromkeys(CASES, float("inf")), list(CASES)
    for first in range(len(names)):  # each case comes first once, since later ones meet a fuller database
        order = names[first:] + names[:first]
        with tempfile.TemporaryDirectory() as home, ProcessPoolExecutor(1) as process:
            costs, sent = process.submit(one_round, order, devices, home).result()
        best = {name: min(best[name], costs[name]) for name in CASES}
    print(f"{devices:,} events over {SITES:,} sites\n{'':16} {'CPU s':>6} {'ratio':>6} {'messages':>9}")
    for name, seconds in best.items():
        print(f"{name:16} {seconds:6.2f} {seconds / best['without routing']:6.2f} {sent[name]:9,}")


if __name__ == "__main__":
    main(SITES * (int(sys.argv[1]) if sys.argv[1:] else 100))
