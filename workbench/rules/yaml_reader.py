"""Reads YAML into nodes. Only what JSON would call a number, a boolean or null is one; the rest is text."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from infrastructure.errors import InputError
from workbench.rules.nodes import Node

MAX_FILE_SIZE = 16 * 2**20
MAX_NESTING = 64
MAX_VALUES = 1_000_000  # an alias counts as all that it stands for
MAX_NUMBER_LENGTH = 100

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]+)?")
_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    ".nan": math.nan,
    ".NaN": math.nan,
    ".inf": math.inf,
    "-.inf": -math.inf,
}
_TEXT_TAG = "tag:yaml.org,2002:str"
_MERGE = "<<"
_TOO_DEEP = f"A YAML file nests at most {MAX_NESTING} deep."
_NO_BREAK = "\N{NO-BREAK SPACE}"
_RETYPE = "There is a no-break space here, as in text pasted from a page. Type a plain space."
_HINTS = {
    "nesting depth": _TOO_DEEP,
    "cannot start any token": "Indent with spaces, not tabs, and quote text that starts with a symbol.",
    "tab character": "Indent with spaces, not tabs.",
    "mapping values are not allowed": 'Check the indentation, and put text that holds ": " in quotes.',
    "expected ',' or": "Inside { } or [ ], put text that holds a comma or a bracket in quotes.",
    "expected ':'": "A colon needs a space after it.",
    "did not find expected": "Check the indentation and the quotes.",
}


def read_yaml(path: str | Path) -> Node:
    try:
        with open(path, "rb") as file:
            source = file.read(MAX_FILE_SIZE + 1)
    except OSError as failure:
        raise InputError(f"Cannot read this file: {failure.strerror}.", place=str(path)) from None
    return parse_yaml(source, str(path))


def parse_yaml(source: str | bytes, file: str) -> Node:
    """`file` is the name that errors give."""
    source = source.encode(errors="surrogatepass") if isinstance(source, str) else source
    if len(source) > MAX_FILE_SIZE:
        raise InputError(f"A YAML file has at most {MAX_FILE_SIZE >> 20} MB. Split it.", place=file)
    try:
        return _Composer(yaml.parse(source, yaml.CBaseLoader), file).document()
    except yaml.MarkedYAMLError as fault:
        raise _syntax_error(fault, source, file) from None
    except yaml.reader.ReaderError as fault:
        line = source.count(b"\n", 0, fault.position) + 1
        message = f"This is not plain text ({fault.reason}). Save the file as UTF-8."
        raise InputError(message, place=f"{file}:{line}") from None


def stays_text(spelling: str) -> bool:
    """Whether it is read as text even without quotes."""
    return spelling not in _WORDS and not _NUMBER.fullmatch(spelling) and _NO_BREAK not in spelling


def _syntax_error(fault: yaml.MarkedYAMLError, source: bytes, file: str) -> InputError:
    problem = fault.problem or ""
    line = fault.problem_mark.line + 1 if fault.problem_mark else 1
    began = fault.context_mark.line + 1 if fault.context_mark else line
    lines = source.split(b"\n", line)[:line]
    for number in range(len(lines), max(0, min(began, line - 1) - 1), -1)[:3]:
        if f":{_NO_BREAK}".encode() in lines[number - 1]:
            return InputError(_RETYPE, place=f"{file}:{number}")
        if lines[number - 1].startswith(b"```"):
            return InputError(
                "This is a Markdown fence, not YAML. Remove the line.", place=f"{file}:{number}"
            )
    context = f", {fault.context} that starts on line {began}" if began != line else ""
    hint = next((f" {hint}" for words, hint in _HINTS.items() if words in problem), "")
    return InputError(f"This is not valid YAML: {problem}{context}.{hint}", place=f"{file}:{line}")


def _line(event: Any) -> int:
    return event.start_mark.line + 1


class _Composer:
    """Builds nodes from the parser's events, so that a limit stops the reading as soon as it is passed."""

    def __init__(self, events: Iterator[Any], file: str) -> None:
        self.events = events
        self.file = file
        self.values = 0
        self.deepest = 0  # within the node being read
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # with its count of values, and its height

    def document(self) -> Node:
        root = Node(self.file, 1, None)
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self.events), "", 1)
                if node.content is not None and root.content is not None:
                    raise self._error(event, 'A second YAML document starts here. Remove the "---".')
                root = root if node.content is None else node
        return root

    def _node(self, event: Any, key: str, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, key, depth)
        if event.tag and not (event.tag == _TEXT_TAG and isinstance(event, yaml.ScalarEvent)):
            raise self._error(event, 'YAML tags are not read. Put text that starts with "!" in quotes.')
        values_before, deepest_outside, self.deepest = self.values, self.deepest, 0
        self._count(event, 1, depth)
        node = Node(self.file, _line(event), None, key=key)
        if isinstance(event, yaml.ScalarEvent):
            node.spelling, node.content = event.value, self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            node.content = [self._node(item, key, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            node.content = self._mapping(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = (node, self.values - values_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_outside)
        return node

    def _alias(self, event: Any, key: str, depth: int) -> Node:
        if event.anchor not in self.anchors:
            raise self._error(event, f"*{event.anchor} needs a finished &{event.anchor} above it.")
        node, values, height = self.anchors[event.anchor]
        self._count(event, values, depth + height)
        return replace(node, line=_line(event), key=key)

    def _mapping(self, start: Any, depth: int) -> dict[str, Node]:
        pairs: dict[str, Node] = {}
        merges = False
        for event in self._until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, 'A key must be text. Put text that starts with "{" in quotes.')
            key = self._text(event)
            merges |= key == _MERGE and not event.style
            if key in pairs:
                raise self._error(
                    event, f'"{key}" is given twice, first on line {pairs[key].line}. Keep one.'
                )
            node = pairs[key] = self._node(next(self.events), key, depth + 1)
            node.line = _line(event)
            # YAML reads {limit: 4,5} as a limit of 4 and a key "5".
            if start.flow_style and node.content is None and not node.spelling:
                raise node.error(
                    "A key inside { } has no value. Put text that holds a comma in quotes, write decimals "
                    "with a point, and leave a space after each colon."
                )
        if merges:
            merge = pairs.pop(_MERGE)
            for source in merge.items() if merge.is_list else [merge]:
                pairs = source.mapping() | pairs
        return pairs

    def _scalar(self, event: Any) -> Any:
        text = self._text(event)
        if event.style or event.tag:
            return text
        number = _NUMBER.fullmatch(text)
        if not number:
            return _WORDS.get(text, text)
        if len(text) > MAX_NUMBER_LENGTH or math.isinf(float(text)):
            raise self._error(event, "This number is too large. If it is text, put it in quotes.")
        return float(text) if number.lastindex else int(text)

    def _text(self, event: Any) -> str:
        if not event.style and (event.value.startswith(_NO_BREAK) or f":{_NO_BREAK}" in event.value):
            raise self._error(event, _RETYPE)
        # Long text counts as many values, or aliases could repeat it into gigabytes.
        self._count(event, len(event.value) // 64, 0)
        return event.value

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def _count(self, event: Any, values: int, depth: int) -> None:
        self.values += values
        self.deepest = max(self.deepest, depth)
        if depth > MAX_NESTING:
            raise self._error(event, _TOO_DEEP)
        if self.values > MAX_VALUES:
            raise self._error(event, f"A YAML file holds at most {MAX_VALUES:,} values, aliases expanded.")

    def _error(self, event: Any, message: str) -> InputError:
        return InputError(message, place=f"{self.file}:{_line(event)}")
