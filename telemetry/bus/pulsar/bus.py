import atexit
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pulsar
from django.conf import settings

from telemetry.bus.contract import MAIN_SHARD, Entry, Positions
from telemetry.bus.pulsar.backlog import Backlog
from telemetry.bus.pulsar.broker import Broker, disconnect, failures_as_unavailable
from telemetry.bus.pulsar.entries import parts_of, properties_of
from telemetry.bus.pulsar.position import NOWHERE, Position, furthest, is_behind, subscribed
from telemetry.bus.pulsar.reader import PulsarReader
from telemetry.bus.pulsar.sender import RECEIPT_SECONDS, Outgoing, Sender
from telemetry.bus.pulsar.subscriptions import REFUSALS, subscribe
from telemetry.topic_names import EVENTS_TOPIC, PULSAR_PREFIX, pulsar_name

SUBSCRIBED_AT_ONCE = 16


class PulsarBus:
    """It connects when first used."""

    has_outside_producers = True

    def __init__(self, broker: Broker | None = None) -> None:
        self.broker = broker or Broker.from_environment(settings.PULSAR_URL)
        self._intake = Sender(self.broker, self._open_intake)
        self._events = Sender(self.broker, self._open_events)
        self._backlog = Backlog()
        self._readers: weakref.WeakSet[PulsarReader] = weakref.WeakSet()
        atexit.register(self.close)  # the client's threads would crash an interpreter that is shutting down

    def publish(self, entries: Sequence[Entry]) -> None:
        parts = [part for entry in entries for part in parts_of(entry)]
        started = time.time_ns()
        self._intake.send(Outgoing(part.body, properties_of(part), "intake") for part in parts)
        self._backlog.add(sum(len(part.body) for part in parts), started)

    def publish_events(self, events: Iterable[Outgoing]) -> None:
        """For outside consumers. The cacher never subscribes to this topic."""
        self._events.send(events)

    def backlog(self) -> int:
        return self._backlog.size()

    def reader(
        self,
        positions: Positions,
        shard: int = MAIN_SHARD,
        last_shard: int = MAIN_SHARD,
        until: Positions | None = None,
    ) -> PulsarReader:
        noting = partial(self._backlog.note_read_to, shard)
        reader = PulsarReader(self.broker, positions, noting, shard, last_shard, until)
        self._readers.add(reader)
        return reader

    def furthest(self, several: Sequence[Positions]) -> Positions:
        return furthest(several, self.broker.intake_topic)

    def is_behind(self, positions: Positions, others: Positions) -> bool:
        return is_behind(positions, others)

    def add_shards(self, shards: range, positions: Positions) -> None:
        def start(consumer: pulsar.Consumer, position: Position) -> None:
            if position.place != NOWHERE:  # it is sent that entry again, and drops what it has had of it
                consumer.seek(pulsar.MessageId(-1, *position.place[:2], -1))
            consumer.close()

        self._for_each_subscription(shards, positions, start)

    def remove_shards(self, shards: range, positions: Positions) -> None:
        self._for_each_subscription(shards, positions, lambda consumer, _: consumer.unsubscribe())

    def _for_each_subscription(
        self, shards: range, positions: Positions, change: Callable[[pulsar.Consumer, Position], None]
    ) -> None:
        def one(shard: int, partition: str, position: Position) -> None:
            with suppress(*REFUSALS):  # which the shard's reader reports
                change(subscribe(client, partition, self.broker.subscription_of(shard), queue=1), position)

        client, partitions = self.broker.connect(), subscribed(positions).items()
        try:
            with failures_as_unavailable(), ThreadPoolExecutor(SUBSCRIBED_AT_ONCE) as pool:
                for done in [pool.submit(one, shard, *each) for shard in shards for each in partitions]:
                    done.result()
        finally:
            disconnect(client)

    def close(self) -> None:
        atexit.unregister(self.close)
        for reader in list(self._readers):
            reader.close()
        self._intake.close()
        self._events.close()

    def _open_intake(self, client: pulsar.Client) -> pulsar.Producer:
        # Pulsar keeps nothing for a topic with no subscription, and the cacher may never have run.
        for partition in client.get_topic_partitions(self.broker.intake_topic):
            with suppress(pulsar.ConsumerBusy):
                subscribe(client, partition, self.broker.subscription, queue=1).close()
        return _producer(client, self.broker.intake_topic, batching_enabled=False)

    def _open_events(self, client: pulsar.Client) -> pulsar.Producer:
        return _producer(client, PULSAR_PREFIX + pulsar_name(EVENTS_TOPIC), batching_enabled=True)


def _producer(client: pulsar.Client, topic: str, batching_enabled: bool) -> pulsar.Producer:
    return client.create_producer(
        topic,
        send_timeout_millis=RECEIPT_SECONDS * 1000,
        max_pending_messages=50_000,
        batching_enabled=batching_enabled,
        batching_type=pulsar.BatchingType.KeyBased,  # so that Key_Shared consumers get each device's events
        compression_type=pulsar.CompressionType.NONE if batching_enabled else pulsar.CompressionType.LZ4,
    )
