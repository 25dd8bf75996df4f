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
BOUND_TOKEN = "tg_only-for-tests"  # publishes as w2, on /well
LOG = b"time,volts\n2025-01-05T09:00:00Z,16\n2025-01-05T09:00:10Z,14\n2025-01-05T09:00:20Z,15\n"
CAMPAIGN_RULES = """\
triggers: [{key: sagging, variables: {volts: /battery.volts}, condition: volts < 14.8, fire: once}]
requirements: [{name: Battery holds, trigger: sagging, max_time: 5s}]
"""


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
    from data_collection.firing import limits
    from generators import jobs
    from generators.models import Generator
    from infrastructure.access.models import Token, digest_of
    from infrastructure.outbox.models import Delivery
    from telemetry.bus.connection import get_bus
    from telemetry.bus.contract import BusUnavailableError, Entry
    from telemetry.bus.heartbeat import FIRST
    from telemetry.bus.intake import publish, publish_entries
    from telemetry.history.catalog import WORTH_SAVING
    from telemetry.history.jobs import compact_history, expire_history
    from telemetry.history.models import StoredChunk
    from telemetry.line_protocol.entries import entries_of
    from telemetry.line_protocol.parsing import parse_lines
    from telemetry.models import Device

    def step_generators():
        clock.seconds += 1
        for run in jobs.due_runs():
            jobs.step(run)

    def write_point(bar):
        publish_entries(entries_of(parse_lines(b"pump,site=a bar=%d %d" % (bar, clock.time_ns()), "plant")))

    User.objects.create_user("operator", is_staff=True).groups.add(
        Group.objects.get(name="operator")
    )  # no password
    Token.objects.create(
        name="well", scope="publish", digest=digest_of(BOUND_TOKEN), device="w2", topic="/well"
    )
    call_command("apply", HERE / "rules.yaml")
    if (only_here := HERE / f"only-{__version__}.yaml").exists():
        call_command("apply", only_here)
    with closing(Cacher()) as cacher:
        cacher.start()
        get_bus().publish([Entry("", FIRST, "pulse")])  # so the next start finds an outage
        publish("/beacon", {"device": "b1", "volts": 3})  # falls silent
        publish("/trucks", {"truck": "t1", "load": 100})
        for litres in range(WORTH_SAVING):
            clock.seconds += 1
            publish("/tank", {"device": "k1", "litres": litres})
            publish("/freezer", {"device": "f0", "temp": -20, "note": "Kühlraum"})
            publish("/fan", {"device": "v1", "rpm": 1})  # fills two sliding windows
            cacher.step()
        expire_history()  # saves the catalog
        with mock.patch("telemetry.history.compaction.PARQUET_COUNT", 5):
            compact_history()  # the last ten seconds stay in JSON
        assert StoredChunk.objects.filter(topic_key="_tank").values("format").distinct().count() == 2
        publish("/freezer", [{"device": "f0", "temp": -5}, {"device": "f0", "temp": -20}])  # has ended
        publish("/freezer", {"device": "f1", "temp": -12})  # stays open
        publish("/freezer", {"device": "f2", "temp": 3})  # its hold is pending
        publish("/freezer", {"device": "f3", "level": 10})
        publish("/freezer", [{"device": "f4", "fault": True}] * 2, key="seen")
        publish("/freezer", {"temp": 1})  # rejected
        publish("/door", {"device": "d1", "open": True})  # a webhook and a notification wait
        publish("/door", {"device": "d2", "knock": True})  # begins a cooldown
        publish("/door", [{"device": "d3", "ajar": ajar} for ajar in (True, False, True)])  # waits for one
        publish("/door", [{"device": "d4", "jammed": jammed} for jammed in (True, False)])  # is clearing
        publish("/door", {"device": "d5", "bell": 1})
        publish("/beacon", {"device": "b2", "volts": 3})  # its silence is pending
        readings = [(START - 3600, 9), (START, 1), (START + 1, 2)]  # a closed window, and an open one
        publish("/meter", [{"device": "m1", "ts": ts, "kwh": kwh} for ts, kwh in readings])
        publish("/gate", {"device": "g1", "open": True})  # fires when the office closes
        publish("/command", [{"device": "c1", "number": number} for number in (1, 2)])  # two waits
        publish("/well", [{"device": device, "depth": 2} for device in ("w1", "w2")])
        write_point(1)
        for generator in Generator.objects.all():
            generator.start()
        step_generators()
        cacher.step()

        cacher.engine.actions.quotas.used["runaway"][2] = limits.MAX_IN_A_DAY - 2
        publish("/door", {"device": "d5", "bell": 2})  # leaves room for one more firing today
        publish("/well", {"device": "w1", "depth": 6})  # its level rises
        cacher.step()
        Delivery.objects.filter(device="w1").delete()  # the crew was told; a repeat and an escalation wait

        with mock.patch("cacher.live.write_behind.ROWS_AT_ONCE", 0):  # as under load
            publish("/tank", {"device": "k1", "litres": 500})  # is in history, and not in the last values
            cacher.step()
        assert cacher._behind.is_behind

    # These stay unread on the log.
    step_generators()
    write_point(2)
    publish("/freezer", {"device": "f3", "level": 17})
    publish("/freezer", [{"device": "f4", "fault": True}] * 2, key="seen")
    publish("/freezer", {"device": "f4", "fault": True})
    publish("/meter", {"device": "m1", "ts": START + 2, "kwh": 6})
    publish("/door", [{"device": device, "knock": True} for device in ("d2", "d6")])
    publish("/door", [{"device": "d5", "bell": bell} for bell in (3, 4)])
    publish("/fan", {"device": "v1", "rpm": 100})
    publish("/ack", {"device": "c1", "number": 1})
    with mock.patch("telemetry.bus.log.LogBus.publish", side_effect=BusUnavailableError("It is away.")):
        step_generators()  # its messages are saved, and not sent
    clock.seconds += 5
    publish("/trucks", {"truck": "t2", "load": 150})
    well = Device.objects.get(name="w2")
    well.attributes["max_depth"] = 9  # the earlier value is kept
    well.save()


