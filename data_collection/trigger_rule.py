"""A trigger as the engine sees it. Making one validates it, so every way in refuses the same things."""

import hashlib
import keyword
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from data_collection.effects import LEVELS, level_rank
from data_collection.requested_data import END, RequestedDataRule
from infrastructure.errors import InputError, check_key, suggestion
from infrastructure.times import parse_duration
from telemetry.expressions import Expression, Kind, parse_expression
from telemetry.fields import FieldRef, parse_field_ref

EVERY = "every"
ONCE = "once"
EXPRESSIONS = ("condition", "clear", "expect")
DURATIONS = ("hold", "clear_hold", "cooldown", "silence", "within", "max_age")
MAX_COUNT = 10_000
# The names that exist, by what they name: "zone" and "schedule".
Names = Mapping[str, Collection[str]]
_NOT_WITH = {
    "silence": ("hold", "clear", "clear_hold", "cooldown", "count", "max_age", "levels"),
    "count": ("hold",),
    "expect": ("hold", "clear", "clear_hold", "cooldown", "count", "silence", "levels"),
}


@dataclass(frozen=True, slots=True)
class TriggerRule:
    key: str
    variables: dict[str, FieldRef]
    condition: Expression | None
    event_type: str
    fire: str = EVERY
    clear: Expression | None = None
    hold: int = 0
    clear_hold: int = 0
    cooldown: int = 0
    silence: int = 0
    count: int = 0
    within: int = 0
    max_age: int = 0
    expect: Expression | None = None  # what must follow the condition, `within` that long
    match: tuple[str, ...] = ()  # the variables whose values pair the two
    per: str = ""  # the attribute by which fleet functions group devices
    creates_event: bool = True
    requested_data: tuple[RequestedDataRule, ...] = ()
    version: int = field(default=0, compare=False)
    levels: tuple[tuple[str, Expression], ...] = ()  # to which an open event rises, the highest first
    name: str = field(default="", compare=False)

    @property
    def expressions(self) -> list[Expression]:
        return [expression for _, expression in self.expressions_by_path()]

    def expressions_by_path(self) -> Iterator[tuple[tuple[str, ...], Expression]]:
        yield from (((name,), expression) for name in EXPRESSIONS if (expression := getattr(self, name)))
        yield from ((("levels", level), expression) for level, expression in self.levels)

    @property
    def schedules(self) -> set[str]:
        return {name for expression in self.expressions for name in expression.schedules}

    @property
    def acts_on_end(self) -> bool:
        return any(data.when == END for data in self.requested_data)

    def uses(self, kind: Kind) -> bool:
        return any(expression.uses(kind) for expression in self.expressions)

    @property
    def judges_groups(self) -> bool:
        """Whether it is evaluated for the whole fleet, or for each group of `per`, in place of each device."""
        is_own = self.silence or self.expect or any(one.own_variables for one in self.expressions)
        return self.uses(Kind.FLEET) and not is_own

    @property
    def has_fallback(self) -> bool:
        """Whether an unknown value may give it another known result."""
        return any("default" in expression.text for expression in self.expressions)

    @property
    def fields(self) -> list[FieldRef]:
        """Of messages: its variables', and its requested data's."""
        refs = [*self.variables.values(), *(ref for data in self.requested_data for ref in data.fields())]
        return [ref for ref in refs if not ref.is_attribute]

    @property
    def topic_keys(self) -> list[str]:
        return sorted({ref.topic_key for ref in self.variables.values() if not ref.is_attribute})

    @property
    def logic(self) -> str:
        """Differs between two rules if they could fire at different times."""
        sources = sorted((name, ref.topic_key, ref.field) for name, ref in self.variables.items())
        expressions = [expression and expression.canonical for expression in (self.condition, self.clear)]
        settings = [getattr(self, name) for name in ("fire", "count", *DURATIONS)]
        settings += filter(None, (self.expect and self.expect.canonical, self.match, self.per))
        settings += [(level, expression.canonical) for level, expression in self.levels]
        return hashlib.sha256(repr((sources, expressions, settings)).encode()).hexdigest()[:16]

    def names_used(self) -> Iterator[tuple[str, str, tuple[str, ...]]]:
        """Each as what it names, the name, and the path of the setting."""
        for path, expression in self.expressions_by_path():
            for kind, names in (("zone", expression.zones), ("schedule", expression.schedules)):
                yield from ((kind, name, path) for name in sorted(names))

    def check_names(self, known: Names) -> None:
        for kind, name, path in self.names_used():
            if name not in known[kind]:
                hint = suggestion(name, known[kind])
                raise InputError(
                    f'trigger "{self.key}" uses the {kind} "{name}", which does not exist.{hint}', *path
                )


