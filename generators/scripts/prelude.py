"""The code that runs in the sandbox before a script does."""

# A script shares these globals, so what they need is bound as default arguments, out of its way.
# Answers leave as JSON text: writing it then counts against the script's own time and memory.
PRELUDE = """
import json
import math
import random


class DataOut:
    def __init__(self, channel, data):
        self.channel = channel
        self.data = data


def audit(level, message):
    _tidegate_audit(f"{level}"[:20], f"{message}"[:2000])


def _tidegate_plain(value, hasattr=hasattr, type=type):
    if hasattr(value, "isoformat") or type(value).__name__ in ("datetime", "date", "time"):
        return value.isoformat()
    raise TypeError(f"A {type(value).__name__} cannot be sent. Use dicts, lists, text and numbers.")


def _tidegate_items(made, isinstance=isinstance, lists=(list, tuple), item=DataOut, str=str):
    items = [] if made is None else made if isinstance(made, lists) else [made]
    for one in items:
        if not isinstance(one, item) or not isinstance(one.channel, str):
            raise TypeError('generate must return a list of DataOut, such as [DataOut("output", {"n": 1})].')
    return [[one.channel, one.data] for one in items]


def _tidegate_serve(dumps=json.dumps, getattr=getattr):
    answer = "null"
    while True:
        method = _tidegate_turn(answer)
        answer = getattr(_tidegate_generator, method)()
        if method == "generate":
            answer = _tidegate_items(answer)
        elif answer != answer:
            answer = "NaN"  # as a number it would be read as null, and end the run
        answer = dumps(answer, default=_tidegate_plain, separators=(",", ":"), ensure_ascii=False)
"""
TURN = "_tidegate_turn"
AUDIT = "_tidegate_audit"
SERVE = "_tidegate_serve()"
SCRIPT_FILE = "<python-input-1>"  # Monty's name for the second piece of code that it is fed


def construction(class_name: str) -> str:
    return f"_tidegate_generator = {class_name}()"
