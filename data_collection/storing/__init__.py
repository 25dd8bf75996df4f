"""Storing what triggers did. It runs in the cacher's transaction, which nothing in a message may fail."""

from dataclasses import replace

from django.dispatch import Signal

from data_collection.effects import TriggerEffects
from data_collection.storing.events import (
    add_metadata,
    end_events,
    end_retired,
    insert_events,
    keep_trigger_levels,
    raise_levels,
)
from data_collection.storing.health import add_health
from data_collection.storing.posts import send_posts
from infrastructure.models.counters import RULES_REVISION, Counter

# Sent with `effects` once they are stored, still inside the transaction.
effects_recorded = Signal()
_NOTHING = TriggerEffects()


def record(effects: TriggerEffects) -> None:
    if effects == _NOTHING:
        return
    # No trigger or event type can then vanish between being looked up and the commit.
    Counter.lock(RULES_REVISION)
    insert_events(effects.opened)
    keep_trigger_levels(effects.opened)
    effects = replace(effects, raised=raise_levels(effects.raised))
    end_events(effects.ended)
    end_retired(effects.retired)
    mistakes = add_metadata(effects.metadata)
    send_posts(effects.posts)
    add_health(effects.health)
    add_health(mistakes)
    effects_recorded.send(TriggerEffects, effects=effects)
