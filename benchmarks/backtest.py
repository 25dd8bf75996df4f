"""`tidegate backtest`, start-up included, beside the bare loop over the same file.

Give a number of rows to try another size than two million.
"""

import csv
import sys
import tempfile
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path

import orjson

from benchmarks import workload
from benchmarks.cost import Cost, cost_of, cost_of_command

ROWS = 2_000_000
ROUNDS = 5


def bare_loop(path: Path) -> Cost:
    with path.open("rb") as lines:
        return cost_of(workload.bare_loop, lines)


def backtest(rules: Path, path: Path) -> tuple[Cost, float]:
    """Also its memory in megabytes."""
    return cost_of_command("backtest", rules, path, "--format", "jsonl")[:2]


def write_lines(path: Path, lines: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        file.writelines(line.rstrip() + b"\n" for line in lines)
    return path


def write_kin(source: Path, rows: int) -> dict[str, Path]:
    """The same rows as CSV and with the first row last, and the first tenth and hundred of them."""
    kin = {"CSV": source.with_suffix(".csv")}
    with source.open("rb") as lines, kin["CSV"].open("w", newline="") as file:
        writer = csv.writer(file)
        for number, row in enumerate(map(orjson.loads, lines)):
            writer.writerows([row.values()] if number else [row, row.values()])
    with source.open("rb") as lines:
        first = next(lines)
        kin["out of order"] = write_lines(source.with_stem("late"), chain(lines, [first]))
    for name, count in (("a tenth", rows // 10), ("100 rows", 100)):
        with source.open("rb") as lines:
            kin[name] = write_lines(source.with_stem(name), islice(lines, count))
    return kin


def show(name: str, cost: Cost, megabytes: float = 0, bare: Cost | None = None) -> None:
    memory = f"{megabytes:4.0f} MB" if megabytes else ""
    ratio = ""
    if bare:
        by_cpu = bare.cpu_seconds / cost.cpu_seconds
        ratio = f"{bare.seconds / cost.seconds:.2f} of the bare loop, {by_cpu:.2f} by CPU"
    print(f"{name:14}{cost.seconds:6.2f} s {cost.cpu_seconds:6.2f} s of CPU  {memory:9}{ratio}".rstrip())


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else ROWS
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder, "rules.yaml")
        rules.write_text(workload.rules_file())
        source = write_lines(Path(folder, "rows.jsonl"), workload.messages(rows))
        rounds = [(bare_loop(source), backtest(rules, source)) for _ in range(ROUNDS)]
        bare, best = map(min, zip(*rounds, strict=True))
        print(f"{rows:,} rows, {source.stat().st_size >> 20} MB")
        show("bare loop", bare)
        show("JSON Lines", *best, bare)
        for name, path in write_kin(source, rows).items():
            show(name, *backtest(rules, path), bare if name in ("CSV", "out of order") else None)


if __name__ == "__main__":
    main()