def parse_variable(text: str) -> tuple[str, FieldRef]:
    """Reads `name : /topic.field`."""
    name, colon, source = text.partition(":")
    if not colon or source.startswith("//"):
        raise InputError(f'"{text}" is not a variable. Write it as name : /topic.field.')
    return check_variable_name(name.strip()), parse_field_ref(source)


def check_variable_name(name: object) -> str:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(
            f'"{name}" cannot name a variable. Use letters, digits and underscores, and no Python keyword.'
        )
    return name


def build_trigger(
    key: str,
    variables: dict[str, Any],
    *,
    condition: str = "",
    clear: str = "",
    fire: str = "",
    count: int | None = None,
    expect: str = "",
    match: Sequence[str] = (),
    per: str = "",
    levels: Mapping[str, str] | None = None,
    name: str = "",
    event_type: str = "",
    creates_event: bool = True,
    requested_data: tuple[RequestedDataRule, ...] = (),
    version: int = 0,
    **durations: object,
) -> TriggerRule:
    """Takes settings as users write them: `variables` maps a name to `/topic.field`; "" or None is unset."""
    check_key(key)
    refs = _parse_variables(key, variables)
    given_lengths = {name: text for name, text in durations.items() if text not in ("", None)}
    lengths: dict[str, Any] = {name: _duration(key, name, text) for name, text in given_lengths.items()}
    others = {"clear": clear, "count": count, "expect": expect, "levels": levels}
    given = {setting for setting, value in (lengths | others).items() if value}
    _check_combination(key, given, count)
    if not condition and "silence" not in given:
        raise InputError(f'trigger "{key}" needs a condition, or a silence.', "condition")
    rule = TriggerRule(
        key=key,
        variables=refs,
        condition=_expression(key, "condition", condition, refs),
        clear=_expression(key, "clear", clear, refs),
        expect=_expression(key, "expect", expect, refs),
        match=_match(key, match, given, refs),
        per=str(per or "").strip(),
        count=count or 0,
        event_type=event_type or key,
        creates_event=creates_event,
        requested_data=requested_data,
        version=version,
        levels=_levels(key, levels or {}, refs),
        name=name,
        **lengths,
    )
    if rule.expect and all(refs[name].is_attribute for name in rule.expect.variables):
        raise InputError(
            f'trigger "{key}": expect must read a field of the answer, or none can come.', "expect"
        )
    if rule.per and not rule.uses(Kind.FLEET):
        raise InputError(f'trigger "{key}" has per, which needs a function such as fleet_count().', "per")
    if rule.levels and not creates_event:
        raise InputError(f'trigger "{key}" has levels, but creates no event to have them.', "levels")
    if rule.levels and replace(rule, levels=()).judges_groups != rule.judges_groups:
        raise InputError(
            f'trigger "{key}" must judge either each device or the fleet, in its levels as in its condition.',
            "levels",
        )
    mode = _mode(key, fire, given, rule.uses(Kind.WINDOW) or rule.uses(Kind.SCHEDULE))
    if mode == EVERY and rule.acts_on_end:
        raise InputError(
            f'trigger "{key}" has requested data with "when: end", but only "fire: once" makes events that end.',
            "fire",
        )
    return replace(rule, fire=mode)


