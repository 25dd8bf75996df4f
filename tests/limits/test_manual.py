from importlib import import_module
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
ROWS = {
    "A body, as sent and after gzip": "gateways.limits.MAX_BODY_SIZE",
    "Messages in a body, or lines": "telemetry.payloads.MAX_MESSAGES",
    "Objects and arrays in a body; values": "telemetry.payloads.MAX_VALUES",
    "Nesting of a body, its outer array included": "telemetry.payloads.MAX_DEPTH",
    "Free space for the embedded log": "telemetry.bus.log.SPARE_DISK",
    "Topics": "telemetry.capacity.MAX_TOPICS",
    "Devices on one topic": "telemetry.capacity.MAX_DEVICES",
    "Devices on all topics, each counted once for each": "telemetry.capacity.MAX_DEVICES_IN_ALL",
    "Firings of one trigger in a day": "data_collection.firing.limits.MAX_IN_A_DAY",
    "Fields kept as a device's last values": "data_collection.firing.last_values.MAX_FIELDS",
    "An expression": "telemetry.expressions.checking.MAX_EXPRESSION_LENGTH",
    "Open windows in a stream": "streams.windows.open_groups.MAX_OPEN_WINDOWS",
    "The results of a request": "streams.influx.results.MAX_ROWS",
    "A YAML file": "workbench.rules.yaml_reader.MAX_FILE_SIZE",
    "`rate`": "generators.datagen.plans.MAX_RATE",
}


@pytest.mark.parametrize(("what", "constant"), ROWS.items())
def test_the_main_figures_are_those_of_the_code(what, constant):
    module, _, name = constant.rpartition(".")
    value = getattr(import_module(module), name)
    [row] = [line for line in PAGE.read_text().splitlines() if line.startswith(f"| {what} |")]
    words = [word.rstrip(",;") for word in row.split(" | ")[1].split()]
    assert (f"{value:,}" if value % 2**20 else str(value >> 20)) in words
