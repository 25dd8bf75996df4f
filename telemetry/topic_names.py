"""The spellings of a topic's name."""

from infrastructure.errors import InputError

EVENTS_TOPIC = "/tidegate/events"
PULSAR_PREFIX = "persistent://public/default/"
MAX_TOPIC_LENGTH = 200
_MAX_BYTES = 600  # with the longest device, all that PostgreSQL can index


def is_pulsar_spelling(text: str) -> bool:
    return text.startswith(PULSAR_PREFIX) or (text.startswith("_") and "/" not in text)


def topic_name(text: str) -> str:
    """The name as Tidegate shows it, with one leading slash."""
    name = text.strip()
    if is_pulsar_spelling(name):
        name = name.removeprefix(PULSAR_PREFIX)
        if not name.startswith("_"):
            raise InputError(f'Tidegate\'s Pulsar topics start with an underscore: "{PULSAR_PREFIX}_{name}".')
        name = name.replace("_", "/")
    elif "://" in name:
        raise InputError(f'"{text}" is not a topic. Pulsar topics must be in {PULSAR_PREFIX}.')
    name = "/" + name.strip("/")
    if name == "/" or not name.isprintable():
        raise InputError(f"{text!r} is not a topic. Name one like /robot/status.")
    if len(name) > MAX_TOPIC_LENGTH or len(name.encode()) > _MAX_BYTES:
        raise InputError(f"A topic's name has at most {MAX_TOPIC_LENGTH} characters, and {_MAX_BYTES} bytes.")
    return name


def pulsar_name(topic: str) -> str:
    """`/node/status` as `_node_status`. No two topics may share one, so it also serves as a topic's key."""
    return topic.replace("/", "_")


def is_reserved(topic: str) -> bool:
    """Only Tidegate publishes under /tidegate/."""
    return pulsar_name(topic).startswith("_tidegate_")


def name_clash(topic: str, other: str) -> str:
    return f'Topics "{topic}" and "{other}" would both be "{pulsar_name(topic)}" on Pulsar. Rename one.'
