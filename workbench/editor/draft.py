"""A trigger as it stands in the editor's form: all text, and perhaps not yet valid."""

import json
from dataclasses import dataclass, field, fields

from django.http import QueryDict

from data_collection.effects import level_rank
from data_collection.models import RequestedData, Trigger
from data_collection.models.triggers import SETTINGS
from data_collection.trigger_rule import ONCE
from infrastructure.errors import InputError
from infrastructure.models.validated import read_id

TEXTS = ("key", "name", "description", *SETTINGS, "event_type", "level")
MAX_ROWS = 200


@dataclass(slots=True)
class VariableRow:
    name: str = ""
    source: str = ""


@dataclass(slots=True)
class DataRow:
    id: str = ""  # of the stored requested data that it began as
    name: str = ""
    destination_url: str = ""
    payload: str = ""
    headers: str = ""  # new secret headers; stored ones are never shown
    header_action: str = ""  # "remove" drops the stored ones
    when: str = ""  # these two are empty for their defaults
    method: str = ""

    @classmethod
    def of(cls, stored: RequestedData) -> "DataRow":
        payload = json.dumps(stored.payload, indent=2, ensure_ascii=False)
        return cls(str(stored.pk), stored.name, stored.destination_url, payload, **stored.unusual_settings())

    def stored(self) -> RequestedData | None:
        pk = read_id(self.id)
        return RequestedData.objects.filter(pk=pk).first() if pk else None


@dataclass(slots=True)
class Draft:
    texts: dict[str, str] = field(default_factory=lambda: dict.fromkeys(TEXTS, "") | {"fire": ONCE})
    is_active: bool = True
    creates_event: bool = True
    variables: list[VariableRow] = field(default_factory=lambda: [VariableRow()])
    requested_data: list[DataRow] = field(default_factory=list)

    @classmethod
    def of(cls, trigger: Trigger) -> "Draft":
        texts = {name: str(getattr(trigger, name, None) or "") for name in TEXTS}
        variables = [part.variable.partition(":") for part in trigger.parts("condition_variables")]
        return cls(
            texts
            | {
                "name": "" if trigger.name == trigger.key else trigger.name,
                "match": ", ".join(trigger.match),
                "levels": "\n".join(
                    f"{level}: {text}"
                    for level, text in sorted(trigger.levels.items(), key=lambda one: level_rank(one[0]))
                ),
            },
            trigger.is_active,
            trigger.creates_event,
            [VariableRow(name.strip(), source.strip()) for name, _, source in variables],
            [DataRow.of(part) for part in sorted(trigger.parts("requested_dataset"), key=lambda p: p.pk)],
        )

    @classmethod
    def posted(cls, form: QueryDict) -> "Draft":
        return cls(
            {name: _tidy(form.get(name, "")) for name in TEXTS},
            "is_active" in form,
            "creates_event" in form,
            [VariableRow(*row) for row in _rows(form, "variable", VariableRow)],
            [DataRow(*row) for row in _rows(form, "data", DataRow)],
        )


def _rows(form: QueryDict, prefix: str, kind: type) -> list[tuple[str, ...]]:
    columns = [[*map(_tidy, form.getlist(f"{prefix}-{column.name}"))] for column in fields(kind)]
    count = max(map(len, columns))
    if count > MAX_ROWS:
        raise InputError(f"The editor takes up to {MAX_ROWS} variables, and as many requested data.")
    return list(zip(*(column + [""] * (count - len(column)) for column in columns), strict=True))


def _tidy(text: str) -> str:
    return text.strip().replace("\r\n", "\n")
