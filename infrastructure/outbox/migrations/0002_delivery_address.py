import hashlib
from typing import Any

from django.db import migrations, models
from django.db.models import F, Value
from django.db.models.functions import Replace

from infrastructure.outbox.addresses import shown_url

_NAMED_BY = {"notification": "notification", "influxdb": "stream"}


def hide_webhook_paths(apps: Any, schema_editor: Any) -> None:
    Delivery, Lane = apps.get_model("outbox", "Delivery"), apps.get_model("outbox", "Lane")
    for lane in Lane.objects.filter(kind="webhook"):
        shown = shown_url(lane.destination)
        hidden = {
            "destination": shown,
            "last_error": Replace(F("last_error"), Value(lane.destination), Value(shown)),
        }
        for state in ("pending", "delivered", "failed"):  # the index on lanes starts with it
            Delivery.objects.filter(state=state, lane=lane.id).update(address=F("destination"), **hidden)
        Lane.objects.filter(id=lane.id).update(**hidden)


def join_lanes(apps: Any, schema_editor: Any) -> None:
    """A notification or a stream has one lane, whatever its name or URL."""
    Delivery, Lane = apps.get_model("outbox", "Delivery"), apps.get_model("outbox", "Lane")
    for kind, owner in _NAMED_BY.items():
        rows = Delivery.objects.filter(kind=kind)
        for pk, destination in list(rows.values_list(f"options__{owner}", "destination").distinct()):
            address = f"{owner} {pk}"
            lane = hashlib.sha256(f"{kind} {address}".encode()).hexdigest()[:32]
            Lane.objects.get_or_create(id=lane, defaults={"kind": kind, "destination": destination})
            rows.filter(**{f"options__{owner}": pk}).update(address=address, lane=lane)
        Lane.objects.filter(kind=kind).exclude(id__in=rows.values("lane")).delete()


class Migration(migrations.Migration):
    dependencies = [
        ("outbox", "0001_initial"),
    ]

    operations = [
        migrations.AddField(model_name="delivery", name="address", field=models.TextField(blank=True)),
        migrations.RunPython(hide_webhook_paths),
        migrations.RunPython(join_lanes),
    ]
