"""How hard the random tests try. `make test` uses 1, and `make test-long` more.

A test multiplies its seeds or examples by EFFORT, or asks `scaled`. `make test-long` finds those that do.
"""

import ast
import os
import re
from functools import cache

EFFORT = int(os.getenv("TEST_EFFORT", "1"))


def scaled(count, quick):
    """`count` times EFFORT, for a test so slow that `make test` has time only for `quick`."""
    return count * EFFORT if EFFORT > 1 else quick


@cache
def names_that_scale(path):
    """The tests, helpers and constants of a file that depend on EFFORT, even through one another."""
    source = path.read_text()
    lines, uses = source.splitlines(), {}
    for node in ast.parse(source).body:
        start = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
        text = "\n".join(lines[start - 1 : node.end_lineno])
        defined = text.partition("=")[0] if isinstance(node, ast.Assign) else getattr(node, "name", "")
        uses |= dict.fromkeys(re.findall(r"\w+", defined), set(re.findall(r"\w+", text)))
    found = {"EFFORT", "scaled"}
    while more := {name for name, used in uses.items() if used & found} - found:
        found |= more
    return found
