"""What the outbox needs from triggers."""

from django.db import transaction

from data_collection.models import RequestedData
from data_collection.models.requested_data import is_webhook
from data_collection.requested_data import placeholders_in
from data_collection.storing.posts import POSE
from infrastructure.errors import InputError
from infrastructure.outbox.deliveries import Target
from infrastructure.outbox.kind import Kind, Refused
from infrastructure.outbox.models import Delivery


def webhook_target(delivery: Delivery) -> Target | None:
    """The URL and secret headers as they are now, so that a correction also serves what is waiting."""
    rows = RequestedData.objects.filter(pk=delivery.options.get("requested_data"))
    found = rows.values_list("destination_url", "secret_headers", "method").first()
    if not (found and is_webhook(found[0])):
        return None
    if lacking := set(placeholders_in(found[0])) - delivery.options.get("url_texts", {}).keys():
        raise Refused(f"Its URL now has {min(lacking)}, which was not kept when this was queued.")
    return Target(*found)


def _write_refused_poses(deliveries: list[Delivery]) -> None:
    """For a pose that is sent again, such as after its source was created."""
    from data_collection.storing.poses import PoseReader

    with transaction.atomic():
        reader = PoseReader()
        for delivery in deliveries:
            try:
                reader.read(delivery.payload, simulated=delivery.options["simulated"]).save()
            except InputError as mistake:
                raise Refused(mistake.message) from None


KINDS = [Kind(POSE, _write_refused_poses)]
