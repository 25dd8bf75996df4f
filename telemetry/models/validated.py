"""Validation that the admin, the API, rules files, factories and the ORM all pass through."""

from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models, transaction

from telemetry.errors import InputError
from telemetry.models.counters import RULES_REVISION, Counter


class ValidatedModel(models.Model):
    """Refuses to save what `validate` refuses."""

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        with transaction.atomic():
            self.full_clean()
            super().save(*args, **kwargs)

    def validate(self) -> None:
        """Raises InputError, usually by building the model's plain dataclass. It may also tidy fields."""

    def clean(self) -> None:
        try:
            self.validate()
        except InputError as mistake:
            fields = {field.name for field in self._meta.get_fields()}
            field = str(mistake.path[0]) if mistake.path and mistake.path[0] in fields else NON_FIELD_ERRORS
            raise ValidationError({field: mistake.message}) from None


class RuleModel(ValidatedModel):
    """Something that the engine is configured with. A change makes the cacher load the rules again."""

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        with transaction.atomic():
            super().save(*args, **kwargs)
            Counter.add(RULES_REVISION)
