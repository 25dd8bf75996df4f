"""An engine to try rules on, with times in seconds."""

from cacher.engine import Engine, Rules
from data_collection.effects import TriggerEffects
from data_collection.trigger_rule import build_trigger
from infrastructure.times import SECOND
from telemetry.messages import Batch, OutageMark
from telemetry.topics import TopicSettings

TOPICS = (
    TopicSettings("/m", "id", "ts"),
    TopicSettings("/n", "id", "ts"),
    TopicSettings("/site", "none", "none"),
)


def trigger(key="hot", condition="t > 90", variables=None, **settings):
    return build_trigger(key, variables or {"t": "/m.t"}, condition=condition, **settings)


class Bench:
    def __init__(self, *triggers, **rules):
        self.engine = Engine(Rules(**{"topics": TOPICS, "triggers": triggers} | rules))
        self._effects = TriggerEffects()

    def configure(self, *triggers, **rules):
        self.engine.configure(Rules(**{"topics": TOPICS, "triggers": triggers} | rules))

    def send(self, received, topic="/m", origin=None, **payload):
        self.engine.feed(Batch(topic, [{"id": "a"} | payload], round(received * SECOND), origin=origin))

    def wait(self, until):
        self.engine.advance(until * SECOND)

    def outage(self, at, **mark):
        self.engine.feed(OutageMark(at * SECOND, "test", **mark))

    @property
    def effects(self):
        firings, all_so_far = self.engine.take_firings()[0], self._effects
        for name in ("opened", "raised", "ended", "retired", "metadata", "posts"):
            getattr(all_so_far, name).extend(getattr(firings, name))
        all_so_far.health |= firings.health
        return all_so_far

    @property
    def events(self):
        """Each is (device, start, fired, end)."""
        ends = {ended.id: ended.end / SECOND for ended in self.effects.ended}
        assert len(ends) == len(self.effects.ended), "an event ended twice"
        return [(e.device, e.start / SECOND, e.fired / SECOND, ends.get(e.id)) for e in self.effects.opened]
