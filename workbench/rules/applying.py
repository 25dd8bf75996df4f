"""Makes the database agree with a rules file, all or nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.db import transaction

from data_collection.loading import raw_rows
from infrastructure.models.counters import RULES_REVISION, Counter
from telemetry.fields import ABSENT
from workbench.changes.watching import recording_together
from workbench.rules.changes import Change, changes_between
from workbench.rules.exporting import stored_rules
from workbench.rules.section import RulesFile, Section, same
from workbench.rules.sections import all_sections


@dataclass(frozen=True, slots=True)
class ApplyResult:
    changes: list[Change]
    unlisted_triggers: list[str]  # still stored, though the file lacks them


@dataclass(frozen=True, slots=True)
class _Plan:
    tables: list[Any]  # as they were when it was made
    stored: dict[str, Any]
    save: Callable[[], None]


def apply_rules(file: RulesFile, *, prune: bool = False, dry_run: bool = False) -> ApplyResult:
    """A dry run does the same and rolls back, so it finds every refusal that a real run would."""
    sections = list(all_sections().values())
    pruned = sections[::-1] if prune else []
    # 1. The large sections are compared and checked with no lock.
    revision = Counter.read(RULES_REVISION)
    plans = {section: _plan(section, file) for section in sections if section.tables}
    with transaction.atomic():
        # 2. Under the lock, so are the small ones, and any whose rows someone has changed meanwhile.
        Counter.lock(RULES_REVISION)
        has_moved = Counter.read(RULES_REVISION) != revision
        for section in sections:
            if section not in plans or (has_moved and plans[section].tables != _read_tables(section)):
                plans[section] = _plan(section, file)
        # 3. Write, and read the outcome back, so that the diff shows no change but the file's.
        with recording_together():
            _prune((section for section in pruned if section.prunes_first), file)
            for section in sections:
                plans[section].save()
            _prune((section for section in pruned if not section.prunes_first), file)
        after = stored_rules()
        transaction.set_rollback(dry_run)
    changes = [
        change
        for section in sections
        for change in changes_between(section.noun, plans[section].stored, after[section.key])
    ]
    return ApplyResult(changes, _unlisted(after["triggers"], file, "triggers"))


def _plan(section: Section[Any], file: RulesFile) -> _Plan:
    tables, stored = _read_tables(section), section.stored()
    entries = [
        entry
        for entry in file.entries(section.key)
        if not (section.skips_unchanged and same(stored.get(entry.name, ABSENT), entry.node.value))
    ]
    return _Plan(tables, stored, section.prepare(entries, file))


def _read_tables(section: Section[Any]) -> list[Any]:
    tables = []
    for model in map(apps.get_model, section.tables):
        status = getattr(model, "status_fields", ())
        names = [field.name for field in model._meta.concrete_fields if field.name not in status]
        tables.append(raw_rows(model._base_manager.order_by("pk").values_list(*names)))
    return tables


def _prune(sections: Iterable[Section[Any]], file: RulesFile) -> None:
    for section in sections:
        if names := _unlisted(section.stored(), file, section.key):
            with file.node.at(section.key).locating(f"pruning {section.key}"):
                section.prune(names, file)


def _unlisted(stored: Iterable[str], file: RulesFile, section: str) -> list[str]:
    listed = file.sections.get(section, {})
    return [name for name in stored if name not in listed]
