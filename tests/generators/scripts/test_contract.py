from contextlib import closing

import orjson
import pytest

from generators.contract import RunContext
from generators.definition import Definition
from generators.preview import preview
from generators.simulation import START, Simulation
from infrastructure.errors import InputError
from infrastructure.times import MINUTE, SECOND
from tests.generators.scripts.support import config, script, source
from tests.generators.support import rows, sent

TIMED = """
class TimedGenerator:
    def __init__(self):
        self._count = 0

    def generate(self):
        data = "Data Item " + str(self._count)
        self._count += 1
        return [DataOut("output", data)]

    def futureGenerationTime(self):
        return 1000
"""
COUNT = 'return [DataOut("output", self.n)]'


def test_the_datashyft_example_sends_a_string_each_second():
    timed = Definition("timed", "script", {"script": TIMED, "channels": {"output": "/items"}})
    assert sent(timed, "3s") == [(n, {"value": f"Data Item {n}"}) for n in range(3)]
    with pytest.raises(InputError, match="has no end"):
        sent(timed)


@pytest.mark.parametrize("stop", ["None", "2**63 - 1", "9223372036854775807"])
def test_a_script_chooses_each_wait_and_when_to_stop(stop):
    found = sent(script(COUNT, f"self.n * 500 if self.n < 3 else {stop}"))
    assert found == [(0, {"value": 1}), (0.5, {"value": 2}), (1.5, {"value": 3})]


def test_data_goes_to_its_channel_in_order_and_that_for_no_channel_is_counted():
    body = 'return [DataOut("a", {"x": 1}), DataOut("b", [2]), DataOut("c", 3), DataOut("a", None)]'
    simulation = Simulation([script(body, "None", channels={"a": "/a", "b": "/b"})])
    found = [(batch.topic, batch.payloads) for batch in simulation.batches()]
    assert found == [("/a", [{"x": 1}]), ("/b", [{"value": [2]}]), ("/a", [{"value": None}])]
    assert simulation.counts == {("test", "dropped for an undeclared channel"): 1}


def test_audit_entries_and_prints_are_logged_in_order_up_to_a_limit():
    body = 'audit("info", 1)\nprint("two")\naudit("WARN", "three")\nfor n in range(150): audit("ERROR", n)'
    log = [(line.level, line.message) for line in preview(script(body, "None")).log]
    assert log[:4] == [("INFO", "1"), ("DEBUG", "two"), ("WARN", "three"), ("ERROR", "0")]
    assert log[100:] == [("WARN", "53 more entries are left out.")]


def test_the_clock_is_the_generators():
    body = (
        "import time\nfrom datetime import date, datetime, timezone\n"
        'return [DataOut("output", [time.time(), datetime.now(timezone.utc), datetime.now(), date.today()])]'
    )
    expected = [START / SECOND + 1, "2026-01-01T00:00:01+00:00", "2026-01-01T00:00:01", "2026-01-01"]
    assert rows(script(body), "2s")[1] == {"value": expected}


def test_a_script_may_extend_its_own_classes_and_reuse_the_names_of_builtins():
    text = (
        source(COUNT) + "json = list = str = 1\nclass Once(Test):\n    def future_generation_time(self): pass"
    )
    assert rows(script("", script=text)) == [{"value": 1}]


def test_an_exception_goes_to_the_error_channel_with_its_line_and_the_script_goes_on():
    found = rows(script('return [DataOut("output", 6 // (self.n - 2))]'), "3s")
    assert (found[0], found[2]) == ({"value": -6}, {"value": 6})
    assert (found[1]["type"], found[1]["line"]) == ("ZeroDivisionError", 6)


def test_ten_errors_in_a_row_stop_it_and_nine_do_not():
    assert len(rows(script("assert self.n % 10 == 0"), "30s")) == 27
    with pytest.raises(InputError, match="10 calls in a row failed. Line 6: KeyError"):
        rows(script("{}[1]"), "10s")


@pytest.mark.parametrize(
    ("body", "delay", "error"),
    [
        ("return [1]", "1000", "must return a list of DataOut"),
        ('return [DataOut("output", {1})]', "1000", "A set cannot be sent"),
        ('return [DataOut("output", "é" * 600_000)]', "1000", "at most 1,000,000 bytes"),
        ('x = []\nfor _ in range(110): x = [x]\nreturn [DataOut("output", x)]', "1000", "more than 100 deep"),
        ('audit("LOUD", "x")', "1000", "one of DEBUG, INFO, WARN, ERROR"),
        ("import time\ntime.sleep(5)", "1000", "cannot sleep"),
        ("pass", "-1", "and not -1"),
        ("pass", "math.nan", 'and not "NaN"'),
        ("pass", "'soon'", 'and not "soon"'),
    ],
)
def test_a_misuse_is_explained(body, delay, error):
    assert error in rows(script(body, delay), "1s")[0]["error"]


def test_data_is_kept_when_the_wait_fails_and_the_last_wait_serves():
    found = sent(script(COUNT, "2000 if self.n == 1 else 1 / 0"), "5s")
    assert [(at, row["value"]) for at, row in found if "value" in row] == [(0, 1), (2, 2), (4, 3)]


def test_a_seed_gives_the_same_however_the_run_is_cut_and_saved():
    body = 'assert self.n != 3\nreturn [DataOut("output", [random.random(), random.Random().gauss(0, 1)])]'
    definition = script(body, "random.randint(1, 900) if self.n < 8 else None")
    whole, state, pieces = rows(definition), None, []
    for _ in range(8):
        with closing(definition.config.runner(RunContext(START, 1), state)) as runner:
            pieces += [row for output in runner.step(START + MINUTE, 1).outputs for row in output.rows]
            state = orjson.loads(orjson.dumps(runner.state()))
    assert pieces == whole != rows(definition.with_seed(2))


def test_the_saved_state_does_not_grow_with_the_calls():
    with closing(script(COUNT, "1").config.runner(RunContext(0, 1), None)) as runner:
        runner.step(MINUTE, 10)
        early = len(runner.state()["sandbox"])
        runner.step(MINUTE, 500)
        assert len(runner.state()["sandbox"]) < early + 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"script": "class A:\n  def generate(:"}, "script: Line 2: SyntaxError"),
        ({"script": "x = 1"}, "script: A script needs a class"),
        (
            {"script": "class A:\n  def generate(self): pass"},
            "script: A needs a method future_generation_time",
        ),
        ({"script": source("pass") + source("pass").replace("Test", "B")}, "script: Both Test and B"),
        ({"script": source("yield 1")}, "script: Line 6: NotImplementedError"),
        ({"script": "import numpy\n" + source("pass")}, "script: Line 1: ModuleNotFoundError"),
        ({"script": "(" * 5000}, "script: Line 1: SyntaxError"),
        ({"script": "#" * 100_001}, "script: A script has at most 100,000"),
        ({"script": None}, "script: This is missing"),
        ({"channels": {}}, "channels: A script has 1 to 100"),
        ({"channels": {"output": 5}}, "channels.output: This takes text"),
        ({"channels": {"output": "/tidegate/events"}}, "channels.output: Only Tidegate"),
        ({"channels": {"output": "/a", "error": "a"}}, "channels.error: Errors need a topic"),
        (
            {"chanels": {}},
            'chanels: "chanels" is not a setting of a script generator. Did you mean "channels"',
        ),
    ],
)
def test_a_wrong_config_is_refused_with_its_path(change, message):
    with pytest.raises(InputError) as refused:
        Definition("test", "script", config("pass") | change)
    assert refused.value.message.startswith(message)
