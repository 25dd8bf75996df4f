"""`mutes:` stops the notifications of a trigger or a device until a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from data_collection.notifications.rule import mute_name
from infrastructure.errors import InputError, suggestion
from infrastructure.times import from_datetime, parse_time, to_datetime, to_iso
from workbench.rules.nodes import Node
from workbench.rules.section import RulesFile, Section, save_changes, without_defaults


@dataclass(frozen=True, slots=True)
class MuteEntry:
    until: datetime
    trigger: str = ""
    device: str = ""
    reason: str = ""


class Mutes(Section[MuteEntry]):
    key = "mutes"
    noun = "mute"
    order = 95

    def read_entry(self, node: Node) -> Iterator[tuple[str, MuteEntry]]:
        given = node.settings("a mute", ("trigger", "device", "until", "reason"), required=["until"])
        texts = {name: setting.text() for name, setting in given.items()}
        with given["until"].locating():
            mute = MuteEntry(to_datetime(parse_time(texts.pop("until"))), **texts)
        if not (mute.trigger or mute.device):
            raise InputError("a mute needs a trigger, a device or both.")
        yield mute_name(mute.trigger, mute.device), mute

    def stored(self) -> dict[str, Any]:
        from data_collection.notifications.models import Mute

        return {
            str(mute): without_defaults(
                {
                    "trigger": mute.trigger and mute.trigger.key,
                    "device": mute.device,
                    "until": to_iso(from_datetime(mute.until)),
                    "reason": mute.reason,
                }
            )
            for mute in Mute.objects.select_related("trigger")
        }

    def save(self, item: MuteEntry) -> None:
        from data_collection.models import Trigger
        from data_collection.notifications.models import Mute

        trigger = Trigger.objects.filter(key=item.trigger).first()
        if item.trigger and not trigger:
            hint = suggestion(item.trigger, Trigger.objects.values_list("key", flat=True))
            raise InputError(f'there is no trigger "{item.trigger}".{hint}', "trigger")
        muted = {"trigger": trigger, "device": item.device}
        save_changes(
            Mute.objects.filter(**muted).first() or Mute(**muted), until=item.until, reason=item.reason
        )

    def prune(self, names: list[str], file: RulesFile) -> None:
        """Only for a file that has this section: deploying rules must not undo what an operator muted."""
        from data_collection.notifications.models import Mute

        if self.key in file.sections:
            unlisted = set(names)
            for mute in Mute.objects.select_related("trigger"):
                if str(mute) in unlisted:
                    mute.delete()


SECTION = Mutes()
