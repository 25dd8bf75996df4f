"""Keeps the last row per key, and the change stream, of each table that has a primary key."""

import hashlib
from collections import deque
from collections.abc import Sequence

import orjson

from generators.contract import Output, Table
from generators.live.log import keep_newest
from generators.models import Run, TableChange, TableRow
from infrastructure.times import to_datetime
from telemetry.messages import Payload

KEYS_KEPT = 100_000
CHANGES_KEPT = 1000
_KEYS_A_QUERY = 5000


def update_tables(run: Run, tables: Sequence[Table], outputs: list[Output]) -> None:
    keyed = {table.topic: table for table in tables if table.primary_key}
    for output in outputs:
        if output.topic in keyed and len(output):
            _update(run, keyed[output.topic], output)


def _update(run: Run, table: Table, output: Output) -> None:
    owner = {"generator_id": run.generator_id, "topic": table.topic}
    payloads = output.payloads()
    keys = [_key(table, payload) for payload in payloads]
    distinct = list(dict.fromkeys(keys))
    rows: dict[str, Payload] = {}
    for first in range(0, len(distinct), _KEYS_A_QUERY):
        stored = TableRow.objects.filter(**owner, key__in=distinct[first : first + _KEYS_A_QUERY])
        rows.update(stored.values_list("key", "row"))
    has_new_keys = len(rows) < len(distinct)
    changes: deque[tuple[int, str, Payload]] = deque(maxlen=CHANGES_KEPT)
    for key, payload, due in zip(keys, payloads, output.due, strict=True):
        if key in rows:
            changes.append((due, "delete", rows[key]))
        changes.append((due, "insert", payload))
        rows[key] = payload
    TableRow.objects.bulk_create(
        [TableRow(**owner, key=key, row=rows[key]) for key in distinct],
        update_conflicts=True,
        unique_fields=["generator", "topic", "key"],
        update_fields=["row"],
    )
    TableChange.objects.bulk_create(
        TableChange(**owner, time=to_datetime(due), change=change, row=row) for due, change, row in changes
    )
    keep_newest(TableChange.objects.filter(**owner), CHANGES_KEPT)
    if has_new_keys:
        keep_newest(TableRow.objects.filter(**owner), KEYS_KEPT)


def _key(table: Table, payload: Payload) -> str:
    return hashlib.blake2b(
        orjson.dumps([payload[name] for name in table.primary_key]), digest_size=16
    ).hexdigest()
