"""CREATE STREAM, SHOW STREAMS and DROP STREAM. A refusal is an InputError."""

from typing import Any

from django.core.exceptions import ValidationError

from infrastructure.errors import InputError, suggestion
from streams.language.spelling import go_duration, quote, spell
from streams.language.syntax import CreateStream, DropStream, Measurement, ShowStreams
from streams.measurements import measurement_name
from streams.models import Stream
from streams.rule import Column, StreamRule, parse_stream, stream_rule

COLUMNS = [
    *("database", "retention", "measurement", "Name", "source measurement"),
    *("dimensions", "calls", "interval", "delay", "condition"),
]


def create_stream(statement: CreateStream, database: str = "", retention: str = "") -> None:
    """As in openGemini, creating the same stream again does nothing."""
    rule = stream_rule(statement, database, retention)
    stored = Stream.objects.filter(name=rule.name).first()
    if stored and parse_stream(stored.statement) == rule:
        return
    try:
        Stream(statement=_standing_alone(statement, database, retention)).save()
    except ValidationError as refusal:
        raise InputError(" ".join(refusal.messages)) from None


def drop_stream(statement: DropStream) -> None:
    stream = Stream.objects.filter(name=statement.name).first()
    if stream is None:
        hint = suggestion(statement.name[:100], Stream.objects.values_list("name", flat=True))
        raise InputError(f"stream not found: {statement.name[:100]}{hint and '.'}{hint}")
    stream.delete()


def show_streams(statement: ShowStreams) -> list[dict[str, Any]]:
    """The result's series. `ON db` chooses the streams that write to that database or read from it."""
    rules = [
        stream.to_rule()
        for stream in Stream.objects.all()
        if statement.database
        in ("", *(measurement_name(topic).database for topic in (stream.source, stream.target)))
    ]
    values = sorted(map(_described, rules), key=lambda row: row[0])
    return [{"columns": COLUMNS, "values": values} if values else {"columns": COLUMNS}]


def _standing_alone(statement: CreateStream, database: str, retention: str) -> str:
    """The statement as it was typed, with the request's database written into its names."""
    text, pieces, position = statement.text, [], statement.at.start
    for measurement in (statement.target, statement.select.sources[0]):
        if not measurement.is_topic and (
            not measurement.database or (retention and not measurement.retention)
        ):
            pieces += [text[position : measurement.at.start], _full_name(measurement, database, retention)]
            position = measurement.at.end
    return "".join(pieces) + text[position : statement.at.end]


def _full_name(measurement: Measurement, database: str, retention: str) -> str:
    parts = measurement.database or database, measurement.retention or retention, str(measurement.name)
    return ".".join(part and quote(part) for part in parts)


def _described(rule: StreamRule) -> list[str]:
    interval = go_duration(rule.interval) + (f",{go_duration(rule.offset)}" if rule.offset else "")
    interval += f" tz('{rule.timezone}')" if rule.timezone else ""
    return [
        *measurement_name(rule.target),
        rule.name,
        str(measurement_name(rule.source)),
        ",".join(["*"] * rule.all_tags + list(rule.keys)),
        ",".join(["*"] * rule.all_fields + list(map(_call, rule.columns))),
        interval,
        "" if rule.delay is None else go_duration(rule.delay),
        spell(rule.condition) if rule.condition else "",
    ]


def _call(column: Column) -> str:
    arguments = column.field if column.argument is None else f"{column.field}, {column.argument}"
    call = f"{column.function}({arguments})" if column.function else column.field
    return call if call == column.name else f"{call} AS {column.name}"
