"""The fields that triggers read."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from django.db.models import QuerySet

from data_collection.models import ConditionVariable, Trigger
from infrastructure.errors import InputError
from telemetry.fields import FieldRef


class TriggerRef(NamedTuple):
    pk: int
    key: str


def variables_in_use(triggers: QuerySet[Trigger]) -> Iterator[tuple[FieldRef, TriggerRef]]:
    for text, pk, key in triggers.values_list("condition_variables__variable", "pk", "key"):
        if text and (source := _source_of(text)) and not source.is_attribute:
            yield source, TriggerRef(pk, key)


@lru_cache(maxsize=20_000)
def _source_of(text: str) -> FieldRef | None:
    try:
        return ConditionVariable(variable=text).to_variable()[1]
    except InputError:  # its trigger is reported as not running
        return None
