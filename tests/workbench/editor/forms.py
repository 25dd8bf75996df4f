from dataclasses import asdict

from data_collection.models import Trigger
from workbench.editor.draft import Draft

ADD = "/admin/data_collection/trigger/add/"
SWITCHES = {"is_active": "on", "creates_event": "on", "_continue": ""}
FORM = SWITCHES | {
    "key": "low",
    "variable-name": ["volts"],
    "variable-source": ["/m.volts"],
    "condition": "volts < 11",
    "fire": "once",
}


def change_url(trigger):
    return f"/admin/data_collection/trigger/{trigger.pk}/change/"


def form_of(trigger):
    """What the editor posts if nothing is touched."""
    draft = Draft.of(Trigger.objects.get(pk=trigger.pk))
    form = SWITCHES | draft.texts | {"trigger": trigger.pk}
    for prefix, rows in (("variable", draft.variables), ("data", draft.requested_data)):
        for row in rows:
            for name, value in asdict(row).items():
                form.setdefault(f"{prefix}-{name}", []).append(value)
    return form
