"""A backtest's summary in words."""

from collections.abc import Iterator

from telemetry.reading.reader import SERIES
from telemetry.topics import NO_FIELD
from workbench.backtest.summary import Summary, TriggerSummary
from workbench.backtest.text_table import counted, printable, shown_length, shown_time, table_lines

REASONS_SHOWN = 5
_ALSO = {
    "ahead": "ahead of their arrival",
    "untimed": "with no readable time",
    "corrected": "with a corrected time",
    "uncomputed": "on which a formula failed",
}


def summary_lines(summary: Summary) -> Iterator[str]:
    span = ""
    if summary.first is not None and summary.last is not None:
        span = f" from {shown_time(summary.first)} to {shown_time(summary.last)} UTC"
    ahead = "".join(
        f", {count:,} {text}" for kind, text in _ALSO.items() if (count := summary.oddities[kind])
    )
    messages = counted(summary.messages.total(), "message")
    yield f"{messages}{span}; {summary.late:,} late, {summary.rejected:,} rejected{ahead}."
    yield from (printable(f"{topic}: {fields_used(*fields)}.") for topic, fields in summary.fields.items())
    if summary.triggers:
        yield ""
        header = ("trigger", "events", "still open", "time open", "unknown", "requests not sent")
        yield from table_lines(header, lambda: (_row(*trigger) for trigger in summary.triggers.items()))
    if summary.streams:
        rows = [(name, f"{s.points:,}", f"{s.rows:,}", f"{s.late:,}") for name, s in summary.streams.items()]
        yield ""
        yield from table_lines(("stream", "points", "rows", "late"), lambda: rows)
    if trouble := list(trouble_lines(summary)):
        yield from ("", *trouble)


def fields_used(keyed_by: str, time_field: str) -> str:
    if keyed_by == SERIES:
        return "each series is a device"
    device = "no device field" if keyed_by == NO_FIELD else f'the device is "{keyed_by}"'
    return (
        f'{device}, and the time is "{time_field}"'
        if time_field
        else f"{device}, and the time is the arrival"
    )


def _row(key: str, trigger: TriggerSummary) -> tuple[str, ...]:
    events = f"{trigger.events:,}" + (f" (fired {trigger.fired:,})" if trigger.fired > trigger.events else "")
    time_open = shown_length(trigger.time_open) if trigger.time_open else "-"
    posts = f"{trigger.posts:,}" if trigger.posts else ""
    return key, events, f"{trigger.still_open:,}", time_open, f"{trigger.unknown.total():,}", posts


def trouble_lines(summary: Summary) -> Iterator[str]:
    """Why evaluations were unknown, and why messages were rejected."""
    for key, trigger in summary.triggers.items():
        shown = trigger.unknown.most_common(REASONS_SHOWN)
        for reason, count in shown:
            yield f"{key}: unknown {counted(count, 'time')}: {printable(reason)}"
        if others := trigger.unknown.total() - sum(count for _, count in shown):
            yield f"{key}: unknown {counted(others, 'time')} for other reasons"
        if trigger.errors and not any(trigger.last_error in reason for reason, _ in shown):
            yield f"{key}: {counted(trigger.errors, 'error')}, the last: {printable(trigger.last_error)}"
        if trigger.unknown_event_types:
            yield f"{key}: {counted(trigger.unknown_event_types, 'message')} named an unknown event type"
    for name, stream in summary.streams.items():
        if stream.skipped:
            yield f"{name}: skipped {counted(stream.skipped, 'value')} for being no number"
        if stream.over_limit:
            yield f"{name}: left out {stream.over_limit:,} past a limit: {printable(stream.last_error)}"
    for (topic, kind), example in summary.examples.items():
        if kind != "rejected":
            who = f", {example.device}" if example.device else ""
            yield printable(f"{kind} on {topic} at {shown_time(example.received)}{who}: {example.cause}")
    for topic, doubts in summary.doubts.items():
        for setting, fields in doubts.items():
            yield printable(f"in doubt on {topic}: set its {setting} to {' or '.join(fields)}, or to none")
    yield from rejection_lines(summary)


def rejection_lines(summary: Summary) -> Iterator[str]:
    for rejection in summary.rejections:
        yield printable(
            f"rejected on {rejection.topic} at {shown_time(rejection.received)}: {rejection.reason}"
        )
