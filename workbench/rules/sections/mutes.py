"""`mutes:` holds back the notifications of triggers or devices, for a time or on a schedule."""

from collections.abc import Iterator
from typing import Any

from data_collection.notifications.rule import MuteRule
from infrastructure.times import MICROSECOND, parse_time, to_datetime, to_iso
from workbench.rules.nodes import Node
from workbench.rules.section import RulesFile, Section, save_changes, without_defaults
from workbench.rules.sections.notifications import read_where


class Mutes(Section[MuteRule]):
    key = "mutes"
    noun = "mute"
    order = 95

    def read_entry(self, node: Node) -> Iterator[tuple[str, MuteRule]]:
        given = node.settings("a mute", ("trigger", "device", "where", "schedule", "from", "until", "reason"))
        settings: dict[str, Any] = {}
        for name, setting in given.items():
            if name in ("from", "until"):
                with setting.locating():
                    moment = parse_time(setting.text()) // MICROSECOND * MICROSECOND  # as it is stored
                settings["start" if name == "from" else name] = moment
            else:
                settings[name] = read_where(setting) if name == "where" else setting.text()
        mute = MuteRule(**settings)
        mute.check()
        yield str(mute), mute

    def stored(self) -> dict[str, Any]:
        from data_collection.notifications.models import Mute

        return {
            str(mute): without_defaults(
                {
                    "trigger": mute.trigger,
                    "device": mute.device,
                    "where": mute.where.as_mapping(),
                    "schedule": mute.schedule,
                    "from": None if mute.start is None else to_iso(mute.start),
                    "until": None if mute.until is None else to_iso(mute.until),
                    "reason": mute.reason,
                }
            )
            for mute in map(Mute.to_rule, Mute.objects.select_related("trigger", "schedule"))
        }

    def save(self, item: MuteRule) -> None:
        from data_collection.models import Trigger
        from data_collection.notifications.models import Mute, find
        from telemetry.models import Schedule

        start, until = (
            None if moment is None else to_datetime(moment) for moment in (item.start, item.until)
        )
        new = Mute(
            trigger=find(Trigger, "key", item.trigger),
            device=item.device,
            where=str(item.where),
            schedule=find(Schedule, "name", item.schedule),
            start=start,
        )
        row = new.alike().first() or new
        row.may_be_over = True
        save_changes(row, until=until, reason=item.reason)

    def prune(self, names: list[str], file: RulesFile) -> None:
        """Only for a file that has this section: deploying rules must not undo what an operator muted."""
        from data_collection.notifications.models import Mute

        if self.key in file.sections:
            unlisted = set(names)
            for mute in Mute.objects.select_related("trigger"):
                if str(mute) in unlisted:
                    mute.delete()


SECTION = Mutes()
