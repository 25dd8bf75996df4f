"""Whether each part is working, and if not, what to do about it."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

from cacher.models import Heartbeat
from gateways.mqtt.health import broker_report
from infrastructure.errors import InputError
from infrastructure.times import MINUTE, SECOND, to_iso
from telemetry.bus.connection import get_bus
from telemetry.bus.contract import BusUnavailableError
from telemetry.bus.intake import publish_entries
from telemetry.bus.pairing import WrongBusError, check_pairing
from telemetry.cache.layout import redis_client
from telemetry.models import Counter
from workbench.health.capacity import check_devices, check_disk, check_events
from workbench.health.finding import Finding, whole_seconds
from workbench.health.reading import check_reading
from workbench.health.shards import check_cacher
from workbench.health.worker_heartbeat import SIGN_EVERY, WORKER_SEEN

WORKER_SILENCE = 6 * SIGN_EVERY


def check_database() -> Finding:
    options = connection.settings_dict
    is_file = connection.vendor == "sqlite"
    place = f"SQLite, {options['NAME']}" if is_file else f"PostgreSQL, {options['NAME']} on {options['HOST']}"
    set_up = "Run `tidegate up`. If it has run before, set TIDEGATE_HOME and DATABASE_URL as they were then."
    if is_file and not settings.TIDEGATE_HOME.is_dir():
        return Finding(False, f"There is no data folder at {settings.TIDEGATE_HOME}.", set_up)
    try:
        if Counter._meta.db_table not in connection.introspection.table_names():
            return Finding(False, f"{place}, has no tables.", set_up)
    except DatabaseError as error:
        fix = (
            "Check the file's owner and its disk."
            if is_file
            else "Start PostgreSQL, or correct DATABASE_URL."
        )
        return Finding(False, f"{place}: {str(error).splitlines()[0]}", fix)
    return Finding(True, place)


def check_bus() -> Finding:
    if not settings.PULSAR_URL and not settings.TIDEGATE_HOME.is_dir():
        fix = "Run `tidegate up`. If it runs already, set TIDEGATE_HOME and PULSAR_URL as they are for it."
        return Finding(False, f"There is no message log in {settings.TIDEGATE_HOME}.", fix)
    try:
        with suppress(DatabaseError):  # which is another part's finding
            check_pairing(get_bus())
        publish_entries([])
    except WrongBusError as mistake:
        return Finding(False, mistake.problem, mistake.fix)
    except BusUnavailableError as error:
        if not settings.PULSAR_URL:
            fix = "Publishes get 503 until the disk has room and the message cacher keeps up."
            return Finding(False, str(error), fix)
        return Finding(
            False,
            f"{settings.PULSAR_URL}: {error}",
            "Start the broker, and check PULSAR_URL, the token and the TLS files. The broker's advertised "
            "address must be reachable from here. Set PULSAR_LOG_FILE to see the client's own account.",
        )
    return Finding(True, f"Pulsar, {settings.PULSAR_URL}" if settings.PULSAR_URL else "the embedded log")


def check_redis() -> Finding:
    from redis import RedisError

    try:
        redis_client().ping()
    except RedisError as error:
        fix = "Start Redis, or correct REDIS_URL. Events are still recorded, and deliveries wait."
        return Finding(False, str(error), fix)
    return Finding(True, "it answers")


def check_worker() -> Finding:
    seen, now = Counter.read(WORKER_SEEN), time.time_ns()
    if now - seen <= WORKER_SILENCE:
        return Finding(True, f"seen {whole_seconds(now - seen)} ago")
    text = f"The worker was last seen {whole_seconds(now - seen)} ago." if seen else "No worker has run yet."
    commands = "`tidegate worker` and `tidegate beat`" if settings.REDIS_URL else "`tidegate worker`"
    return Finding(False, text, f"Start {commands}, or `tidegate up`. Deliveries wait meanwhile.")


def check_clock() -> Finding:
    seen, now = (
        Heartbeat.objects.order_by("-read_up_to").values_list("read_up_to", flat=True).first() or 0,
        time.time_ns(),
    )
    says = to_iso(now // SECOND * SECOND)
    if seen <= now + MINUTE:
        return Finding(True, says)
    return Finding(
        False,
        f"Tidegate has seen {to_iso(seen // SECOND * SECOND)}, but this machine says {says}.",
        "Set its clock. If the later time was wrong, run `tidegate message_cacher --reset-clock`.",
        is_warning=True,
    )


def check_mqtt() -> Finding:
    ok, text = broker_report()
    fix = "Other brokers and HTTP are not affected. A connection that fails is tried again by itself."
    return Finding(True, text) if ok else Finding(False, text, fix, is_warning=True)


CHECKS: dict[str, Callable[[], Finding]] = {
    "database": check_database,
    "bus": check_bus,
    "redis": check_redis,
    "cacher": check_cacher,
    "worker": check_worker,
    "mqtt": check_mqtt,
    "disk": check_disk,
    "clock": check_clock,
    "devices": check_devices,
    "events": check_events,
    "messages": check_reading,
}


def parts_in_use() -> list[str]:
    return [part for part in CHECKS if part != "redis" or settings.REDIS_URL]


def examine(parts: Iterable[str]) -> dict[str, Finding]:
    return {part: _finding_for(part) for part in parts}


def _finding_for(part: str) -> Finding:
    try:
        return CHECKS[part]()
    except InputError as mistake:
        return Finding(False, str(mistake))
    except DatabaseError:
        return Finding(False, "This cannot be told without the database.", "Mend the database first.")
