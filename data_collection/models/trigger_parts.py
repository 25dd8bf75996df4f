"""The rows that a trigger lists. However a list or one of its rows changes, the trigger is checked again."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, wraps
from typing import Any, ClassVar

from django.db import models
from django.db.models.fields.related_descriptors import ManyToManyDescriptor

from infrastructure.errors import InputError
from infrastructure.models.validated import RuleModel, RuleQuerySet, changing_rules


class TriggerPartQuerySet(RuleQuerySet):
    def delete(self) -> tuple[int, dict[str, int]]:
        """A trigger may be able to spare each of these, and yet not all of them."""
        link: Any = self.model._meta.get_field("triggers")
        with _rechecking(link.related_model.objects.filter(**{f"{link.field.name}__in": self}).distinct()):
            return super().delete()

    delete.queryset_only = True  # type: ignore[attr-defined]


class TriggerPart(RuleModel):
    triggers: Any  # the reverse side of the trigger's list

    objects: ClassVar[Any] = TriggerPartQuerySet.as_manager()

    class Meta:
        abstract = True

    def after_save(self) -> None:
        for trigger in self._users():
            trigger.keep_version()

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        with changing_rules():
            users = self._users()
            outcome = super().delete(*args, **kwargs)
            for trigger in users:
                trigger.keep_version()
            return outcome

    def check_triggers(self, setting: str, *, deleted: bool = False) -> None:
        """Refuses a change that would break a trigger. One that is broken already stands in nobody's way."""
        for trigger in self._users():
            was_valid = not trigger.mistake()
            others = [part for part in trigger.parts(setting) if part.pk != self.pk]
            setattr(trigger, setting, others if deleted else [*others, self])
            if was_valid and (mistake := trigger.mistake()):
                raise InputError(f"Change the trigger first, or it would be refused: {mistake}")

    def _users(self) -> list[Any]:
        """Read afresh, even if they were prefetched."""
        return list(self.triggers.filter()) if self.pk else []


class TriggerPartsField(models.ManyToManyField):
    """May also be given to the constructor, or assigned. Such a list is written by the next `save`."""

    def contribute_to_class(self, cls: Any, name: str, *args: Any, **kwargs: Any) -> None:
        super().contribute_to_class(cls, name, *args, **kwargs)
        setattr(cls, name, _CheckedList(self.remote_field, reverse=False))

    def contribute_to_related_class(self, cls: Any, related: Any) -> None:
        super().contribute_to_related_class(cls, related)
        setattr(cls, related.accessor_name, _CheckedList(self.remote_field, reverse=True))

    def deconstruct(self) -> Any:
        name, _, args, kwargs = super().deconstruct()
        return name, "django.db.models.ManyToManyField", args, kwargs

    def save_form_data(self, instance: Any, data: Any) -> None:
        """The form has assigned the list, so saving the trigger wrote it."""


class _CheckedList(ManyToManyDescriptor):
    def __set__(self, instance: Any, parts: Iterable[Any]) -> None:  # type: ignore[override]
        if self.reverse:
            raise TypeError("Use triggers.set().")
        instance.assigned_parts = {**instance.assigned_parts, self.field.name: list(parts)}

    @cached_property
    def related_manager_cls(self) -> Any:
        plain: Any = super().related_manager_cls
        changes = {name: _checked(plain, name) for name in ("add", "remove", "clear", "set", "create")}
        return type(plain.__name__, (plain,), changes)


def _checked(plain: Any, name: str) -> Callable[..., Any]:
    change = getattr(plain, name)

    @wraps(change)
    def checked(self: Any, *args: Any, **kwargs: Any) -> Any:
        owner = self.instance
        triggers = owner.triggers.filter() if self.reverse else type(owner).objects.filter(pk=owner.pk)
        # On a plain manager, because `set` removes and then adds, and only its outcome need be valid.
        with _rechecking(triggers):
            outcome = change(plain(owner), *args, **kwargs)
        if not self.reverse:
            owner.refresh_from_db(fields=["version"])
        return outcome

    return checked


@contextmanager
def _rechecking(triggers: "models.QuerySet[Any]") -> Iterator[None]:
    """Covers what `triggers` selects before the change and after it."""
    with changing_rules():
        was_broken = {trigger.pk: bool(trigger.mistake()) for trigger in triggers.all()}
        yield
        keys = {*was_broken, *triggers.values_list("pk", flat=True)}
        for trigger in triggers.model.objects.in_bulk(keys).values():
            if not was_broken.get(trigger.pk):
                trigger.clean()
            trigger.keep_version()
