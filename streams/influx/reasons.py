"""Why a SELECT has no values."""

from collections.abc import Sequence

from infrastructure.errors import suggestion
from streams.influx.databases import selected_sources
from streams.influx.plan import Term, plan_of
from streams.influx.schema import Schema
from streams.language.spelling import quote
from streams.language.syntax import Select
from telemetry.fields import path_steps
from telemetry.models import Topic


def check_numbers(unanswered: Sequence[Term], schemas: Sequence[Schema]) -> None:
    """As in InfluxDB, a call that needs numbers refuses a field that never has one."""
    for term in unanswered:
        if term.formula or not term.needs_numbers:
            continue
        name = term.field.name
        kinds = [schema.holds(name) for schema in schemas if name in schema.field_types]
        if kinds and "numbers" not in kinds:
            function = term.function if term.takes_numbers else term.transforms[0][0]
            test = f"{quote(name)} = true" if kinds[0] == "booleans" else f"{quote(name)} = '...'"
            advice = (
                f"Name an item, as in {function}({quote(name + '[0]')})."
                if kinds[0] == "lists"
                else f"A comparison gives 0 or 1, as in mean({test})."
            )
            raise term.field.at.error(
                f"{function}() needs numbers, but {quote(name)} holds {kinds[0]},", advice
            )


def why_no_rows(select: Select, database: str) -> str:
    """A sentence, for a statement that ran."""
    sources = selected_sources(select.sources, database, "")
    topics = list(Topic.objects.values_list("name", flat=True))
    if not sources:
        return "No measurement matches the pattern."
    if not (schemas := [Schema(source.topic) for source in sources if source.topic in topics]):
        return f"There is no topic {sources[0].topic}.{suggestion(sources[0].topic, topics)}"
    fields = {name for schema in schemas for name in schema.field_types}
    tags = {name for schema in schemas for name in schema.tag_keys}
    if not fields:
        return "History holds no fields of it."
    names = [name for term in plan_of(select, schemas).terms for name in term.inputs]
    roots = {path_steps(name)[0] for name in fields}
    if unknown := [name for name in names if name not in tags and path_steps(name)[0] not in roots]:
        return f"There is no field {quote(unknown[0])}.{suggestion(unknown[0], fields)}"
    if not names:
        return "No field fits the * or the pattern."
    if set(names) <= tags - fields:
        return f"{quote(names[0])} is a tag. Select a field too, or use SHOW TAG VALUES."
    return "No message, or too few for the calls, is within the time range, the conditions and the OFFSET."
