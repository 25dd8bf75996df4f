"""History by column: queries, charts, exports, size and memory, beside Polars and InfluxDB.

    python -m benchmarks.history_query [MESSAGES] [--events N] [--influxdb]

A thousand devices report for a month. Polars reads one Parquet file of the same readings, in the order in which they
came; the second ratio is for a file sorted by device. Times are of CPU, and the best of three where that is quick.
`--influxdb` also loads the readings into `influxd`, which takes longer than all the rest.
"""

import argparse
import io
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.cost import cost_of, cost_of_command
from infrastructure.times import DAY, HOUR, NEVER, SECOND

TOPIC, DEVICES, ONE = "/fleet", 1_000, "robot-0507"
START, LENGTH = 1_767_225_600 * SECOND, 30 * DAY
COMMIT = 5_000
RANGE = f"time >= {START} AND time < {START + LENGTH}"


def readings(first: int, stop: int, total: int) -> pl.DataFrame:
    """Each device has a level, a daily cycle and noise of its own, and a clock that jitters."""
    chance, number = np.random.default_rng(first), np.arange(first, stop)
    device, gap = number % DEVICES, LENGTH // total
    millis = (START + number * gap + chance.integers(0, gap, len(number))) // 10**6
    cycle = np.sin(millis / 86_400_000 * 2 * np.pi)
    return pl.DataFrame(
        {
            "device": pl.Series([f"robot-{each:04}" for each in range(DEVICES)]).gather(device),
            "ts": millis,
            "temp": np.round(40 + device % 17 + 5 * cycle + chance.normal(0, 1, len(number)), 2),
            "volts": np.round(48 - cycle + chance.normal(0, 0.1, len(number)), 2),
            "rpm": chance.integers(0, 3_000, len(number)),
            "mode": pl.Series(["run", "run", "run", "idle", "charge"]).gather(
                chance.integers(0, 5, len(number))
            ),
        }
    ).with_columns(time=pl.col("ts") * 10**6)


def parts(first: int, stop: int, total: int) -> Iterator[pl.DataFrame]:
    return (readings(low, min(low + 10**6, stop), total) for low in range(first, stop, 10**6))


def write(frame: pl.DataFrame) -> None:
    """As the cacher commits. History takes only the fields and the count from payloads that come with a body."""
    from django.db import transaction

    from infrastructure.checkpoints import checkpoint
    from telemetry.history.writing import write_history
    from telemetry.messages import Batch

    with transaction.atomic():
        for part in frame.iter_slices(COMMIT):
            times, sent = part["time"].to_list(), part.drop("time")
            payloads = [sent.row(0, named=True)] * part.height
            write_history([Batch(TOPIC, payloads, times[-1], times, body=sent.write_json().encode())])
    checkpoint()


def compact() -> None:
    from infrastructure.checkpoints import checkpoint
    from telemetry.history.catalog import save_catalog
    from telemetry.history.jobs import compact_history

    while compact_history():
        checkpoint()
    save_catalog("_fleet")
    checkpoint()


def used_bytes() -> int:
    from django.db import connection

    with connection.cursor() as cursor:
        size, pages, free = (
            cursor.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_size", "page_count", "freelist_count")
        )
    return size * (pages - free)


def best(work: Callable[[], object]) -> float:
    first = cost_of(work).cpu_seconds
    return first if first > 3 else min(first, *(cost_of(work).cpu_seconds for _ in range(2)))


def report(name: str, seconds: float, target: str, **baselines: float) -> None:
    ratios = "; ".join(
        f"{seconds / each:.2f} of {key.replace('_', ' ')} ({each:.3f} s)" for key, each in baselines.items()
    )
    print(f"{name:26}{seconds:7.3f} s  {ratios}. Target: {target}", flush=True)


def hourly(source: str, device: str | None) -> str:
    chosen = f" AND device = '{device}'" if device else ""
    return f'SELECT mean(temp) FROM "{source}" WHERE {RANGE}{chosen} GROUP BY time(1h) fill(none)'


def tidegate_means(device: str | None) -> list[float]:
    from streams.influx.results import Allowance
    from streams.influx.running import run_statement
    from streams.language.parser import parse_statements

    [table] = run_statement(parse_statements(hourly(TOPIC, device))[0], "", "", Allowance())
    return [mean for _, mean in table["values"]]


