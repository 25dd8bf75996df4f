"""Publishing requested data through a stored broker."""

import secrets
import time
from contextlib import suppress
from dataclasses import replace

from data_collection.storing.posts import MQTT_MESSAGE
from gateways.mqtt.access import CONNECT_SECONDS, Access
from gateways.mqtt.connection import GIVE_UP_SECONDS, BrokerError, Connection
from gateways.mqtt.models import Broker
from gateways.mqtt.packets import KEEPALIVE_SECONDS
from infrastructure.errors import InputError
from infrastructure.outbox.kind import Kind, Refused, TryLater, Unavailable
from infrastructure.outbox.models import Delivery
from infrastructure.times import SECOND

# By the broker's id, so that a burst of commands shares one: how it was opened, and when it was last used.
_idle: dict[int, tuple[Connection, Access, float]] = {}


def broker_names() -> list[str]:
    return list(Broker.objects.values_list("name", flat=True))


def _publish(deliveries: list[Delivery]) -> None:
    (delivery,) = deliveries
    name = delivery.options["broker"]
    if not (broker := Broker.objects.filter(name=name, is_active=True).first()):
        raise Unavailable(f'There is no active MQTT broker "{name}".')
    connection = _connection_to(broker)
    try:
        refusal = connection.publish(delivery.options["topic"], delivery.body.encode())
    except BrokerError as error:
        connection.close()
        # Twice in a row: some brokers refuse a topic by hanging up, which must not block the others.
        raise (TryLater if delivery.last_error == str(error) else Unavailable)(str(error)) from None
    _idle[broker.pk] = connection, broker.to_access(), time.monotonic()
    if refusal:
        raise Refused(f"The broker refused it: {refusal}.")


def _connection_to(broker: Broker) -> Connection:
    access = broker.to_access()
    if idle := _idle.pop(broker.pk, None):
        connection, opened_with, used = idle
        if opened_with == access and time.monotonic() - used < KEEPALIVE_SECONDS:
            with suppress(BrokerError):
                connection.read()  # raises if the broker has hung up since
                return connection
        connection.close()
    # With the receiver's own ID, it would take that session over.
    client_id = f"{access.client_id}-send" if access.client_id else f"tidegate{secrets.token_hex(7)}"
    connection = Connection(replace(access, client_id=client_id))
    try:
        connection.open(keeps_session=False)
    except (BrokerError, InputError) as error:
        connection.close()
        raise Unavailable(str(error).replace("`tidegate mqtt`", "the worker")) from None
    return connection


KINDS = [Kind(MQTT_MESSAGE, _publish, timeout=int(3 * CONNECT_SECONDS + 2 * GIVE_UP_SECONDS) * SECOND)]
