"""Files of line protocol."""

from collections.abc import Iterator
from itertools import repeat

from infrastructure.errors import InputError
from telemetry.files.input_file import InputFile
from telemetry.files.options import ReadOptions
from telemetry.files.rows import Label, Rows
from telemetry.line_protocol.parsing import MAX_POINT_LENGTH, Parsed, parse_lines

_RECENT_SECONDS = range(1_400_000_000, 2_000_000_000)  # 2014 to 2033


def point_rows(file: InputFile, options: ReadOptions) -> Iterator[Rows]:
    """In file order."""
    if not options.db:
        raise file.error("Line protocol needs its database, as in --db telegraf for the topic /telegraf/cpu.")
    file.forget_skipped()
    any_read = False
    for first, parsed in _parsed_blocks(file, options):
        for bad in parsed.bad:
            file.skip(first + bad.number - 1, f"This is not line protocol: {bad.reason}.")
        file.skipped += parsed.bad_count - len(parsed.bad)
        if parsed.points:
            rows = _rows(parsed)
            if not any_read and not options.precision:
                _check_nanoseconds(file, rows.received[0])
            any_read = True
            yield rows
    if not any_read:
        raise InputError(file.problems[0]) if file.problems else file.error("This file has no points.")


def _parsed_blocks(file: InputFile, options: ReadOptions) -> Iterator[tuple[int, Parsed]]:
    def parse(lines: list[str]) -> Parsed:
        return parse_lines("\n".join(lines).encode(), options.db, options.precision or "ns")

    first = 1
    lines: list[str] = []
    for _, more in file.line_blocks():
        lines += more
        parsed, whole = parse(lines), len(lines)
        # A string may hold line breaks, so one that is not closed waits for the next block.
        for bad in parsed.bad:
            if (
                bad.reason == "unbalanced quotes"
                and sum(map(len, lines[bad.number - 1 :])) < MAX_POINT_LENGTH
            ):
                whole = bad.number - 1
                parsed = parse(lines[:whole])
                break
        yield first, parsed
        first, lines = first + whole, lines[whole:]
    yield first, parse(lines)


def _rows(parsed: Parsed) -> Rows:
    by_line: list[tuple] = []
    for topic, points in parsed.points.items():
        batch = points.batch(topic)
        labels = map(Label, repeat(topic), batch.series or (), points.times)
        by_line += zip(points.numbers, points.times, batch.payloads, labels, strict=True)
    _, received, payloads, in_order = zip(*sorted(by_line), strict=True)
    return Rows(list(received), list(payloads), list(in_order))


def _check_nanoseconds(file: InputFile, time: int) -> None:
    for precision, per_second in (("s", 1), ("ms", 10**3), ("us", 10**6)):
        if time // per_second in _RECENT_SECONDS:
            raise file.error(
                f"In nanoseconds, the time {time} is in 1970. Give --precision {precision}, "
                "or --precision ns if that is meant."
            )
