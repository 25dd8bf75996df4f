"""The rules that judge a campaign's trials: its own rules file, or else the stored requirements."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from cacher.engine import Rules
from data_collection.loading import load_triggers
from data_collection.models import Campaign, EventType, Trial, Trigger
from data_collection.trigger_rule import TriggerRule
from infrastructure.errors import InputError
from telemetry.models import Device
from workbench.backtest.inputs import topics_read
from workbench.replay.scope import rules_around, with_triggers
from workbench.rules.applying import apply_rules
from workbench.rules.nodes import Node
from workbench.rules.section import Entry, RulesFile
from workbench.rules.sections import all_sections
from workbench.trials.models import FORMAT, CampaignRules
from workbench.trials.rules_text import kept_text, read_text
from workbench.verify.models import Requirement
from workbench.verify.requirement import RequirementRule
from workbench.verify.results import NO_DATA, Verdict


def set_rules(campaign: Campaign, text: str) -> bool:
    """Returns whether it keeps them as its own. With none, or the very ones that are stored, it follows those."""
    text = text.strip() and kept_text(text)
    if not text or _is_applied(read_text(text)):
        CampaignRules.objects.filter(campaign=campaign).delete()
        return False
    CampaignRules.objects.update_or_create(campaign=campaign, defaults={"text": text})
    return True


def own_text(campaign: int | None) -> str:
    return CampaignRules.objects.filter(campaign=campaign).values_list("text", flat=True).first() or ""


def _is_applied(file: RulesFile) -> bool:
    if set(Requirement.objects.values_list("name", flat=True)) == file.sections["requirements"].keys():
        with suppress(InputError):
            return not apply_rules(file, dry_run=True).changes
    return False


@dataclass(frozen=True)
class TrialRules:
    file: RulesFile
    unjudged: list[Verdict] = field(default_factory=list)  # of requirements whose trigger cannot serve


class RuleSets:
    """The rules of any trial, as they stand now. Each set is loaded once."""

    def __init__(self) -> None:
        self._texts: dict[int | None, str] = {}

    def of(self, trial: Trial) -> TrialRules:
        return TrialRules(read_text(text)) if (text := self._text(trial)) else self._stored[0]

    def inputs(self, trial: Trial) -> str:
        """A digest of all that its results depend on, but for its messages."""
        own = trial.upload.options if hasattr(trial, "upload") else (trial.number, trial.span)
        return _digest(FORMAT, own, self.digest(trial))

    def digest(self, trial: Trial) -> str:
        """Of its rules alone."""
        return _digest(text) if (text := self._text(trial)) else self._stored[1]

    def _text(self, trial: Trial) -> str:
        if trial.campaign_id not in self._texts:
            self._texts[trial.campaign_id] = own_text(trial.campaign_id)
        return self._texts[trial.campaign_id]

    @cached_property
    def _stored(self) -> tuple[TrialRules, str]:
        """Only what the requirements need, so that another rule's change has no log read again."""
        versions = {
            key: (pk, version) for key, pk, version in Trigger.objects.values_list("key", "pk", "version")
        }
        active = {trigger.key: trigger for trigger in load_triggers()}
        demands = [row.to_rule() for row in Requirement.objects.select_related("trigger")]
        unjudged = [
            Verdict(rule, NO_DATA, reason=reason)
            for rule in demands
            if (reason := _why_unusable(rule, active.get(rule.trigger)))
        ]
        usable = [rule for rule in demands if all(one.requirement != rule for one in unjudged)]
        keys = {rule.trigger for rule in usable} if demands else active
        rules = _rules_for([trigger for key, trigger in active.items() if key in keys])
        types = list(EventType.objects.filter(name__in={trigger.event_type for trigger in rules.triggers}))
        node = Node("the stored rules", 0, {})
        sections: Any = {"requirements": usable, "event_types": types}
        entries = {key: {one.name: Entry(one.name, one, node) for one in sections[key]} for key in sections}
        file = RulesFile(node, entries, ())
        vars(file)["rules"] = rules
        named = {"topics": topics_read(rules).values(), "streams": [stream.name for stream in rules.streams]}
        stored = {key: all_sections()[key].stored() for key in (*named, "zones", "schedules")}
        digest = _digest(
            demands,
            [(trigger.key, versions.get(trigger.key)) for trigger in rules.triggers],
            [(kind.name, kind.level) for kind in types],
            [(device.name, device.attributes) for device in rules.devices],
            {key: {name: stored[key].get(name) for name in named.get(key, stored[key])} for key in stored},
        )
        return TrialRules(file, unjudged), digest


def _rules_for(triggers: list[TriggerRule]) -> Rules:
    """Which devices are expected or retired today says nothing of a trial."""
    rules = with_triggers(rules_around(triggers, "", Device.objects.exclude(attributes={}), True), *triggers)
    return replace(rules, devices=tuple(replace(one, expected_on=(), retired=False) for one in rules.devices))


def _why_unusable(rule: RequirementRule, trigger: TriggerRule | None) -> str:
    if trigger is None:
        return f'trigger "{rule.trigger}" is not active.'
    try:
        rule.check_trigger(trigger)
    except InputError as mistake:
        return mistake.message
    return ""


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr, sort_keys=True).encode()).hexdigest()