def _levels(key: str, levels: Any, names: Collection[str]) -> tuple[tuple[str, Expression], ...]:
    if not isinstance(levels, Mapping) or not all(isinstance(text, str) for text in levels.values()):
        raise InputError(f'trigger "{key}": levels are written as {{"critical": "t > 12"}}.', "levels")
    found: dict[str, Expression] = {}
    for written, text in levels.items():
        level = str(written).strip().lower()
        try:
            if level not in LEVELS[1:] or level in found:
                known = ", ".join(LEVELS[1:])
                hint = "" if level in LEVELS else suggestion(level, LEVELS[1:])
                raise InputError(f'cannot rise to "{written}". It takes {known}, each once.{hint}')
            if not text.strip():
                raise InputError(f"needs a condition for the level {level}.")
            found[level] = parse_expression(text, names)
        except InputError as mistake:
            raise InputError(f'trigger "{key}" {mistake.message}', "levels", written) from None
    return tuple(sorted(found.items(), key=lambda pair: -level_rank(pair[0])))


def _match(key: str, match: Any, given: set[str], names: Collection[str]) -> tuple[str, ...]:
    if match and "expect" not in given:
        raise InputError(f'trigger "{key}" has match, which needs expect.', "match")
    if match and (not isinstance(match, list | tuple) or len(match) != 2):
        raise InputError(f'trigger "{key}": match names two variables, as in [sent, answered].', "match")
    for name in (name for name in match or () if not isinstance(name, str) or name not in names):
        hint = suggestion(str(name), names)
        raise InputError(
            f'trigger "{key}" matches "{name}", which is not one of its variables.{hint}', "match"
        )
    return tuple(match or ())


def _parse_variables(key: str, variables: dict[str, Any]) -> dict[str, FieldRef]:
    refs = {}
    for name, source in variables.items():
        try:
            refs[check_variable_name(name)] = source if type(source) is FieldRef else parse_field_ref(source)
        except InputError as mistake:
            raise InputError(f'trigger "{key}": {mistake.message}', "variables", name) from None
    if all(ref.is_attribute for ref in refs.values()):
        raise InputError(
            f'trigger "{key}" needs a variable that reads a topic, or it never runs.', "variables"
        )
    return refs


def _duration(key: str, setting: str, text: object) -> int:
    try:
        return parse_duration(text)
    except InputError as mistake:
        raise InputError(f'trigger "{key}", {setting}: {mistake.message}', setting) from None


def _expression(key: str, setting: str, text: str, names: Collection[str]) -> Expression | None:
    try:
        return parse_expression(text, names) if text else None
    except InputError as mistake:
        raise InputError(f'trigger "{key}" {mistake.message}', setting) from None


def _check_combination(key: str, given: set[str], count: object) -> None:
    for setting, others in _NOT_WITH.items():
        for other in others:
            if {setting, other} <= given:
                raise InputError(
                    f'trigger "{key}" cannot have both {setting} and {other}. Remove one.', other
                )
    if count is not None and (type(count) is not int or not 1 <= count <= MAX_COUNT):
        raise InputError(f'trigger "{key}": count is a whole number from 1 to {MAX_COUNT:,}.', "count")
    if "expect" in given and "within" not in given:
        raise InputError(f'trigger "{key}" has expect, and so needs within, such as within: 5s.', "within")
    if "expect" not in given and ("count" in given) != ("within" in given):
        raise InputError(
            f'trigger "{key}" needs both count and within, such as count: 3 and within: 10m.',
            "count" if "count" in given else "within",
        )


def _mode(key: str, fire: str, given: set[str], has_timers: bool) -> str:
    needs_once = sorted(given & {"hold", "clear", "clear_hold", "silence", "levels"})
    mode = str(fire or (ONCE if needs_once or (has_timers and "expect" not in given) else EVERY)).lower()
    if mode == ONCE and "expect" in given:
        raise InputError(
            f'trigger "{key}" has expect, which makes an event for each wait. Remove "fire: once".', "fire"
        )
    if mode not in (EVERY, ONCE):
        hint = suggestion(mode, [EVERY, ONCE])
        raise InputError(f'trigger "{key}": fire is "every" or "once", not "{fire}".{hint}', "fire")
    if mode == EVERY and needs_once:
        raise InputError(
            f'trigger "{key}" has {needs_once[0]}, which makes one event per episode. Remove "fire: every".',
            "fire",
        )
    return mode
