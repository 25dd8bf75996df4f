"""How many topics and devices there is room for. The engine and the intake give the same reasons."""

MAX_TOPICS = 10_000
MAX_DEVICES = 1_000_000  # on one topic, so that a flood there leaves room on the others
MAX_DEVICES_IN_ALL = 2_000_000  # each counts once for each of its topics


def why_no_new_topic(topics: int) -> str | None:
    if topics >= MAX_TOPICS:
        return f"There are {MAX_TOPICS:,} topics already. Name the device in a field instead."
    return None


def why_no_new_device(on_topic: int, in_all: int) -> str | None:
    if on_topic >= MAX_DEVICES:
        return f"The topic has {MAX_DEVICES:,} devices already. Does its device field name a device?"
    if in_all >= MAX_DEVICES_IN_ALL:
        return f"The topics have {MAX_DEVICES_IN_ALL:,} devices in all already."
    return None