def polars_means(path: Path, device: str | None) -> list[float]:
    rows = pl.scan_parquet(path)
    rows = rows.filter(pl.col("device") == device) if device else rows
    return rows.group_by(pl.col("time") // HOUR).agg(pl.mean("temp")).sort("time").collect()["temp"].to_list()


def load(total: int) -> None:
    """It converts what is stored, as after an upgrade. The last commits are compacted as they come."""
    as_json = as_parquet = 0
    converting, memory = 0.0, []
    live = total - min(3 * COMMIT + 900, total // 2)
    for first, stop in (0, total // 10), (total // 10, live):
        before = used_bytes()
        for part in parts(first, stop, total):
            write(part)
        as_json += used_bytes() - before
        converting += cost_of(compact).cpu_seconds
        as_parquet += used_bytes() - before
        memory.append(cost_of_command("query", hourly(TOPIC, None))[1])
    for part in readings(live, total, total).iter_slices(COMMIT):
        write(part)
        compact()
    print(f"{'Conversion':26}{converting:7.3f} s  {converting / live * 1e6:.1f} µs a message, in the worker")
    size = f"{as_parquet / live:.1f} a message, {as_parquet / as_json:.2f} of the same in JSON chunks"
    print(f"{'Bytes on disk':28}{size}. Target: 1.1")
    print(
        f"{'Memory of a query':28}{memory[1]:.0f} MB, and {memory[0]:.0f} MB on a tenth. Target: flat",
        flush=True,
    )


def all_readings(total: int) -> pl.DataFrame:
    live = total - min(3 * COMMIT + 900, total // 2)
    return pl.concat(
        [*parts(0, total // 10, total), *parts(total // 10, live, total), readings(live, total, total)]
    )


def time_queries(frame: pl.DataFrame, home: Path) -> dict[str | None, float]:
    from telemetry.fields import FieldRef
    from workbench.pages.chart_choice import ChartChoice
    from workbench.pages.field_chart import FieldCharts
    from workbench.pages.period import Period

    plain, by_device = home / "plain.parquet", home / "by_device.parquet"
    frame.write_parquet(plain)
    frame.select("device", "time", "temp").sort("device", maintain_order=True).write_parquet(by_device)
    seconds = {}
    for name, device in ("all devices", None), ("one device", ONE):
        assert np.allclose(tidegate_means(device), polars_means(plain, device))
        seconds[device] = best(partial(tidegate_means, device))
        polars, ordered = (best(partial(polars_means, path, device)) for path in (plain, by_device))
        report(f"Hourly mean, {name}", seconds[device], "5", Polars=polars, Polars_sorted=ordered)

    def chart() -> str:
        charts = FieldCharts(Period(START, START + LENGTH), [ONE])
        return str(charts.chart([ChartChoice((FieldRef(TOPIC, "temp"),))]))

    assert str(frame.filter(device=ONE)["temp"].max()) in chart()
    report("One device's chart", best(chart), "2", that_query=seconds[ONE])
    return seconds


def time_export(frame: pl.DataFrame, home: Path) -> None:
    from telemetry.history.export import write_parquet

    path = home / "export.parquet"

    def export() -> None:
        with path.open("wb") as output:
            assert write_parquet(output, TOPIC, 0, NEVER) == frame.height

    seconds, same = best(export), pl.read_parquet(path)
    copying = partial(pl.scan_parquet(path).sink_parquet, home / "copy.parquet")
    writing = partial(same.write_parquet, home / "copy.parquet")
    report(
        "Export to Parquet", seconds, "3", Polars_from_memory=best(writing), Polars_from_a_file=best(copying)
    )


def time_events(count: int) -> None:
    from django.db import connection, transaction

    from benchmarks.events import BATCH, storm
    from data_collection.event_feeds.records import csv_file
    from data_collection.models import Event
    from data_collection.storing import record

    with transaction.atomic():
        for first in range(1, count + 1, BATCH):
            record(storm(first))
    text = io.BytesIO()
    seconds = cost_of(lambda: text.writelines(csv_file(Event.objects.all()))).cpu_seconds
    same = pl.read_csv(text.getvalue(), infer_schema=False)
    assert same.height >= count

    def fetch() -> None:
        columns = ", ".join(
            f'+"{field.column}"' for field in Event._meta.concrete_fields
        )  # as they are stored
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {columns} FROM data_collection_event")
            while cursor.fetchmany(10_000):
                pass

    writing = best(lambda: same.write_csv(io.BytesIO(), quote_style="always"))
    report(
        f"CSV of {same.height:,} events",
        seconds,
        "3",
        Polars_from_memory=writing,
        fetching_the_rows=cost_of(fetch).cpu_seconds,
    )


def time_influxdb(frame: pl.DataFrame, home: Path, seconds: dict[str | None, float]) -> None:
    import psutil

    from tests.streams.influx.influxd import running_influxd

    line = pl.format(
        'fleet,device={} temp={},volts={},rpm={}i,mode="{}" {}',
        "device",
        "temp",
        "volts",
        "rpm",
        "mode",
        "time",
    )
    with running_influxd(home) as server:
        database, process = server.new_database(), psutil.Process(server.pid)
        server.http.timeout = 600
        for part in frame.iter_slices(100_000):
            server.write(database, part.sort("device").select(line.str.join("\n")).item())
        time.sleep(60)

        def cost(device: str | None) -> float:
            rounds, before = 20 if device else 1, sum(process.cpu_times()[:2])
            for _ in range(rounds):
                assert server.query(hourly("fleet", device), database)["series"]
            return (sum(process.cpu_times()[:2]) - before) / rounds

        for name, device, target in ("all devices", None, "under 1"), ("one device", ONE, "none"):
            report(
                f"Hourly mean, {name}", seconds[device], target, InfluxDB=min(cost(device) for _ in range(3))
            )


def main(options: Any, home: Path) -> None:
    os.environ.update(TIDEGATE_HOME=str(home), DJANGO_SETTINGS_MODULE="config.settings")
    os.environ.pop("DATABASE_URL", None)
    import django
    from django.core.management import call_command

    django.setup()
    call_command("migrate", verbosity=0)
    from telemetry.models import LastValues, Topic

    Topic.objects.create(name=TOPIC, device_field="device", time_field="ts", retention="")
    LastValues.objects.create(topic=TOPIC, device=ONE, received=START, time=START, values="{}")
    print(f"{options.messages:,} messages from {DEVICES:,} devices")
    load(options.messages)
    frame = all_readings(options.messages)
    seconds = time_queries(frame, home)
    time_export(frame, home)
    if options.events:
        time_events(options.events)
    if options.influxdb:
        time_influxdb(frame, home, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", nargs="?", type=int, default=2_000_000)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--influxdb", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
