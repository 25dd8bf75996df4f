"""The topics on which users' own producers are listened for. On Pulsar each costs a broker topic and a thread."""

from cacher.engine import Rules
from telemetry.models import Topic
from telemetry.topic_names import is_reserved, pulsar_name, topic_name


def topics_to_follow(rules: Rules) -> tuple[set[str], set[str]]:
    """Those that a rule reads or a user saved, and those that only their messages have named."""
    sources = {stream.source for stream in rules.streams}
    targets = {stream.target for stream in rules.streams}
    refs = [ref for trigger in rules.triggers for ref in trigger.fields]
    known = {ref.topic_key: topic_name(ref.topic_key) for ref in refs}
    known |= {ref.topic_key: ref.topic for ref in refs if ref.topic[0] == "/"}
    known |= {pulsar_name(topic.name): topic.name for topic in rules.topics}
    names = {name for name in {*known.values(), *sources} - targets if not is_reserved(name)}
    wanted = {
        *map(pulsar_name, sources),
        *(ref.topic_key for ref in refs),
        *Topic.objects.filter(is_learned=False).values_list("pulsar_name", flat=True),
    }
    followed = {name for name in names if pulsar_name(name) in wanted}
    return followed, names - followed
