"""The Tidegate that this process is configured as: straight onto its bus."""

import time
from dataclasses import replace

from django.conf import settings
from django.core.exceptions import ValidationError

from cacher.live.members import EXPIRES_AFTER
from cacher.live.storage import load_rules
from cacher.models import Heartbeat
from infrastructure.errors import InputError
from infrastructure.models.validated import changes_by, changing_rules
from infrastructure.times import SECOND
from telemetry.bus.contract import BusUnavailableError, Entry
from telemetry.bus.intake import json_entry, publish_entries
from telemetry.files.options import Target
from telemetry.line_protocol.entries import entries_of
from telemetry.line_protocol.parsing import parse_lines
from telemetry.models import Topic
from workbench.backtest.inputs import target_for, targets_for
from workbench.publishing.parts import Part
from workbench.publishing.sending import TryAgainError


class LocalReceiver:
    parts_at_once = 1000

    def targets(self) -> dict[str, Target]:
        rules = load_rules()
        return {topic.name: Target(topic) for topic in rules.topics} | targets_for(rules)

    def target(self, topic: str) -> Target:
        return target_for(load_rules(), topic)

    def change_topic(self, name: str, settings: dict[str, str]) -> bool:
        try:
            with changing_rules(), changes_by("tidegate publish"):
                topic = Topic.objects.filter(name=name).first() or Topic(name=name)
                for setting, value in settings.items():
                    setattr(topic, setting, value)
                topic.save()
        except ValidationError as refusal:
            raise InputError(" ".join(refusal.messages)) from None
        return True

    def send(self, parts: dict[str, Part]) -> None:
        try:
            publish_entries([entry for key, part in parts.items() for entry in _entries(part, key)])
        except BusUnavailableError as failure:
            raise TryAgainError(str(failure)) from None

    def notes(self) -> list[str]:
        if Heartbeat.objects.filter(beat__gt=time.time_ns() - int(EXPIRES_AFTER * SECOND)).exclude(holder=""):
            return []
        return [f"No message cacher runs for {settings.TIDEGATE_HOME}. The rows wait for `tidegate up`."]

    def close(self) -> None:
        pass


def _entries(part: Part, key: str) -> list[Entry]:
    topic, is_points, origin = part.address
    if not is_points:
        return [json_entry(topic, part.body, key, origin)]
    parsed = parse_lines(part.body, topic)
    if parsed.bad:
        raise InputError(f'The point "{parsed.bad[0].text}" cannot be sent: {parsed.bad[0].reason}.')
    return [
        replace(entry, key=f"{key}-{number}", origin=origin)
        for number, entry in enumerate(entries_of(parsed))
    ]
