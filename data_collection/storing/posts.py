"""Requested data for a URL: a pose is written at once, and the rest goes to the outbox."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from data_collection.effects import PostRequested
from data_collection.models import Pose, RequestedData
from data_collection.models.requested_data import is_webhook, shown_destination
from data_collection.requested_data import MQTT, broker_and_topic, is_mqtt
from infrastructure.errors import InputError
from infrastructure.outbox.kind import IN_ORDER
from infrastructure.outbox.models import Delivery, Lane
from infrastructure.outbox.queue import enqueue
from infrastructure.storable import storable_json
from infrastructure.times import to_iso

POSE = "pose"
WEBHOOK = "webhook"
MQTT_MESSAGE = "mqtt"


def send_posts(posts: Sequence[PostRequested]) -> None:
    to_poses, to_webhooks, to_brokers = list[PostRequested](), list[PostRequested](), list[PostRequested]()
    for post in posts:
        if not (is_webhook(post.url) or is_mqtt(post.url)):
            to_poses.append(post)
        elif not post.origin or not post.origin.simulated or post.origin.deliver:
            (to_brokers if is_mqtt(post.url) else to_webhooks).append(post)
    if to_poses:
        _write_poses(to_poses)
    if to_webhooks:
        _queue_webhooks(to_webhooks)
    enqueue(map(_mqtt_message, to_brokers))


def _write_poses(posts: list[PostRequested]) -> None:
    from data_collection.storing.poses import PoseReader  # it imports DRF, which is slow to load

    reader = PoseReader()
    poses, failures = [], []
    for post in posts:
        defaults = {"entity": post.device or "", "timestamp": to_iso(post.fired)}
        payload = defaults | json.loads(storable_json(post.payload))
        simulated = bool(post.origin and post.origin.simulated)
        try:
            poses.append(reader.read(payload, simulated=simulated))
        except InputError as mistake:
            failure = _delivery(POSE, post, payload, {"simulated": simulated})
            failure.state, failure.last_error, failure.attempts = Delivery.State.FAILED, mistake.message, 1
            failures.append(failure)
    Pose.objects.bulk_create(poses, batch_size=1000)
    enqueue(failures)


def _queue_webhooks(posts: list[PostRequested]) -> None:
    """A delivery only points at its secret headers, so that they are stored in one place."""
    rows = RequestedData.objects.filter(triggers__key__in={post.trigger for post in posts})
    ids = {(trigger, name): pk for trigger, name, pk in rows.values_list("triggers__key", "name", "pk")}
    enqueue(_webhook(post, ids.get((post.trigger, post.requested_data))) for post in posts)


def _webhook(post: PostRequested, requested_data: int | None) -> Delivery:
    options = {"requested_data": requested_data, "method": post.method, "url_texts": post.url_texts}
    delivery = _delivery(WEBHOOK, post, post.payload, options)
    if post.is_paired:  # one queue, or after an outage "start" could overtake "stop"
        delivery.lane = Lane.id_for(WEBHOOK, f"{post.trigger} {urlsplit(post.url).netloc}")
        delivery.options[IN_ORDER] = True
    return delivery


def _mqtt_message(post: PostRequested) -> Delivery:
    """A broker has one queue, so commands keep their order."""
    broker, topic = broker_and_topic(post.url, post.url_texts)
    delivery = _delivery(MQTT_MESSAGE, post, post.payload, {"broker": broker, "topic": topic, IN_ORDER: True})
    delivery.destination, delivery.address = f"{MQTT}{broker}/{topic}", MQTT + broker
    return delivery


def _delivery(kind: str, post: PostRequested, payload: dict[str, Any], options: dict[str, Any]) -> Delivery:
    return Delivery(
        kind=kind,
        destination=shown_destination(post.url),
        address=post.url,
        body=storable_json(payload),
        options=options,
        source=post.trigger,
        device=post.device,
        event_id=post.event_id,
    )
