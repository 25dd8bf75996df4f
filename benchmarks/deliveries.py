"""The outbox: queueing beside Django's bulk insert, and webhooks beside a bare loop of POSTs."""

import os
import tempfile
import time
from collections.abc import Callable

import django
import httpx

from tests.support.receiver import Receiver

QUEUED = 20_000
SENT = 2_000
PAYLOAD = {"device": "r2", "where": "dock", "volts": 11.1}


def rate(count: int, work: Callable[[], object]) -> float:
    """For each second of this thread's CPU, which leaves the receiver's out."""
    before = time.thread_time()
    work()
    return count / (time.thread_time() - before)


def measure(url: str) -> None:
    from infrastructure.outbox.models import Delivery
    from infrastructure.outbox.queue import enqueue
    from infrastructure.outbox.sending import due_lanes, send_due

    def deliveries(count: int) -> list[Delivery]:
        return [Delivery(kind="webhook", destination=url, payload=PAYLOAD) for _ in range(count)]

    def send_all() -> None:
        for lane in due_lanes():
            while send_due(lane):
                pass

    inserted = rate(QUEUED, lambda: Delivery.objects.bulk_create(deliveries(QUEUED)))
    Delivery.objects.all().delete()
    queued = rate(QUEUED, lambda: enqueue(deliveries(QUEUED)))
    print(f"bulk_create    {inserted:>8,.0f} rows/s")
    print(f"enqueue        {queued:>8,.0f} rows/s   {queued / inserted:.2f} of bulk_create")

    Delivery.objects.all().delete()
    enqueue(deliveries(SENT))
    with httpx.Client(trust_env=False) as client:
        posted = rate(SENT, lambda: [client.post(url, json=PAYLOAD) for _ in range(SENT)])
    sent = rate(SENT, send_all)
    assert Delivery.objects.filter(state=Delivery.State.DELIVERED).count() == SENT
    print(f"httpx loop     {posted:>8,.0f} posts/s")
    print(f"outbox         {sent:>8,.0f} posts/s  {sent / posted:.2f} of the httpx loop")


def main() -> None:
    with tempfile.TemporaryDirectory() as home, Receiver() as receiver:
        os.environ.update(TIDEGATE_HOME=home, DATABASE_URL="", DJANGO_SETTINGS_MODULE="config.settings")
        django.setup()
        from infrastructure.database import prepare_database

        prepare_database()
        measure(receiver.url)


if __name__ == "__main__":
    main()