def add_trial():
    from data_collection.models import Campaign
    from workbench.trials import uploads
    from workbench.trials.evaluating import Claim
    from workbench.trials.planning import plan
    from workbench.trials.rules import set_rules

    campaign = Campaign.objects.create(name="Winter")
    set_rules(campaign, CAMPAIGN_RULES)
    upload = uploads.begin("hover.csv", len(LOG), campaign=campaign)
    uploads.add_part(upload, 0, LOG)
    uploads.finish(upload)
    plan()
    Claim.next().evaluate()


def keep(home, release):
    """Small pages, since most tables and indexes are nearly empty."""
    from tidegate.backups.saving import back_up

    (release / "home").mkdir(parents=True)
    back_up(release / "backup.zip")
    shutil.copy(home / "secret_key", release / "home")
    for path in home.glob("*.sqlite3"):
        with closing(sqlite3.connect(path)) as source:
            source.execute("PRAGMA page_size = 1024")
            source.execute("VACUUM INTO ?", [str(release / "home" / path.name)])


def main():
    if (HERE / __version__).exists():
        raise SystemExit(f"The data of {__version__} is kept already, and must stay as that release left it.")
    with tempfile.TemporaryDirectory() as home:
        for name in ("DATABASE_URL", "PULSAR_URL", "REDIS_URL", "TIDEGATE_URL"):
            os.environ.pop(name, None)
        os.environ.update(TIDEGATE_HOME=home, DJANGO_SETTINGS_MODULE="config.settings")
        Path(home, "secret_key").write_text(SECRET_KEY)
        clock = Clock()
        with mock.patch("time.time_ns", clock.time_ns), mock.patch("django.utils.timezone.now", clock.now):
            import django

            django.setup()
            from infrastructure.database import prepare_database

            prepare_database()
            fill(clock)
            add_trial()
            keep(Path(home), HERE / __version__)


if __name__ == "__main__":
    main()
