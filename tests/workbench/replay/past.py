"""A past to preview and explain: the real engine and recording, at times that the test chooses."""

from datetime import timedelta

import pytest
from django.utils import timezone

from cacher.engine import Engine
from cacher.live.storage import load_rules, save_state
from data_collection import storing
from data_collection.factories.factories import TriggerFactory
from data_collection.models import TriggerVersion
from infrastructure.times import SECOND, parse_time, to_datetime, to_iso
from telemetry.bus.contract import MAIN_SHARD
from telemetry.history.writing import write_history
from telemetry.messages import Batch, OutageMark
from telemetry.storing import record_topics
from workbench.changes.models import PastSettings

T0 = parse_time("2026-01-05T10:00:00Z")


def at(seconds):
    return T0 + round(seconds * SECOND)


class Past:
    """Times are seconds from 10:00:00."""

    def __init__(self):
        self.engine = Engine(load_rules())
        self._dated = 0
        self._began = timezone.now() - timedelta(hours=1)

    def trigger(self, condition="volts < 11", when=-3600, **settings):
        settings = {"key": "low", "variables": {"volts": "/m.volts"}} | settings
        trigger = TriggerFactory(condition=condition, **settings)
        self.rules_changed(when)
        return trigger

    def rules_changed(self, when):
        fresh = TriggerVersion.objects.filter(id__gt=self._dated)
        self._dated = max([self._dated, *fresh.values_list("id", flat=True)])
        fresh.update(changed_at=to_datetime(at(when)))
        PastSettings.objects.filter(until__gt=self._began).update(until=to_datetime(at(when)))
        self.engine.advance(at(when))
        self.engine.configure(load_rules())
        self._commit()

    def send(self, when, topic="/m", device="r1", sent=None, **fields):
        time = to_iso(at(when if sent is None else sent))
        self.feed(
            Batch(topic, [{**({"device": device} if device else {}), "time": time, **fields}], at(when))
        )

    def volts(self, readings, device="r1", arriving=None):
        payloads = [{"device": device, "time": to_iso(at(when)), "volts": v} for when, v in readings.items()]
        self.feed(Batch("/m", payloads, [at(when if arriving is None else arriving) for when in readings]))

    def feed(self, batch):
        self.engine.feed(batch)
        self._commit()

    def outage(self, start, end):
        self.engine.feed(OutageMark(at(start), "web"))
        self.engine.feed(OutageMark(at(end), "web", ended=True))
        self._commit()

    def wait_until(self, when):
        self.engine.advance(at(when))
        self._commit()

    def _commit(self):
        effects = self.engine.take_effects()
        record_topics(effects.learned, effects.counts, effects.rejections)
        storing.record(effects.triggers)
        write_history(effects.accepted)
        save_state(MAIN_SHARD, self.engine.take_changes())


@pytest.fixture
def past(db):
    return Past()
