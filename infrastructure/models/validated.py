"""Validation that the admin, the API, rules files, factories and the ORM all pass through."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any, ClassVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models, transaction
from django.db.models import signals
from django.dispatch import receiver

from infrastructure.errors import InputError
from infrastructure.models.counters import RULES_REVISION, Counter
from infrastructure.storable import check_storable
from infrastructure.times import read_time


def read_id(text: str) -> int | None:
    """The id of a row, from an address, a form or a header. None if the database would refuse it."""
    return int(text) if text.isdecimal() and len(text) < 19 else None


MAX_AUTHOR_LENGTH = 200
current_author: ContextVar[str] = ContextVar("current_author", default="")


@contextmanager
def changes_by(author: object) -> Iterator[None]:
    """`author` is a user, or words such as "tidegate apply"."""
    before = current_author.set(str(author)[:MAX_AUTHOR_LENGTH])
    try:
        yield
    finally:
        current_author.reset(before)


_changing: ContextVar[bool] = ContextVar("changing_rules", default=False)


class ValidatedModel(models.Model):
    """Refuses, with a ValidationError, what `validate` or `validate_delete` refuses."""

    # Fields that the running system writes with `update`. `save` never overwrites them.
    status_fields: ClassVar[tuple[str, ...]] = ()

    class Meta:
        abstract = True

    def save(self, **kwargs: Any) -> None:
        with transaction.atomic():
            self.full_clean()
            is_stored = not self._state.adding and self.pk is not None
            if is_stored and self.status_fields and kwargs.get("update_fields") is None:
                kwargs["update_fields"] = self.setting_fields()
            super().save(**kwargs)
            self.after_save()

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        with transaction.atomic():
            self.clean_delete()
            return super().delete(*args, **kwargs)

    @classmethod
    def setting_fields(cls) -> list[str]:
        """The fields that a save writes."""
        names = (field.name for field in cls._meta.concrete_fields if not field.primary_key)
        return [name for name in names if name not in cls.status_fields]

    def validate(self) -> None:
        """Raises InputError, usually by building the model's plain dataclass. It may also tidy fields."""

    def validate_delete(self) -> None:
        """Raises InputError if something still needs this row."""

    def after_save(self) -> None:
        """Runs in the transaction of the save."""

    def full_clean(
        self,
        exclude: Iterable[str] | None = None,
        validate_unique: bool = True,
        validate_constraints: bool = True,
    ) -> None:
        """Unlike Django's, stops at the first step that fails, so that `validate` sees well-formed fields."""
        skipped = set(exclude or ())
        self.clean_fields(skipped)
        self.clean()
        if validate_unique:
            self.validate_unique(skipped)
        if validate_constraints:
            self.validate_constraints(skipped)

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        for field in self._meta.concrete_fields:
            value = getattr(self, field.attname)
            if value is None and field.blank and not field.null:
                setattr(self, field.attname, field.get_default())  # as an emptied JSON box gives
            with self._refusing(field.name):
                check_storable(value)
                if isinstance(value, datetime) and read_time(value) is None:
                    raise InputError("A time must lie between the years 1678 and 2261.")
        super().clean_fields(exclude)

    def clean(self) -> None:
        with self._refusing():
            self.validate()

    def clean_delete(self) -> None:
        with self._refusing():
            self.validate_delete()

    @contextmanager
    def _refusing(self, name: str = "") -> Iterator[None]:
        try:
            yield
        except InputError as mistake:
            name = name or str(mistake.path[0] if mistake.path else "")
            is_field = any(field.name == name for field in self._meta.get_fields())
            raise ValidationError({name if is_field else NON_FIELD_ERRORS: mistake.message}) from mistake


@contextmanager
def changing_rules() -> Iterator[None]:
    """A transaction that raises the rules revision.

    It does so first, since that is also the lock that keeps rule changes and the cacher's commits in line.
    """
    with transaction.atomic():
        if not _changing.get():
            Counter.add(RULES_REVISION)
        outside = _changing.set(True)
        try:
            yield
        finally:
            _changing.reset(outside)


class RuleQuerySet(models.QuerySet[Any, Any]):
    """Changes in bulk are validated too. `bulk_update` goes through `update`."""

    def update(self, **changes: Any) -> int:
        model: Any = self.model
        status = {name: value for name, value in changes.items() if name in model.status_fields}
        if len(status) == len(changes):
            return super().update(**changes)
        with changing_rules():
            keys = list(self.values_list("pk", flat=True))
            # A trial, to learn the new values. Each row is then saved, and so judged against what it was.
            with transaction.atomic():
                super().update(**changes)
                rows = model._base_manager.in_bulk(keys).values()
                transaction.set_rollback(True)
            if status:
                super().update(**status)
            for row in rows:
                row.save()
            return len(rows)

    def bulk_update(self, objs: Iterable[Any], fields: Iterable[str], batch_size: int | None = None) -> int:
        # Django sets no savepoint, so a refusal would spoil the caller's transaction.
        with transaction.atomic():
            return super().bulk_update(objs, fields, batch_size)

    def bulk_create(self, objs: Iterable[Any], *args: Any, **kwargs: Any) -> list[Any]:
        rows = list(objs)
        with changing_rules():
            for row in rows:
                row.full_clean(validate_unique=False, validate_constraints=False)
            super().bulk_create(rows, *args, **kwargs)
            for row in rows:
                if row.pk is not None:
                    row.after_save()
            return rows

    def delete(self) -> tuple[int, dict[str, int]]:
        with changing_rules():
            rows: Iterable[Any] = self.all()
            for row in rows:
                row.clean_delete()
            return super().delete()

    delete.queryset_only = True  # type: ignore[attr-defined]  # so that there is no `objects.delete()`


class RuleModel(ValidatedModel):
    """Something that the engine is configured with. A change makes the cacher load the rules again."""

    objects = RuleQuerySet.as_manager()

    class Meta:
        abstract = True

    def save(self, **kwargs: Any) -> None:
        with changing_rules():
            super().save(**kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        with changing_rules():
            return super().delete(*args, **kwargs)


@receiver(signals.class_prepared)
def _watch_deletes(sender: type, **_: Any) -> None:
    # Model by model, since a receiver for all would make every bulk delete load its rows.
    if issubclass(sender, RuleModel):
        signals.pre_delete.connect(_deleted_in_cascade, sender)


def _deleted_in_cascade(**_: Any) -> None:
    if not _changing.get():
        Counter.add(RULES_REVISION)


@receiver(signals.m2m_changed)
def _members_changed(instance: object, model: type, action: str, **_: Any) -> None:
    if action.startswith("pre_") and (isinstance(instance, RuleModel) or issubclass(model, RuleModel)):
        Counter.add(RULES_REVISION)
