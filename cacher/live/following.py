"""The topics on which users' own producers are listened for. On Pulsar each costs a broker topic and a thread."""

from cacher.engine import Engine
from telemetry.models import Topic
from telemetry.topic_names import is_reserved, pulsar_name


def topics_to_follow(engine: Engine) -> tuple[set[str], set[str]]:
    """Those that a rule reads or a user saved, and those that only their messages have named."""
    rules = engine.rules
    sources = {stream.source for stream in rules.streams}
    targets = {stream.target for stream in rules.streams}
    known = {topic.settings.name for topic in engine.topics.by_key.values()} | sources
    names = {name for name in known - targets if not is_reserved(name)}
    wanted = {
        *map(pulsar_name, sources),
        *Topic.objects.filter(is_learned=False).values_list("pulsar_name", flat=True),
    }
    for trigger in rules.triggers:
        wanted.update(ref.topic_key for ref in trigger.variables.values())
        wanted.update(ref.topic_key for data in trigger.requested_data for ref in data.fields())
    followed = {name for name in names if pulsar_name(name) in wanted}
    return followed, names - followed
