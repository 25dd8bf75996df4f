"""Makes this release's data folder and its backup, for later releases to open: python -m tests.releases.make

It works on a made-up clock, and stops with something of every kind under way.
"""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

from config import __version__

HERE = Path(__file__).parent
START = 1_736_157_600  # 2025-01-06T10:00:00Z
SECRET_KEY = "only-for-tests"


class Clock:
    seconds = START

    def time_ns(self):
        return self.seconds * 10**9

    def now(self):
        return datetime.fromtimestamp(self.seconds, UTC)


def fill(clock):
    from django.contrib.auth.models import Group, User
    from django.core.management import call_command

    from cacher.live import Cacher
    from generators import jobs
    from generators.models import Generator
    from telemetry.bus.contract import BusUnavailableError
    from telemetry.bus.intake import publish, publish_entries
    from telemetry.history.catalog import WORTH_SAVING
    from telemetry.history.jobs import compact_history, expire_history
    from telemetry.line_protocol.entries import entries_of
    from telemetry.line_protocol.parsing import parse_lines

    def step_generators():
        clock.seconds += 1
        for run in jobs.due_runs():
            jobs.step(run)

    def write_point(bar):
        publish_entries(entries_of(parse_lines(b"pump,site=a bar=%d %d" % (bar, clock.time_ns()), "plant")))

    User.objects.create_user("operator", is_staff=True).groups.add(
        Group.objects.get(name="operator")
    )  # no password
    call_command("apply", HERE / "rules.yaml")
    with closing(Cacher()) as cacher:
        cacher.start()
        for _ in range(WORTH_SAVING):
            clock.seconds += 1
            publish("/freezer", {"device": "f0", "temp": -20, "note": "Kühlraum"})
            cacher.step()
        expire_history()  # saves the catalog
        compact_history()
        publish("/freezer", [{"device": "f0", "temp": -5}, {"device": "f0", "temp": -20}])  # has ended
        publish("/freezer", {"device": "f1", "temp": -12})  # stays open
        publish("/freezer", {"device": "f2", "temp": 3})  # its hold is pending
        publish("/freezer", {"device": "f3", "level": 10})
        publish("/freezer", [{"device": "f4", "fault": True}] * 2, key="seen")
        publish("/freezer", {"temp": 1})  # rejected
        publish("/door", {"device": "d1", "open": True})  # a webhook and a notification wait
        readings = [(START - 3600, 9), (START, 1), (START + 1, 2)]  # a closed window, and an open one
        publish("/meter", [{"device": "m1", "ts": ts, "kwh": kwh} for ts, kwh in readings])
        write_point(1)
        for generator in Generator.objects.all():
            generator.start()
        step_generators()
        cacher.step()

    # These stay unread on the log.
    step_generators()
    write_point(2)
    publish("/freezer", {"device": "f3", "level": 17})
    publish("/freezer", [{"device": "f4", "fault": True}] * 2, key="seen")
    publish("/freezer", {"device": "f4", "fault": True})
    publish("/meter", {"device": "m1", "ts": START + 2, "kwh": 6})
    with mock.patch("telemetry.bus.log.LogBus.publish", side_effect=BusUnavailableError("It is away.")):
        step_generators()  # its messages are saved, and not sent


def keep(home, release):
    """Small pages, since most tables and indexes are nearly empty."""
    from workbench.backups.saving import back_up

    shutil.rmtree(release, ignore_errors=True)
    (release / "home").mkdir(parents=True)
    back_up(release / "backup.zip")
    shutil.copy(home / "secret_key", release / "home")
    for path in home.glob("*.sqlite3"):
        with closing(sqlite3.connect(path)) as source:
            source.execute("PRAGMA page_size = 1024")
            source.execute("VACUUM INTO ?", [str(release / "home" / path.name)])


def main():
    with tempfile.TemporaryDirectory() as home:
        for name in ("DATABASE_URL", "PULSAR_URL", "REDIS_URL", "TIDEGATE_URL"):
            os.environ.pop(name, None)
        os.environ.update(TIDEGATE_HOME=home, DJANGO_SETTINGS_MODULE="config.settings")
        Path(home, "secret_key").write_text(SECRET_KEY)
        clock = Clock()
        with mock.patch("time.time_ns", clock.time_ns), mock.patch("django.utils.timezone.now", clock.now):
            import django

            django.setup()
            from telemetry.database import prepare_database

            prepare_database()
            fill(clock)
            keep(Path(home), HERE / __version__)


if __name__ == "__main__":
    main()
