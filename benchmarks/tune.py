"""`tidegate tune` with 1,000 candidates, beside one `tidegate backtest` of the same rule and file.

Give a number of rows to try another size than 200,000.
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.cost import cost_of_command

ROWS = 200_000
DEVICES = 10
TRIES = 1000
FAULT_EVERY, FAULT_LASTS = 5000, 300  # seconds
START = 1_767_607_200
RULE = (
    "triggers: [{key: hot, variables: {t: /pump.temperature}, condition: t > 75, hold: 20s, clear: t < 70%s}]"
)
SETTINGS = {"plain": "", "with every timer": ", clear_hold: 10s, cooldown: 1m, max_age: 5s"}


def write_input(folder: Path, rows: int) -> tuple[Path, Path]:
    """Each second, a temperature that wanders, with noise on top. It is 12 degrees higher in a fault."""
    random, seconds = np.random.default_rng(0), rows // DEVICES
    wander = np.exp(-np.arange(600) / 100) * 0.4
    readings, labels = [], ["start,end,device"]
    for device in range(DEVICES):
        values = 60 + np.convolve(random.normal(size=seconds), wander)[:seconds] + random.normal(size=seconds)
        for start in range(100 + 400 * device, seconds, FAULT_EVERY):
            values[start : start + FAULT_LASTS] += 12
            labels.append(f"{START + start},{START + start + FAULT_LASTS},pump{device}")
        readings.append(values.tolist())
    lines = (
        f"{START + second},pump{device},{value:.2f}\n"
        for second, values in enumerate(zip(*readings, strict=True))
        for device, value in enumerate(values)
    )
    (data := folder / "pumps.csv").write_text("time,device,temperature\n" + "".join(lines))
    (labelled := folder / "labels.csv").write_text("\n".join(labels))
    return data, labelled


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else ROWS
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rules, (data, labels) = folder / "rules.yaml", write_input(folder, rows)
        print(f"{rows:,} rows from {DEVICES} devices")
        for title, settings in SETTINGS.items():
            rules.write_text(RULE % settings)
            backtest = min(cost_of_command("backtest", rules, data, "--format", "jsonl")[0] for _ in range(3))
            options = "--labels", labels, "--tries", TRIES, "--format", "jsonl"
            tune, megabytes, said = cost_of_command("tune", rules, data, *options)
            tried = re.findall(r"Tried ([\d,]+)", said)[0]
            print(
                f"{title}: a backtest takes {backtest.seconds:.2f} s, and {tried} candidates {tune.seconds:.2f} s "
                f"and {megabytes:.0f} MB: {tune.seconds / backtest.seconds:.1f} backtests, "
                f"{tune.cpu_seconds / backtest.cpu_seconds:.1f} by CPU"
            )


if __name__ == "__main__":
    main()
