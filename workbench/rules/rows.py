"""Saves and deletes many rules in each query, since the message cacher waits meanwhile."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from infrastructure.models.validated import changing_rules
from workbench.changes.watching import record_deletions, recording_saves
from workbench.rules.section import Entry, has_values, set_values

KEYS_AT_ONCE = 5000


def checked(row: Any) -> Any:
    """As its `save` would, but for being unique, which the caller knows."""
    row.full_clean(validate_unique=False, validate_constraints=False)
    return row


def save_rows(rows: Iterable[Any]) -> None:
    """Adds or updates rows that have been checked, of any models. No `after_save` runs."""
    by_model = defaultdict(list)
    for row in rows:
        by_model[type(row)].append(row)
    for model, alike in by_model.items():
        for some in in_batches(alike):
            with changing_rules(), recording_saves(model, some):
                model._base_manager.bulk_create(
                    some, update_conflicts=True, unique_fields=["id"], update_fields=model.setting_fields()
                )


def prepare_named(
    model: Any, noun: str, entries: list[Entry[Any]], values_of: Callable[[Any], dict[str, Any]]
) -> Callable[[], None]:
    """`Section.prepare`, where an entry is the one row with its name."""
    stored = {row.name: row for row in model.objects.all()} if entries else {}
    changed = []
    for entry in entries:
        row, values = stored.get(entry.name) or model(name=entry.name), values_of(entry.item)
        if not (row.pk and has_values(row, **values)):
            with entry.node.locating(f'{noun} "{entry.name}"'):
                changed.append(checked(set_values(row, **values)))
    return lambda: save_rows(changed)


def delete_unused(model: Any, field: str, keys: Sequence[Any]) -> None:
    """Deletes each row with one of these keys that no other refers to."""
    unused: QuerySet[Any] = model._base_manager.all()
    for link in model._meta.related_objects:
        unused = unused.exclude(
            Exists(link.field.model._base_manager.filter(**{link.field.name: OuterRef("pk")}))
        )
    for some in in_batches(keys):
        if rows := unused.filter(**{f"{field}__in": some}):
            with changing_rules():
                record_deletions(rows)
                # Nothing refers to them, so there is nothing to tell or to cascade to.
                rows._raw_delete(rows.db)


def in_batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + KEYS_AT_ONCE] for start in range(0, len(items), KEYS_AT_ONCE))
