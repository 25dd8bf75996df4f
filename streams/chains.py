"""Streams that read other streams' rows."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from infrastructure.errors import InputError
from streams.rule import StreamRule

MAX_CHAIN = 16


def in_order(streams: Iterable[StreamRule]) -> list[StreamRule]:
    """Each stream after those whose rows it reads. Refuses a cycle."""
    by_name = {stream.name: stream for stream in streams}
    writers = defaultdict(list)
    for stream in by_name.values():
        writers[stream.target].append(stream.name)
    upstream = {name: writers[stream.source] for name, stream in by_name.items()}
    depths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(upstream).static_order():
            depths[name] = 1 + max((depths[writer] for writer in upstream[name]), default=0)
            if depths[name] > MAX_CHAIN:
                raise InputError(f'Stream "{name}" ends a chain of more than {MAX_CHAIN} streams.')
    except CycleError as cycle:
        way = " > ".join(f'"{name}"' for name in cycle.args[1])
        raise InputError(f"These streams would feed each other in a cycle: {way}. Change a target.") from None
    return sorted(by_name.values(), key=lambda stream: (depths[stream.name], stream.name))
