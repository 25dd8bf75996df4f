"""`tidegate generate` to JSON Lines, start-up included, beside a plain Python loop and Mimesis.

All three make the same four columns, and write them to the null device.
"""

import json
import os
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

from mimesis import Field

from benchmarks.cost import cost_of, cost_of_command

SIZES = (1_000_000, 10_000_000)
LOOP_ROWS = 200_000
ROUNDS = 3
STATES = ["idle", "driving", "charging", "stopped"]
FIELDS = {
    "robot": {"strategy": "uniform", "range": [0, 1000]},
    "volts": {"strategy": "uniform", "range": [10, 14]},
    "state": {"strategy": "uniform", "values": STATES},
}
GENERATOR = {
    "key": "readings",
    "kind": "datagen",
    "topic": "/readings",
    "columns": {"id": "BIGINT", "robot": "INT", "volts": "DOUBLE", "state": "VARCHAR"},
    "plan": [{"fields": FIELDS}],
}


class Speed(NamedTuple):
    rows_a_second: float
    rows_a_cpu_second: float
    megabytes: float = 0


def plain_python(file: IO[str]) -> None:
    for number in range(LOOP_ROWS):
        row = {
            "id": number,
            "robot": random.randrange(1000),
            "volts": random.uniform(10, 14),
            "state": random.choice(STATES),
        }
        file.write(json.dumps(row) + "\n")


def mimesis(file: IO[str]) -> None:
    field = Field(seed=1)
    for _ in range(LOOP_ROWS):
        row = {
            "id": field("increment"),
            "robot": field("integer_number", start=0, end=999),
            "volts": field("float_number", start=10, end=14),
            "state": field("choice", items=STATES),
        }
        file.write(json.dumps(row) + "\n")


def loop(write: Callable[[IO[str]], None]) -> Speed:
    with open(os.devnull, "w") as file:
        cost = cost_of(write, file)
    return Speed(LOOP_ROWS / cost.seconds, LOOP_ROWS / cost.cpu_seconds)


def generate(rules: Path, rows: int) -> Speed:
    cost, megabytes, said = cost_of_command("generate", rules, "--limit", rows, "--seed", 1)
    if not said.endswith(f"{rows:,} rows\n"):
        sys.exit(said)
    return Speed(rows / cost.seconds, rows / cost.cpu_seconds, megabytes)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder, "rules.yaml")
        rules.write_text(json.dumps({"generators": [GENERATOR]}))
        rounds = [
            [loop(plain_python), loop(mimesis), *(generate(rules, rows) for rows in SIZES)]
            for _ in range(ROUNDS)
        ]
    best = [max(speeds) for speeds in zip(*rounds, strict=True)]
    names = ["plain Python", "Mimesis", *(f"generate {rows:,}" for rows in SIZES)]
    print(f"{'':22}{'rows/s':>12}{'x plain':>9}{'x Mimesis':>11}{'x plain, by CPU':>17}{'peak MB':>9}")
    for name, speed in zip(names, best, strict=True):
        print(
            f"{name:22}{speed.rows_a_second:12,.0f}{speed.rows_a_second / best[0].rows_a_second:9.1f}"
            f"{speed.rows_a_second / best[1].rows_a_second:11.1f}"
            f"{speed.rows_a_cpu_second / best[0].rows_a_cpu_second:17.1f}"
            + (f"{speed.megabytes:9.0f}" if speed.megabytes else "")
        )
    print(f"Target: 10 times both at {SIZES[-1]:,} rows, with the memory of {SIZES[0]:,}. Best of {ROUNDS}.")


if __name__ == "__main__":
    main()
