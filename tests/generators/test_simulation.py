import pytest

from generators.definition import Definition
from generators.fault_report import FaultReport
from generators.simulation import START, Simulation
from infrastructure.errors import InputError
from infrastructure.times import MINUTE, SECOND
from telemetry.fields import parse_field_ref
from tests.generators.support import datagen


def counter(key, **plan):
    return Definition(key, "datagen", {"topic": f"/{key}", "columns": {"n": "INT"}, "plan": [plan]})


def timeline(simulation):
    return [
        ((received - START) / SECOND, batch.topic)
        for batch in simulation.batches()
        for received in batch.received
    ]


def test_generators_are_merged_in_time_order():
    simulation = Simulation([counter("slow", rate=0.5), counter("fast", rate=1)], 3 * SECOND)
    assert timeline(simulation) == [(0, "/slow"), (0, "/fast"), (1, "/fast"), (2, "/slow"), (2, "/fast")]


def test_a_generator_fires_another(echo_kind):
    echo = Definition("echo", "echo", {"hears": "/a", "topic": "/b"})
    simulation = Simulation([counter("a", rate=1, limit=2), counter("other", limit=1), echo])
    assert timeline(simulation) == [(0, "/a"), (0, "/other"), (0, "/b"), (1, "/a"), (1, "/b")]


def test_generators_that_fire_each_other_are_refused(echo_kind):
    there = Definition("there", "echo", {"hears": "/a", "topic": "/b"})
    back = Definition("back", "echo", {"hears": "/b", "topic": "/a"})
    with pytest.raises(InputError, match="fire each other for ever"):
        Simulation([there, back])


@pytest.mark.parametrize(
    ("plan", "duration", "words"), [({}, MINUTE, "no rate"), ({"rate": 1}, None, "--for")]
)
def test_a_simulation_that_would_never_end_is_refused(plan, duration, words):
    with pytest.raises(InputError, match=words):
        Simulation([counter("a", **plan)], duration).batches()


def test_the_report_says_what_was_caught_how_soon_and_what_matched_nothing():
    fault = {
        "kind": "dropout",
        "devices": ["a", "b"],
        "start": "1m",
        "length": "30s",
        "every": "5m",
        "grace": "10s",
    }
    fleet = datagen(columns={"n": "INT"}, plan=[{"devices": ["a", "b", "c"], "rate": 1}], faults=[fault])
    report = FaultReport(Simulation([fleet], 7 * MINUTE))
    events = [
        ("early", "a", 59),
        ("quiet", "a", 75),
        ("quiet", "a", 80),
        ("quiet", "c", 75),
        ("quiet", "b", 101),
    ]
    for trigger, device, second in [*events, ("fleet", None, 400)]:
        report.add_event(trigger, device, START + second * SECOND)
    records = list(report.records())
    assert [(one["device"], one["start"][11:19], one["seconds_to_catch"]) for one in records[:4]] == [
        ("a", "00:01:00", {"quiet": 15}),
        ("b", "00:01:00", {}),
        ("a", "00:06:00", {"fleet": 40}),
        ("b", "00:06:00", {"fleet": 40}),
    ]
    assert [(one["kind"], one["trigger"], one["device"]) for one in records[4:]] == [
        ("unmatched", "early", "a"),
        ("unmatched", "quiet", "c"),
        ("unmatched", "quiet", "b"),
    ]


def test_a_fault_after_the_last_row_is_not_called_missed():
    faults = [{"kind": "duplicate", "start": start, "length": "1s"} for start in ("2s", "3s")]
    simulation = Simulation(
        [datagen(columns={"n": "INT"}, plan=[{"rate": 1, "limit": 3}], faults=faults)], MINUTE
    )
    list(simulation.batches())
    assert [one.start - START for one in FaultReport(simulation).injections()] == [2 * SECOND]


def test_a_trigger_that_reads_nothing_faulty_gets_no_credit():
    fleet = datagen(
        columns={"cell": "ROW(volts DOUBLE, temp DOUBLE)", "watts": "DOUBLE", "n": "INT"},
        plan=[
            {"rate": 1, "fields": {"watts": {"strategy": "expression", "expression": "cell['volts'] * 2"}}}
        ],
        faults=[{"kind": "spike", "field": "cell.volts", "size": 1}],
    )
    related, unrelated = ["/t.cell.volts", "/t.cell", "/t.watts", "/rollup.mean"], ["/t.cell.temp", "/t.n"]
    reads = {text: [parse_field_ref(text), parse_field_ref("$DEVICE$.limit")] for text in related + unrelated}
    report = FaultReport(Simulation([fleet], MINUTE), reads)
    for trigger in reads:
        report.add_event(trigger, None, START)
    assert list(report.injections()[0].caught) == related
    assert [firing.trigger for firing in report.unmatched] == unrelated
