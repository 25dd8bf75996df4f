"""Where messages may be misread: fields that are in doubt, and rules whose topics' devices never coincide."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from data_collection.models import Trigger
from data_collection.pitfalls import why_never_true
from infrastructure.errors import InputError
from telemetry.models import LastValues, Topic
from workbench.health.finding import Finding

MAX_TRIGGERS_CHECKED = 200


class Doubt(NamedTuple):
    topic: Topic
    setting: str
    fields: list[str]

    @property
    def question(self) -> str:
        fields = " or ".join(f'"{field}"' for field in self.fields)
        role = "name the device" if self.setting == "device_field" else "hold the time"
        return f"Does {fields} {role} on {self.topic.name}?"

    @property
    def effect(self) -> str:
        if self.setting == "device_field":
            return "Until that is settled, all its messages count as one device's, so one can hide another."
        return "Until that is settled, its messages are timed by their arrival."


def doubts_on(topic: Topic) -> list[Doubt]:
    return [Doubt(topic, setting, fields) for setting, fields in topic.open_doubts.items()]


def doubts() -> Iterator[Doubt]:
    for topic in Topic.objects.exclude(doubts={}):
        yield from doubts_on(topic)


def impossible_triggers() -> Iterator[tuple[Trigger, str]]:
    names = dict(Topic.objects.values_list("pulsar_name", "name"))

    @cache
    def example(key: str) -> str | None:
        return (
            LastValues.objects.filter(topic=names.get(key))
            .order_by("device")
            .values_list("device", flat=True)
            .first()
        )

    @cache
    def share_a_device(one: str, other: str) -> bool:
        devices = LastValues.objects.filter(topic=names[other]).values("device")
        return LastValues.objects.filter(topic=names[one], device__in=devices).exists()

    never_fired = Trigger.with_parts().filter(is_active=True, fired_count=0, load_error="")
    for trigger in never_fired.order_by("-unknown_count")[:MAX_TRIGGERS_CHECKED]:
        try:
            rule = trigger.to_rule()
        except InputError:
            continue
        keys = rule.topic_keys
        if len(keys) > 1 and (
            reason := why_never_true(rule, {key: example(key) for key in keys}, share_a_device)
        ):
            yield trigger, reason


def check_reading() -> Finding:
    for doubt in doubts():
        fix = f"Settle it on the home page, or set the topic's {doubt.setting}."
        return Finding(False, f"{doubt.question} {doubt.effect}", fix, is_warning=True)
    for _, reason in impossible_triggers():
        return Finding(False, reason, is_warning=True)
    return Finding(True, "no field is in doubt")
