"""JSON Lines, a JSON array, or indented objects one after another."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson

from infrastructure.errors import InputError
from telemetry.files.input_file import BLOCK, MAX_LINE_LENGTH, InputFile
from telemetry.files.rows import Block
from telemetry.payloads import MAX_DEPTH, has_long_number, parse_json, whole_number

_BETWEEN_ROWS = re.compile(r"[\s,]*")
_NO_OBJECT = 'This row is not a JSON object, such as {"time": "2026-01-05T10:00:00Z", "volts": 12.1}.'


# Python writes NaN and Infinity, which JSON lacks. To a rule they are unknown, as null is.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, parse_int=whole_number, strict=False)


def json_blocks(file: InputFile) -> Iterator[Block]:
    file.forget_skipped()
    for lines, rows in _line_rows(file) if _has_a_row_a_line(file) else _streamed_rows(file):
        if set(map(type, rows)) != {dict}:
            for line, row in zip(lines, rows, strict=True):
                if type(row) is not dict:
                    file.skip(line, _NO_OBJECT)
            lines = [line for line, row in zip(lines, rows, strict=True) if type(row) is dict]
            rows = [row for row in rows if type(row) is dict]
        if rows:
            yield lines, rows


def message_json(payload: object) -> bytes | None:
    """None for a row that would have its whole batch refused: too deep, or with a broken character."""
    try:
        row = orjson.dumps(payload)
        if len(row) > 2 * MAX_DEPTH and row.count(b"{") + row.count(b"[") >= MAX_DEPTH:
            parse_json(b"[%b]" % row)
    except (TypeError, InputError):
        return None
    return row


def _has_a_row_a_line(file: InputFile) -> bool:
    first, *others = next(file.pieces(), "").lstrip().split("\n")
    if first.startswith("["):
        return False
    return not first.startswith("{") or any(
        line.startswith("{") and line.rstrip().endswith("}") for line in islice([first, *others], 10)
    )


def _line_rows(file: InputFile) -> Iterator[Block]:
    first = 1
    for piece in file.pieces(whole_lines=True):
        lines = piece.encode()
        # One call is much faster than one a line, and so is a count by the growth.
        array = lines.replace(b"\n", b"\n,")
        count, ends_in_line_feed = len(array) - len(lines), lines.endswith(b"\n")
        count += not ends_in_line_feed
        try:
            whole = b"".join((b"[", memoryview(array)[: len(array) - ends_in_line_feed], b"]"))
            rows = [] if has_long_number(whole) else orjson.loads(whole)
        except orjson.JSONDecodeError:
            rows = []
        if len(rows) == count:
            yield range(first, first + count), rows
        else:
            readable = dict(_readable_lines(file, first, piece.split("\n")))
            yield list(readable), list(readable.values())
        first += count


def _readable_lines(file: InputFile, first: int, lines: list[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, first):
        if not line.strip():
            continue
        try:
            yield number, _DECODER.decode(line.rstrip().removesuffix(","))
        except json.JSONDecodeError as fault:
            file.skip(
                number, f"This line is not JSON: {fault.msg.removesuffix(' at')}, at column {fault.colno}."
            )
        except RecursionError:
            file.skip(number, "This row is nested too deep to read.")


def _streamed_rows(file: InputFile) -> Iterator[Block]:
    pieces = file.pieces()
    text, line, open_arrays = "", 1, 0
    ended = False
    while not ended:
        # A row that is longer than a block is tried again with twice the text, so the work stays linear.
        more = "".join(islice(pieces, 1 + len(text) // BLOCK))
        text, ended = text + more, not more
        lines, rows, at, counted = [], [], 0, 0
        while (at := _BETWEEN_ROWS.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            line += text.count("\n", counted, at)
            counted = at
            # Home Assistant's history is an array of arrays, one for each entity.
            if text[at] == "[" and open_arrays < 2 or text[at] == "]" and open_arrays:
                open_arrays, at = open_arrays + (1 if text[at] == "[" else -1), at + 1
                continue
            try:
                row, end = _DECODER.raw_decode(text, at)
            except RecursionError:
                raise file.error("This row is nested too deep to read.", line) from None
            except json.JSONDecodeError as fault:
                if ended or len(text) - at > MAX_LINE_LENGTH:
                    limit = "" if ended else f" A row has at most {MAX_LINE_LENGTH >> 20} MB."
                    problem = f"This is not JSON: {fault.msg.removesuffix(' at')}.{limit}"
                    raise file.error(problem, line + text.count("\n", at, fault.pos)) from None
                break
            if end == len(text) and not ended and type(row) is not dict:
                break  # a number may go on in the next piece
            lines.append(line)
            rows.append(row)
            at = end
        line += text.count("\n", counted, at)
        text = text[at:]
        yield lines, rows
    if open_arrays:
        raise file.error('The array has no closing "]". The file may be cut short.', line)
