"""Making a stream's stored rows agree with its source's history."""

import heapq
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice, repeat
from operator import attrgetter

from django.db import transaction
from django.db.models import F

from infrastructure.lease import Lease
from infrastructure.times import EARLIEST, NEVER, SECOND
from streams.effects import Key, Row
from streams.forwarding import forward
from streams.loading import active_rules
from streams.models import EVERY_FIELD, Stream
from streams.windows.grouping import groupings
from streams.windows.recomputing import messages_in, recompute
from streams.windows.windowed import DEFAULT_WAIT
from telemetry.bus.shards import history_complete_before
from telemetry.history.reading import read_batches, read_records
from telemetry.history.writing import correct_rows
from telemetry.messages import Batch, Message, Payload
from telemetry.models import Topic
from telemetry.reading.formulas import Formulas
from telemetry.topic_names import is_reserved

LEASE = 15 * SECOND
ROWS_IN_A_COMMIT = 2_000
EXPIRED = "A row was not computed again, because some of its points have expired from history."


@dataclass(slots=True)
class RewriteResult:
    changed: int = 0
    expired: int = 0  # rows that were left as they are


class Rewriter:
    """Works inside `with rewriter.lease`, so that an older result is never written over a newer one."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.lease = Lease(Stream.objects.filter(pk=stream.pk), LEASE)
        self.rule = rule = stream.to_rule()
        streams = [other for other in active_rules() if other.name != rule.name] + [rule]
        topics = {
            topic.name: topic
            for topic in Topic.objects.filter(name__in={rule.target, *(s.source for s in streams)})
        }
        settings = {name: topic.to_settings() for name, topic in topics.items()}
        self._grouping = groupings(streams, settings)[rule.name]
        self._formulas = settings[rule.target].formulas if rule.target in settings else Formulas()
        self._shares_target = sum(other.target == rule.target for other in streams) > 1
        self._columns = {column.name for column in rule.columns} | stream.former_columns()
        self._columns |= {EVERY_FIELD} if rule.all_fields else set()
        source = topics.get(rule.source)
        self.wait = (DEFAULT_WAIT if rule.delay is None else rule.delay) if rule.interval else 0
        self.wait += settings[rule.source].max_delay if source and rule.interval else 0
        never_expires = is_reserved(rule.source) or any(other.target == rule.source for other in streams)
        kept_for = source.kept_for if source and not never_expires else None
        self.complete_before = history_complete_before()
        self._expired_before = EARLIEST if kept_for is None else time.time_ns() - kept_for

    def rewrite(
        self, start: int, end: int, wanted: Callable[[int, Key], bool] | None = None, received_by: int = NEVER
    ) -> RewriteResult:
        """`wanted` chooses rows by window start and key. Without it, all in the range are meant."""
        outcome = RewriteResult()
        changes = self._changes(start, end, wanted, received_by, outcome)
        while some := list(islice(changes, ROWS_IN_A_COMMIT)):
            self._commit(some)
            outcome.changed += len(some)
        if outcome.expired:
            self.lease.write(last_error=EXPIRED)
        return outcome

    def _changes(
        self,
        start: int,
        end: int,
        wanted: Callable[[int, Key], bool] | None,
        received_by: int,
        outcome: RewriteResult,
    ) -> Iterator[Row]:
        rule, grouping = self.rule, self._grouping
        chosen = wanted or (lambda start, key: True)
        sources = self._read(rule.source, start, end, received_by)
        fresh = recompute(rule, grouping, sources, chosen, self._read_before(start, received_by))
        stored = self._stored_rows(start, end)
        sides = heapq.merge(zip(fresh, repeat(0)), zip(stored, repeat(1)), key=_time)
        for moment, together in groupby(sides, _time):
            by_key: dict[Key, tuple[list[Row], list[Row]]] = {}
            for row, side in together:
                by_key.setdefault(grouping.key_of_row(row.tags), ([], []))[side].append(row)
            for key, (rows, old) in by_key.items():
                # A row of an earlier, shorter interval goes with the window that it lies in.
                window = moment if self._shares_target else rule.window_start(moment)
                if not chosen(window, key) or _values(rows) == _values(old):
                    continue
                # Another shard may have yet to store its messages. The cacher holds a correction until then.
                if not wanted and any(row.received >= self.complete_before for row in old):
                    continue
                if any(map(self._may_have_expired, old)):
                    outcome.expired += 1
                # Unless a row was asked for by its key, it may be another writer's.
                elif rows or wanted or (not self._shares_target and self._has_source(moment)):
                    yield from self._replacing(old, rows)

    def _replacing(self, old: list[Row], rows: list[Row]) -> Iterator[Row]:
        """Only a filter's JSON messages can be several to a series and time."""
        if not old:
            yield from rows
        elif not old[0].series.distinct:
            fields = dict.fromkeys(old[0].fields) | (rows[0].fields if rows else {})
            yield replace((rows or old)[0], fields=fields, received=old[0].received)
        elif self._shares_target:
            yield from (row for row in rows if row.fields not in _values(old))
        else:
            yield replace(old[0], fields={})
            yield from rows

    def _read(self, topic: str, start: int, end: int, received_by: int) -> Iterator[Message]:
        return messages_in(self._keeping_lease(read_batches(topic, start, end, received_by)))

    def _read_before(self, start: int, received_by: int) -> Iterator[Message]:
        """The source's messages, newest first."""
        topic = self.rule.source
        for records in read_records(topic, EARLIEST, start, newest_first=True, received_by=received_by):
            if self.lease.is_running_out():
                self.lease.renew()
            for moment, _, received, payload, series, origin in records:
                yield Message(topic, payload, received, moment, None, series, origin)

    def _keeping_lease(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if self.lease.is_running_out():
                self.lease.renew()
            yield batch

    def _stored_rows(self, start: int, end: int) -> Iterator[Row]:
        """What the target holds under this stream's keys, and its present and former columns."""
        rule, grouping = self.rule, self._grouping
        is_all_its_own = EVERY_FIELD in self._columns and not self._shares_target
        computed = self._formulas.texts
        for stored in self._read(rule.target, start, end, NEVER):
            series, payload = stored.series, stored.payload
            if series and grouping.tags(grouping.key_of_row(series.tags)) == series.tags:
                fields = {
                    name: value
                    for name, value in payload.items()
                    if (is_all_its_own or name in self._columns)
                    and name not in series.tags
                    and name not in computed
                }
                yield Row(rule.name, rule.target, stored.time, series, fields, stored.received, stored.origin)

    def _has_source(self, start: int) -> bool:
        return next(read_batches(self.rule.source, start, self.rule.window_end(start)), None) is not None

    def _may_have_expired(self, row: Row) -> bool:
        length = (
            self.rule.window_end(row.time) - self.rule.window_start(row.time) if self.rule.interval else 0
        )
        # A row that carries a value on also needs the window before its own.
        first_arrival = max(row.time, row.received - length - self.wait) - length * self.rule.carries
        return bool(row.fields) and first_arrival < self._expired_before

    def _commit(self, rows: list[Row]) -> None:
        with transaction.atomic():
            for origin, group in groupby(rows, attrgetter("origin")):
                alike = list(group)
                received, times = [row.received for row in alike], [row.time for row in alike]
                payloads, series = list(map(self._with_results, alike)), [row.series for row in alike]
                correct_rows(Batch(self.rule.target, payloads, received, times, series, origin))
            self.lease.renew(corrected_rows=F("corrected_rows") + len(rows))
            forward(self._stream, rows)

    def _with_results(self, row: Row) -> Payload:
        """A correction removes a stored field by a null, and a row by having no other."""
        stale = {} if row.series.distinct else dict.fromkeys(self._formulas.texts)
        is_removal = all(value is None for value in row.fields.values())
        return stale | (row.payload if is_removal else self._formulas.applied([row.payload])[0])


def _time(side: tuple[Row, int]) -> int:
    return side[0].time


def _values(rows: list[Row]) -> list[Payload]:
    return [row.fields for row in rows if row.fields]
