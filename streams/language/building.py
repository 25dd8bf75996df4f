"""Turns the grammar's tree into statements: one method for each rule."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from lark import Token, Transformer_NonRecursive, v_args
from lark.tree import Meta

from infrastructure.errors import InputError, suggestion
from infrastructure.times import NEVER
from streams.language import syntax
from streams.language.patterns import matcher
from streams.language.spelling import UNITS
from streams.language.syntax import Call, Constant, Duration, Expression, Name, Place, Regex, Wildcard

MAX_DEPTH = 50

_DURATION_PART = re.compile(r"([0-9]+)([^0-9]+)")
_timezones = cache(available_timezones)  # each call walks the zones' folder
_ESCAPES = {"n": "\n", "\\": "\\", '"': '"', "'": "'"}


@dataclass(frozen=True, slots=True)
class _Clause:
    keyword: str
    settings: dict[str, Any]
    at: Place


def _at(where: Any) -> Place:
    return Place(where.line, where.column, where.start_pos, where.end_pos)


def _placed(method: Any, rule: str, children: list[Any], meta: Meta) -> Any:
    return method(_at(meta), *children)


def _unquote(token: Token) -> str:
    def unescape(escape: re.Match[str]) -> str:
        if escape[1] not in _ESCAPES:
            raise _at(token).error(f"found the bad escape {escape[0]}", r"Write a backslash as \\.")
        return _ESCAPES[escape[1]]

    return re.sub(r"\\(.)", unescape, token[1:-1])


def _kind(cast: Token | None) -> Any:
    return cast[2:].lower() if cast else None


def _count(token: Token) -> int:
    if not token.isdigit() or len(token) > 18:
        raise _at(token).error(f"found {token[:40]}, expected a whole number of at most 18 digits")
    return int(token)


def _settings(clauses: tuple[_Clause | None, ...]) -> dict[str, Any]:
    return {name: value for clause in clauses if clause for name, value in clause.settings.items()}


def _shallow(expression: Expression) -> Expression:
    """Whoever gets an expression may recurse over it."""
    level = [expression]
    for _ in range(MAX_DEPTH):
        level = [child for part in level for child in syntax.children(part)]
        if not level:
            return expression
    raise level[0].at.error(f"found an expression nested more than {MAX_DEPTH} deep")


def _interval(call: Call) -> syntax.Interval:
    lengths = [part.length for part in call.arguments if isinstance(part, Duration)]
    if not 1 <= len(lengths) == len(call.arguments) <= 2:
        raise call.at.error(
            "time() takes a duration and, optionally, an offset", "Write it as time(1m, 15s)."
        )
    if lengths[0] <= 0:
        raise call.at.error("the interval of time() must be above zero")
    return syntax.Interval(lengths[0], sum(lengths[1:]) % lengths[0], at=call.at)


@v_args(wrapper=_placed)
class _ExpressionRules(Transformer_NonRecursive):
    def __init__(self, text: str, parameters: Mapping[str, object]) -> None:
        super().__init__(visit_tokens=False)
        self._text = text
        self._parameters = parameters

    def identifier(self, at: Place, token: Token) -> str:
        name = _unquote(token) if token.type == "QUOTED" else str(token)
        if not name:
            raise at.error('found "", expected a name')
        return name

    def name(self, at: Place, *parts: Any) -> Name:
        return Name("".join(parts[:-1]), _kind(parts[-1]), at=at)

    def wildcard(self, at: Place, star: Token, cast: Token | None) -> Wildcard:
        return Wildcard(_kind(cast), at=at)

    def regex(self, at: Place, token: Token) -> Regex:
        pattern = re.sub(r"\\(.)", lambda escape: "/" if escape[1] == "/" else escape[0], token[1:-1])
        try:
            matcher(pattern)
        except InputError as mistake:
            raise at.error(mistake.message) from None
        return Regex(pattern, at=at)

    def number(self, at: Place, token: Token) -> Constant:
        value = int(token) if token.isdigit() and len(token) <= 20 else float(token)
        if not math.isfinite(value):
            raise at.error("found a number that is too large")
        return Constant(value, at=at)

    def string(self, at: Place, token: Token) -> Constant:
        return Constant(_unquote(token), at=at)

    def boolean(self, at: Place, token: Token) -> Constant:
        return Constant(token.type == "TRUE", at=at)

    def parameter(self, at: Place, token: Token) -> Constant:
        value = self._parameters.get(token[1:])
        if not isinstance(value, str | int | float):
            raise at.error(f"missing parameter: {token[1:]}", "Give it a string, a number or a boolean.")
        return Constant(value, at=at)

    def duration(self, at: Place, token: Token) -> Duration:
        parts = _DURATION_PART.findall(token) if len(token) < 100 else [(NEVER, "ns")]
        length = sum(int(count) * UNITS[unit.replace("µ", "u")] for count, unit in parts)
        if length >= NEVER:
            raise at.error("found a duration that is too long")
        return Duration(length, at=at)

    def call(self, at: Place, function: Token, *arguments: Expression) -> Call:
        return Call(function.lower(), arguments, at=at)

    def signed(self, at: Place, sign: Token, operand: Expression) -> Expression:
        factor = -1 if sign == "-" else 1
        match operand:
            case Duration(length):
                return Duration(factor * length, at=at)
            case Constant(int() | float() as value) if type(value) is not bool:
                return Constant(factor * value, at=at)
        return syntax.Arithmetic("*", Constant(factor, at=at), operand, at=at)

    def arithmetic(self, at: Place, left: Expression, operator: Token, right: Expression) -> Expression:
        return syntax.Arithmetic(str(operator), left, right, at=at)

    def comparator(self, at: Place, token: Token) -> str:
        return token.replace("<>", "!=")

    def comparison(self, at: Place, left: Expression, operator: str, right: Expression) -> Expression:
        return syntax.Comparison(operator, left, right, at=at)

    def all_of(self, at: Place, *parts: Expression) -> Expression:
        return syntax.Logic("AND", parts, at=at)

    def any_of(self, at: Place, *parts: Expression) -> Expression:
        return syntax.Logic("OR", parts, at=at)


@v_args(wrapper=_placed)
class _ClauseRules(_ExpressionRules):
    def column(self, at: Place, expression: Expression, alias: str | None) -> syntax.Column:
        return syntax.Column(_shallow(expression), alias, at=at)

    def columns(self, at: Place, *columns: syntax.Column) -> _Clause:
        return _Clause("SELECT", {"columns": columns}, at)

    def measurement(self, at: Place, *parts: Any) -> syntax.Measurement:
        names = [part for part in parts if not isinstance(part, Token)]
        if len(parts) == 4:  # db..cpu
            names.insert(1, "")
        database, retention, name = ["", "", *names][-3:]
        if isinstance(name, str) and name.startswith("/"):
            if database:
                raise at.error("a name that starts with a slash is a whole topic, and takes no database")
            retention = ""  # Grafana puts its chosen policy before any name
        return syntax.Measurement(name, database, retention, at=at)

    def topic(self, at: Place, token: Token) -> str:
        return str(token)

    def on(self, at: Place, token: Token) -> str:
        """With no database set, Grafana writes `ON ""`."""
        return _unquote(token) if token.type == "QUOTED" else str(token)

    def sources(self, at: Place, *sources: syntax.Measurement) -> _Clause:
        return _Clause("FROM", {"sources": sources}, at)

    def where(self, at: Place, condition: Expression) -> _Clause:
        return _Clause("WHERE", {"condition": _shallow(condition)}, at)

    def group_by(self, at: Place, *parts: Expression) -> _Clause:
        interval, keys = None, []
        for part in parts:
            if isinstance(part, Call) and part.function == "time":
                if interval:
                    raise part.at.error("found a second time() in GROUP BY")
                interval = _interval(part)
            elif isinstance(part, Wildcard | Regex) or (isinstance(part, Name) and not part.is_time):
                keys.append(part)
            else:
                raise part.at.error(
                    "GROUP BY takes time(interval), keys and *", "Write it as time(1m), host."
                )
        return _Clause("GROUP BY", {"interval": interval, "keys": tuple(keys)}, at)

    def fill(self, at: Place, choice: Expression) -> _Clause:
        value: Any
        if isinstance(choice, Name) and choice.name.lower() in ("null", "none", "previous", "linear"):
            value = choice.name.lower()
        elif isinstance(choice, Constant) and type(choice.value) in (int, float):
            value = choice.value
        else:
            raise choice.at.error("fill() takes null, none, previous, linear or a number")
        return _Clause("fill", {"fill": syntax.Fill(value, at=at)}, at)

    def order_by(self, at: Place, *words: str) -> _Clause:
        if not isinstance(words[0], Token) and words[0].lower() != "time":
            raise at.error("only ORDER BY time is supported")
        return _Clause("ORDER BY", {"descending": words[-1].upper() == "DESC"}, at)

    def limit(self, at: Place, count: Token) -> _Clause:
        return _Clause("LIMIT", {"limit": _count(count)}, at)

    def offset(self, at: Place, count: Token) -> _Clause:
        return _Clause("OFFSET", {"offset": _count(count)}, at)

    def series_limit(self, at: Place, count: Token) -> _Clause:
        return _Clause("SLIMIT", {"series_limit": _count(count)}, at)

    def series_offset(self, at: Place, count: Token) -> _Clause:
        return _Clause("SOFFSET", {"series_offset": _count(count)}, at)

    def timezone(self, at: Place, token: Token) -> _Clause:
        zone, known = _unquote(token), _timezones()
        if zone not in known:
            raise _at(token).error(f"unable to find time zone {zone[:80]}", suggestion(zone[:80], known))
        return _Clause("tz", {"timezone": zone}, at)

    def with_key(self, at: Place, *keys: Any) -> _Clause:
        return _Clause("WITH KEY", {"keys": keys[0] if isinstance(keys[0], Regex) else keys}, at)

    def without_key(self, at: Place, key: str | Regex) -> _Clause:
        clause = self.with_key(at, key)
        return replace(clause, settings={**clause.settings, "keys_excluded": True})


@v_args(wrapper=_placed)
class StatementBuilder(_ClauseRules):
    def select(self, at: Place, *clauses: _Clause | None) -> syntax.Select:
        places = {clause.keyword: clause.at for clause in clauses if clause}
        return syntax.Select(**_settings(clauses), clauses=places, at=at)

    def create_stream(self, at: Place, name: str, target: Any, select: Any, delay: Any) -> syntax.Statement:
        return syntax.CreateStream(name, target, select, delay, self._text, at=at)

    def show_streams(self, at: Place, database: str | None) -> syntax.Statement:
        return syntax.ShowStreams(database or "", at=at)

    def drop_stream(self, at: Place, name: str) -> syntax.Statement:
        return syntax.DropStream(name, at=at)

    def create_database(self, at: Place, name: str) -> syntax.Statement:
        return syntax.CreateDatabase(name, at=at)

    def show_databases(self, at: Place) -> syntax.Statement:
        return syntax.ShowDatabases(at=at)

    def show_retention_policies(self, at: Place, database: str | None) -> syntax.Statement:
        return syntax.ShowRetentionPolicies(database or "", at=at)

    def show_measurements(self, at: Place, database: str | None, source: Any, *rest: Any) -> syntax.Statement:
        return syntax.ShowMeasurements(database or "", (source,) if source else (), **_settings(rest), at=at)

    def show_tag_keys(self, at: Place, database: str | None, *clauses: Any) -> syntax.Statement:
        return syntax.ShowTagKeys(database or "", **_settings(clauses), at=at)

    def show_tag_values(self, at: Place, database: str | None, *clauses: Any) -> syntax.Statement:
        return syntax.ShowTagValues(database or "", **_settings(clauses), at=at)

    def show_field_keys(self, at: Place, database: str | None, *clauses: Any) -> syntax.Statement:
        return syntax.ShowFieldKeys(database or "", **_settings(clauses), at=at)

    def show_series(self, at: Place, database: str | None, *clauses: Any) -> syntax.Statement:
        return syntax.ShowSeries(database or "", **_settings(clauses), at=at)
