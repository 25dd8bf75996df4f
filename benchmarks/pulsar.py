"""The cacher on Pulsar, PostgreSQL and Redis, beside a bare batch consumer of the same backlog.

It starts all three servers itself.
"""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import django
import pulsar

from benchmarks import workload
from benchmarks.cost import cost_of
from infrastructure.gc_tuning import expect_batches
from telemetry.topic_names import PULSAR_PREFIX, pulsar_name
from tests.servers.postgres import Postgres
from tests.servers.pulsar import Pulsar
from tests.servers.redis import Redis

# How many messages a round has, by whether the producer batches them. By default it does not.
MESSAGES = {False: 50_000, True: 300_000}
ROUNDS = 3
TOPIC = PULSAR_PREFIX + pulsar_name(workload.TOPIC)


def subscribe_bare(client: pulsar.Client) -> pulsar.Consumer:
    policy = pulsar.ConsumerBatchReceivePolicy(5000, 2 << 20, 1)
    return client.subscribe(TOPIC, "bare", receiver_queue_size=10_000, batch_receive_policy=policy)


def consume_bare(client: pulsar.Client, total: int) -> None:
    """Takes each message's bytes and acknowledges them. It parses and stores nothing."""
    consumer, count = subscribe_bare(client), 0
    while count < total:
        if messages := consumer.batch_receive():
            count += len([message.data() for message in messages])
            consumer.acknowledge_cumulative(messages[-1])
    consumer.close()


def measure(home: Path) -> None:
    from cacher.live import Cacher
    from infrastructure.database import prepare_database
    from telemetry.bus.pulsar.broker import Broker
    from telemetry.models import Topic
    from workbench.rules.applying import apply_rules
    from workbench.rules.reader import read_rules_file

    def consume_as_cacher(total: int) -> None:
        while sum(Topic.objects.filter(name=workload.TOPIC).values_list("messages", flat=True)) < total:
            cacher.step(1)
        cacher.stop()

    prepare_database()
    (home / "rules.yaml").write_text(workload.rules_file())
    apply_rules(read_rules_file(home / "rules.yaml"))
    client = Broker(os.environ["PULSAR_URL"]).connect()
    subscribe_bare(client).close()
    cacher = Cacher()
    cacher.start()
    cacher.step()
    cacher.stop()
    lines = list(workload.messages(sum(MESSAGES.values()) * ROUNDS))
    expect_batches()  # as the cacher does, and the bare consumer gains as much

    sent = 0
    for batching, count in MESSAGES.items():
        producer = client.create_producer(TOPIC, batching_enabled=batching, block_if_queue_full=True)
        bare, cached = [], []
        for _ in range(ROUNDS):
            for line in lines[sent : sent + count]:
                producer.send_async(line, None)
            producer.flush()
            sent += count
            cached.append(cost_of(consume_as_cacher, sent))
            bare.append(cost_of(consume_bare, client, count))
        print(f"{count:,} messages from a producer that {'batches' if batching else 'does not batch'}")
        for column, clock in enumerate(["by the clock", "by own CPU"]):
            baseline, ours = (count / min(times[column] for times in runs) for runs in (bare, cached))
            print(f"  {clock:13} bare {baseline:>9,.0f}/s   cacher {ours:>9,.0f}/s   {ours / baseline:.2f}")
    cacher.close()
    client.close()


def main() -> None:
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for kind in (Postgres, Redis, Pulsar):
            os.environ[kind.variable] = stack.enter_context(kind()).url
        os.environ.update(TIDEGATE_HOME=str(home), DJANGO_SETTINGS_MODULE="config.settings")
        django.setup()
        measure(home)


if __name__ == "__main__":
    main()
