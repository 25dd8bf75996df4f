"""Running a SELECT over history."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from zoneinfo import ZoneInfo

from infrastructure.errors import InputError
from infrastructure.times import EARLIEST, NEVER, to_iso
from streams.grid import grid_of
from streams.influx.calls import Results, Steps, results_of_calls
from streams.influx.databases import selected_sources
from streams.influx.fill import fill_for, filled
from streams.influx.plan import Plan, plan_of
from streams.influx.points import Group, Where, field_values, grouped, named_values
from streams.influx.results import Allowance, Table
from streams.influx.schema import Schema
from streams.language.syntax import Select
from streams.language.time_range import split_time
from telemetry.history.reading import Record, read_records

MAX_WINDOWS = 200_000  # in one series
_CELLS_AT_ONCE = 1_000_000
Rows = list[list[Any]]


def run_select(select: Select, database: str, retention: str, now: int, allowance: Allowance) -> list[Table]:
    sources = selected_sources(select.sources, database, retention)
    schemas = [Schema(source.topic) for source in sources]
    plan = plan_of(select, schemas)
    asked = split_time(select.condition, now, ZoneInfo(select.timezone or "UTC"))
    end = asked.end if asked.end is not None else now + 1 if select.interval else NEVER
    if asked.start is not None and asked.end is not None and asked.start > asked.end:
        cause = (
            f"invalid time range: it starts at {to_iso(asked.start)}, after its end at {to_iso(asked.end)},"
        )
        raise select.clauses["WHERE"].error(cause)
    query = _Query(select, plan, asked.start, end, now, allowance)
    tables = []
    for source, schema in zip(sources, schemas, strict=True):
        for group, rows in query.series(schema, Where(asked.condition, schema)):
            tags = {"tags": dict(zip(plan.keys, group, strict=True))} if plan.keys else {}
            tables.append({"name": source.name, **tags, "columns": plan.columns, "values": rows})
    return tables[::-1] if select.descending else tables


class _Query:
    def __init__(
        self, select: Select, plan: Plan, start: int | None, end: int, now: int, allowance: Allowance
    ) -> None:
        self.select, self.plan, self.start, self.end, self.allowance = select, plan, start, end, allowance
        self.now, interval = now, select.interval
        self.grid = grid_of(interval.length, interval.offset, select.timezone) if interval else None
        self.fill = select.fill.value if select.fill else "null"
        self.page = slice(select.offset, select.offset + select.limit if select.limit else None)
        if select.interval and start is not None and self.fill != "none":
            self._windows(start)  # too many are refused before anything is read

    def series(self, schema: Schema, where: Where) -> Iterator[tuple[Group, Rows]]:
        if not self.plan.terms:
            return
        if self.plan.calls:
            pages = self._pages(schema, where, newest_first=False)
            start = EARLIEST if self.start is None else self.start
            end = self.now if self.end == NEVER else self.end
            steps = Steps(self.plan, schema, start, end, self._earlier(schema, where, start))
            results = results_of_calls(pages, self.plan, self.grid, steps, self.allowance)
            fills = [fill_for(term, self.fill, schema) for term in self.plan.terms]
            found = ((group, self._computed_rows(results[group], fills)) for group in self._chosen(results))
        else:
            rows = self._message_rows(self._pages(schema, where, self.select.descending))
            found = ((group, rows[group][self.page]) for group in self._chosen(rows))
        yield from ((group, rows) for group, rows in found if rows)

    def _chosen(self, groups: dict[Group, Any]) -> list[Group]:
        return sorted(groups)[self.select.series_offset :][: self.select.series_limit or None]

    def _pages(self, schema: Schema, where: Where, newest_first: bool) -> Iterator[list[Record]]:
        start = EARLIEST if self.start is None else self.start
        for records in read_records(schema.topic, start, self.end, newest_first, where.wants):
            self.allowance.check_time()
            records = where.chosen(records)
            if not self.plan.calls:  # points of one time go by series; JSON messages stay in order of arrival
                records.sort(key=_time_and_series, reverse=newest_first)
            step = _CELLS_AT_ONCE // len(self.plan.terms)
            yield from (records[low : low + step] for low in range(0, len(records), step))

    def _earlier(self, schema: Schema, where: Where, start: int) -> Iterator[tuple[int, list[Record]]]:
        """Pages from before the time range, newest first, each with the number of messages that were read."""
        for records in read_records(schema.topic, EARLIEST, start, True, where.wants):
            self.allowance.check_time()
            yield len(records), where.chosen(records)

    def _message_rows(self, pages: Iterator[list[Record]]) -> dict[Group, Rows]:
        plan, most = self.plan, self.page.stop
        groups: dict[Group, Rows] = defaultdict(list)
        for page in pages:
            for group, records in grouped(page, plan.keys):
                if most and len(groups.get(group, ())) >= most:
                    continue
                if rows := _rows_of(records, plan)[: most and most - len(groups.get(group, ()))]:
                    self.allowance.take(len(rows), len(plan.columns))
                    groups[group] += rows
            if most and not plan.keys and len(groups.get((), ())) >= most:
                break
        return groups

    def _computed_rows(self, results: Results, fills: list[str | float]) -> Rows:
        plan, by_term = self.plan, results.by_term
        times: Any = sorted(set().union(*by_term), reverse=self.select.descending)
        if self.select.interval and self.fill != "none":
            times = self._windows(min(times) if self.start is None else self.start)
        times = times[: self.page.stop]
        self.allowance.take(len(times), len(plan.columns))
        if self.select.interval and self.fill != "none":
            step = self.select.interval.length * (-1 if self.select.descending else 1)
            columns = [
                list(filled(term, known, times, step, fill, from_start=self.start is not None))
                for term, known, fill in zip(plan.terms, by_term, fills, strict=True)
            ]
        else:
            columns = [
                [known.get(time, None if isinstance(fill, str) else fill) for time in times]
                for known, fill in zip(by_term, fills, strict=True)
            ]
        if not self.select.interval:
            times = [results.point_time if plan.selects_points else self.start or 0]
        return [[time, *plan.row_of(values)] for time, *values in zip(times, *columns, strict=True)][
            self.page
        ]

    def _windows(self, start: int) -> Sequence[int]:
        """Those from `start` to the end, in the order of the rows."""
        assert self.grid is not None
        windows = range(self.grid.number(start), self.grid.number(self.end - 1) + 1)
        windows = (windows[::-1] if self.select.descending else windows)[: self.page.stop]
        if windows[MAX_WINDOWS:]:
            raise InputError(
                f"max-select-buckets limit exceeded: a series has at most {MAX_WINDOWS} windows. "
                "Shorten the time range, group by a longer time, or add fill(none)."
            )
        return list(dict.fromkeys(map(self.grid.start, windows)))  # a clock may skip a whole window


def _rows_of(records: list[Record], plan: Plan) -> Rows:
    """A message with none of the fields gives no row, though it has the tags."""
    fields = [field_values(records, term.field.name) for term in plan.terms]
    values = [named_values(records, term.field, its) for term, its in zip(plan.terms, fields, strict=True)]
    return [
        [record[0], *plan.row_of(its_values)]
        for record, its_fields, its_values in zip(
            records, zip(*fields, strict=True), zip(*values, strict=True), strict=True
        )
        if its_fields.count(None) < len(fields)
    ]


def _time_and_series(record: Record) -> tuple[int, str]:
    return record[0], record[4].device or "" if record[4] else ""
