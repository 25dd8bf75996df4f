"""The notifications that a backtest's events would have caused."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

from data_collection.notifications.replay import replay
from data_collection.notifications.routing import Message, Route, Routing
from data_collection.notifications.wording import headline
from infrastructure.errors import InputError, suggestion
from infrastructure.spreadsheet import csv_lines
from infrastructure.times import to_iso
from workbench.backtest.output import write_jsonl
from workbench.backtest.sources import Findings
from workbench.backtest.text_table import counted, printable, shown_time, table_lines
from workbench.rules.section import RulesFile

COLUMNS = ("kind", "notification", "time", "group", "message", "events")


def routing_of(file: RulesFile) -> Routing:
    """The file stands alone, so it is an error to name a schedule or a trigger that it lacks."""
    entries = [entry for entry in file.entries("notifications") if entry.item.is_active]
    mutes = file.entries("mutes") if entries else []
    named = [(entry, "schedule", "schedules", entry.item.schedule) for entry in mutes]
    for entry in entries:
        rule = entry.item.rule
        named.append((entry, "schedule", "schedules", rule.schedule))
        named.append((entry, "unless_open", "triggers", rule.unless_open and rule.unless_open.trigger))
    for entry, setting, section, name in named:
        if name and name not in (known := file.sections.get(section, {})):
            raise entry.node.at(setting).error(
                f'"{name}" is not among the {section}.{suggestion(name, known)}'
            )
    return Routing(
        [Route(n, one.name, one.item.rule, _pages(one.item.service_url)) for n, one in enumerate(entries)],
        [entry.item for entry in mutes],
        {schedule.name: schedule for schedule in file.rules.schedules},
        {device.name: device.attributes for device in file.rules.devices},
    )


def would_send(file: RulesFile, routing: Routing, findings: Findings) -> list[Message]:
    until = findings.backtest.summary.last
    if not (findings.changes and routing.routes) or until is None:
        return []
    own_types = {trigger.key: trigger.event_type for trigger in file.rules.triggers}
    return list(replay(routing, findings.changes.in_order(file.rules.event_levels, own_types), until))


def write(messages: list[Message], format: str, out: TextIO) -> None:
    if format == "jsonl":
        write_jsonl(map(_as_json, messages), out)
    elif format == "csv":
        out.write(",".join(COLUMNS) + "\n")
        for message in messages:
            row = _as_json(message) | {"events": len(message.notices)}
            out.write(csv_lines([map(row.get, COLUMNS)], quoted=True, ending="\n"))
    elif messages:
        rows = [(shown_time(one.due), one.route.name, headline(one.group, one.notices)) for one in messages]
        out.writelines(
            f"{line}\n" for line in (*table_lines(("sent (UTC)", "to", "message"), lambda: rows), "")
        )


def count_lines(routing: Routing, messages: list[Message]) -> Iterator[str]:
    if routing.routes:
        counts = Counter(message.route for message in messages)
        each = ", ".join(f"{counted(counts[route], 'message')} to {route.name}" for route in routing.routes)
        yield from ("", printable(f"Had nobody acknowledged: {each}."))


def _as_json(message: Message) -> dict[str, Any]:
    return {
        "kind": "notification",
        "notification": message.route.name,
        "time": to_iso(message.due),
        "group": message.group or None,
        "message": headline(message.group, message.notices),
        "events": [
            {"trigger": alarm.trigger, "device": alarm.device or None, "level": alarm.level, "state": state}
            for state, alarm in message.notices
        ],
    }


def _pages(url: str) -> bool:
    """A URL that is hidden, or in a variable that is not set, is taken for a person's."""
    from data_collection.notifications.service_urls import check_service  # apprise is slow to load

    with suppress(InputError):
        return bool(check_service(url)[1])
    return False
