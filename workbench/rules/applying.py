"""Makes the database agree with a rules file, all or nothing."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from infrastructure.models.counters import RULES_REVISION, Counter
from telemetry.fields import ABSENT
from workbench.rules.changes import Change, changes_between
from workbench.rules.exporting import stored_rules
from workbench.rules.section import Entry, RulesFile, Section, same
from workbench.rules.sections import all_sections


@dataclass(frozen=True, slots=True)
class ApplyResult:
    changes: list[Change]
    unlisted_triggers: list[str]  # still stored, though the file lacks them


def apply_rules(file: RulesFile, *, prune: bool = False, dry_run: bool = False) -> ApplyResult:
    """A dry run does the same and rolls back, so it finds every refusal that a real run would."""
    sections = list(all_sections().values())
    pruned = sections[::-1] if prune else []
    with transaction.atomic():
        Counter.lock(RULES_REVISION)  # so that the diff shows no change but the file's
        before = stored_rules()
        _prune((section for section in pruned if section.prunes_first), file)
        for section in sections:
            section.save_all(_to_save(section, file, before[section.key]))
        _prune((section for section in pruned if not section.prunes_first), file)
        after = stored_rules()
        transaction.set_rollback(dry_run)
    changes = [
        change
        for section in sections
        for change in changes_between(section.noun, before[section.key], after[section.key])
    ]
    return ApplyResult(changes, _unlisted(after["triggers"], file, "triggers"))


def _to_save(section: Section[Any], file: RulesFile, stored: dict[str, Any]) -> list[Entry[Any]]:
    return [
        entry
        for entry in file.entries(section.key)
        if not (section.skips_unchanged and same(stored.get(entry.name, ABSENT), entry.node.value))
    ]


def _prune(sections: Iterable[Section[Any]], file: RulesFile) -> None:
    for section in sections:
        if names := _unlisted(section.stored(), file, section.key):
            with file.node.at(section.key).locating(f"pruning {section.key}"):
                section.prune(names, file)


def _unlisted(stored: Iterable[str], file: RulesFile, section: str) -> list[str]:
    listed = file.sections.get(section, {})
    return [name for name in stored if name not in listed]
