"""Text to statements, with errors that point at the token."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from lark import Lark, UnexpectedInput, UnexpectedToken
from lark.exceptions import VisitError

from infrastructure.errors import InputError, suggestion
from streams.language.building import StatementBuilder
from streams.language.syntax import Place, Statement

MAX_TEXT_LENGTH = 100_000
MAX_STATEMENTS = 100

_KEYWORDS = """
    _AND _AS ASC _BY _CREATE _DATABASE _DATABASES _DELAY DESC _DROP FALSE _FIELD _FILL _FROM _GROUP _IN
    _INTO _KEY _KEYS _LIMIT _MEASUREMENT _MEASUREMENTS _OFFSET _ON _OR _ORDER _POLICIES _RETENTION _SELECT
    _SERIES _SHOW _SLIMIT _SOFFSET _STREAM _STREAMS _TAG TRUE _TZ _VALUES _WHERE _WITH
""".split()  # noqa: SIM905

_DESCRIPTIONS = {
    "WORD": "a name",
    "NUMBER": "a number",
    "STRING": "a 'string'",
    "DURATION": "a duration such as 30s",
    "REGEX": "a /regular expression/",
    "_EQUAL": "=",
    "_MATCHES": "=~",
    "LPAR": "(",
    "RPAR": ")",
    "COMMA": "a comma",
    "SEMICOLON": "the end",
}
_FOUND = re.compile(r"""[\w.]{1,40}|"[^"\n]{0,40}"|'[^'\n]{0,40}'|.""", re.DOTALL)


@cache
def _parser() -> Lark:
    grammar = files("streams.language").joinpath("grammar.lark").read_text(encoding="utf-8")
    keywords = "".join(f"{name}.2: /{name.lstrip('_')}\\b/i\n" for name in _KEYWORDS)
    return Lark(grammar + keywords, parser="lalr", propagate_positions=True)


def parse_statements(text: str, parameters: Mapping[str, object] | None = None) -> list[Statement]:
    """The statements between semicolons. `parameters` are the values of `$name`."""
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"A query has at most {MAX_TEXT_LENGTH:,} characters; this one has {len(text):,}.")
    if unstorable := re.search("[\0\ud800-\udfff]", text):
        raise _place(text, unstorable.start()).error(f"found {ascii(unstorable[0])}, which is no text,")
    try:
        tree = _parser().parse(text)
        if len(tree.children) > MAX_STATEMENTS:
            raise InputError(f"A query has at most {MAX_STATEMENTS} statements.")
        return StatementBuilder(text, parameters or {}).transform(tree).children
    except UnexpectedInput as surprise:
        raise _explain(text, surprise) from None
    except VisitError as wrapper:
        raise wrapper.orig_exc from None


def _place(text: str, offset: int) -> Place:
    return Place(text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset), offset, offset)


def _explain(text: str, surprise: UnexpectedInput) -> InputError:
    ended = isinstance(surprise, UnexpectedToken) and surprise.token.type == "$END"
    offset = len(text.rstrip()) if ended else surprise.pos_in_stream or 0
    token = None if ended else _FOUND.match(text, offset)
    found = token[0] if token else "EOF"
    accepted = surprise.interactive_parser.accepts()
    keywords = sorted(name.lstrip("_") for name in accepted if name in _KEYWORDS)
    expected = [word for word in keywords if word not in ("TRUE", "FALSE")]
    if "PERCENT" in accepted:  # after a value, where the operators would drown the likelier words
        accepted -= {"LPAR", "_EQUAL", "_MATCHES"}
        expected.append("an operator")
    expected += [description for name, description in _DESCRIPTIONS.items() if name in accepted]
    choices = f"{', '.join(expected[:-1])} or {expected[-1]}" if len(expected) > 1 else "".join(expected)
    return _place(text, offset).error(
        f"found {found}, expected {choices}", _advice(found, accepted, keywords)
    )


def _advice(found: str, accepted: set[str], keywords: list[str]) -> str:
    if found in ('"', "'"):
        return "Is the quote closed?"
    if found in "“”‘’":
        return "Use straight quotes."
    if found == "EOF":
        return ""
    if found[0].isdigit() and "DURATION" in accepted:
        return "A duration is a whole number with ns, u, ms, s, m, h, d or w, such as 90s or 1h30m."
    if "WORD" in accepted:
        return "Put a name in double quotes if it is a keyword or holds more than letters, digits and _."
    return suggestion(found, keywords) if found.isalpha() else ""
