"""The CPU time of each step that a Telegraf-like line takes, beside other ways of parsing it.

    python -m benchmarks.line_protocol

The parser in C is measured if `line-protocol-parser` is installed. `benchmarks.rollups` runs the whole path.
"""

import random
from collections.abc import Callable
from importlib.util import find_spec

from benchmarks.cost import cost_of
from telemetry.history.chunks import chunk_of, pack, pack_summary
from telemetry.line_protocol.entries import batch_of, entries_of
from telemetry.line_protocol.parsing import parse_lines

LINES, SERIES, FIELDS, ROUNDS = 5_000, 1_000, 10, 15


def request(value: Callable[[], str], extra: str = "") -> bytes:
    return "".join(
        f"cpu,cpu=cpu{line % 4},host=host{line % SERIES // 4} "
        + ",".join(f"usage_{field}={value()}" for field in range(FIELDS))
        + f"{extra} {1_700_000_000 + line // SERIES * 10}000000000\n"
        for line in range(LINES)
    ).encode()


def report(name: str, work: Callable[[], object]) -> None:
    spent = [cost_of(work).cpu_seconds for _ in range(ROUNDS)]
    print(f"  {name:<44}{min(spent) / LINES * 1e6:6.2f} µs a line")


def measure(body: bytes) -> None:
    [entry] = entries_of(parse_lines(body, "db"))
    batch = batch_of(entry, 0)
    report("web server: parse and pack", lambda: entries_of(parse_lines(body, "db")))
    report("cacher: unpack", lambda: batch_of(entry, 0))
    report("cacher: make history's chunk", lambda: pack(chunk_of(batch, 1)))
    if find_spec("line_protocol_parser"):
        from line_protocol_parser import parse_line

        report(
            "line-protocol-parser, once, parsing only", lambda: [*map(parse_line, body.decode().splitlines())]
        )
    chunk = chunk_of(batch, 1)
    stored = len(pack(chunk) + pack_summary(chunk.summary))
    print(f"  {len(body) / LINES:.0f} bytes a line, {stored / LINES:.0f} in history")


def main() -> None:
    chance = random.Random(1)
    for name, body in {
        "floats": request(lambda: str(chance.random() * 100)),
        "integers": request(lambda: f"{chance.randrange(10**6)}i"),
        "floats and a string": request(lambda: str(chance.random() * 100), ',note="up 1 day, 3:05"'),
    }.items():
        print(name)
        measure(body)


if __name__ == "__main__":
    main()
