from typing import Any

from django.db import models
from django.dispatch import Signal

from infrastructure.errors import InputError
from infrastructure.models.validated import RuleModel

# Sent by the model, with `name`. Each receiver returns the rules that use that row, in words.
named_by = Signal()


class NamedRule(RuleModel):
    """What a condition calls by its name. It is neither renamed nor deleted while it is used."""

    name: "models.CharField[str, str]"

    class Meta:
        abstract = True
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def validate(self) -> None:
        model: Any = type(self)
        stored = model._base_manager.filter(pk=self.pk).values_list("name", flat=True).first()
        if stored and stored != self.name:
            self._check_unused(stored, [])

    def validate_delete(self) -> None:
        linked = [
            f'{row._meta.verbose_name} "{row}"'
            for link in self._meta.related_objects
            for row in link.field.model._base_manager.filter(**{link.field.name: self})[:5]
        ]
        self._check_unused(self.name, linked)

    def _check_unused(self, name: str, users: list[str]) -> None:
        users += [user for _, found in named_by.send(type(self), name=name) for user in found or ()]
        if users:
            listed = ", ".join(users[:5])
            raise InputError(
                f'The {self._meta.verbose_name} "{name}" is used by {listed}. Change that first.', "name"
            )
