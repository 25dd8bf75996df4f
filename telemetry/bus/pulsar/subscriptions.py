"""One connection to the broker, with a subscription to each partition that one shard reads."""

import logging
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

import pulsar

from telemetry.bus.pulsar.broker import Broker, cause_of, disconnect
from telemetry.bus.pulsar.partition import BATCH_BYTES, Partition
from telemetry.bus.pulsar.position import Position
from telemetry.topic_names import PULSAR_PREFIX, pulsar_name

log = logging.getLogger(__name__)

# The client's queue is bounded by count, and one intake message is a whole batch.
INTAKE_QUEUE = 64
TOPIC_QUEUE = 10_000
REFRESH_SECONDS = 30
UNWATCHED_SECONDS = 5

# These concern one topic, and must not stop the others.
REFUSALS = (
    pulsar.AuthorizationError,
    pulsar.IncompatibleSchema,
    pulsar.InvalidTopicName,
    pulsar.NotAllowedError,
    pulsar.TopicNotFound,
)


def subscribe(client: pulsar.Client, partition: str, subscription: str, queue: int) -> pulsar.Consumer:
    return client.subscribe(
        partition,
        subscription,
        consumer_type=pulsar.ConsumerType.Exclusive,
        initial_position=pulsar.InitialPosition.Earliest,
        receiver_queue_size=queue,
        batch_receive_policy=pulsar.ConsumerBatchReceivePolicy(max(queue // 2, 1), BATCH_BYTES, 1),
        # An encrypted message is then rejected like any that is malformed. By default it would vanish.
        crypto_failure_action=pulsar.ConsumerCryptoFailureAction.CONSUME,
    )


class Subscriptions:
    def __init__(self, broker: Broker, shard: int, until: dict[str, Position] | None) -> None:
        self._name, self._until = broker.subscription_of(shard), until
        self.partitions: dict[str, Partition] = {}
        self.arrived = threading.Event()
        self._broker = broker
        self._client = broker.connect()
        self._listed: dict[str | None, tuple[list[str], float]] = {}  # a topic's partitions, and until when
        self._watched_at = time.monotonic()

    def are_unbroken(self) -> bool:
        """False if the broker has been away, or could have been without its being noticed.

        The client reconnects by itself, but then silently drops every message whose id is below its last
        acknowledgement, which on a wiped broker are new ones.
        """
        if time.monotonic() - self._watched_at > UNWATCHED_SECONDS:
            return False
        if not all(partition.is_connected() for partition in self.partitions.values()):
            return False
        self._watched_at = time.monotonic()
        return True

    def cover(self, topics: Collection[str], positions: dict[str, Position]) -> set[str]:
        """Subscribes to the intake topic and to `topics`, and returns the names of their partitions."""
        for topic in [None, *topics]:
            names, until = self._listed.get(topic, ([], 0.0))
            if time.monotonic() >= until:
                names = self._take_up(topic, names, positions)
                self._listed[topic] = names, time.monotonic() + REFRESH_SECONDS
                self._watched_at = time.monotonic()
        self._listed = {topic: self._listed[topic] for topic in [None, *topics]}
        return {name for names, _ in self._listed.values() for name in names}

    def _take_up(self, topic: str | None, known: list[str], positions: dict[str, Position]) -> list[str]:
        whole = PULSAR_PREFIX + pulsar_name(topic) if topic else self._broker.intake_topic
        names = known or [name for name in positions if name.partition("-partition-")[0] == whole]
        try:
            names = self._client.get_topic_partitions(whole)
            for name in names:
                if name not in self.partitions:
                    queue = TOPIC_QUEUE if topic else INTAKE_QUEUE
                    consumer = subscribe(self._client, name, self._name, queue)
                    position = positions.get(name, Position())
                    last = None if self._until is None else self._until.get(name, Position())
                    self.partitions[name] = Partition(consumer, topic, position, self.arrived, last)
        except REFUSALS as refusal:
            if topic is None:
                raise
            log.warning("Cannot read %s: %s.", whole, cause_of(refusal))
        return names

    def keep_for(self, shards: Iterable[int], name: str) -> None:
        """The broker keeps a message only for the subscriptions that exist."""
        for shard in shards:
            with suppress(pulsar.ConsumerBusy):
                subscribe(self._client, name, self._broker.subscription_of(shard), 1).close()

    def drop(self, name: str) -> None:
        """Ends the subscription, or else the broker would keep the partition's messages for ever."""
        if partition := self.partitions.get(name):
            partition.stop()
        try:
            consumer = partition.consumer if partition else subscribe(self._client, name, self._name, 1)
            try:
                consumer.unsubscribe()
            except REFUSALS:
                consumer.close()
                raise
        except REFUSALS as refusal:
            log.warning("Cannot unsubscribe from %s: %s.", name, cause_of(refusal))
        if partition:
            self.partitions.pop(name).join()

    def close(self) -> None:
        for partition in self.partitions.values():
            partition.stop()
        disconnect(self._client)
        for partition in self.partitions.values():
            partition.join()
