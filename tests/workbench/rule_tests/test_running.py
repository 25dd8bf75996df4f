from itertools import permutations

import pytest
from django.core.management import call_command

from infrastructure.errors import InputError

TEST = """
- name: warm and hot
  rules:
    triggers:
      - {key: warm, variables: {t: /m.t}, condition: t > 50, fire: once}
      - key: hot
        variables: {t: /m.t}
        condition: t > 90
        requested_data: [{destination_url: $EVENT$, payload: {t: /m.t, on: true}}]
  messages: [[0, /m, {device: 007, t: 95.1}], [5.5, /m, {device: 007, t: 20}]]
  expect: %s
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text):
        (tmp_path / "test.yaml").write_text(text)
        try:
            call_command("test", "test.yaml")
        except SystemExit as stop:
            return stop.code, capsys.readouterr().out
        return 0, capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "records", [*permutations(["{device: 007}", "{trigger: warm, end: 1970-01-01T00:00:05.5Z}"])]
)
def test_a_loose_expectation_leaves_a_strict_one_its_record(run, records):
    assert run(TEST % f"[{', '.join(records)}]") == (0, "ok    warm and hot\n\n1 passed\n")


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ("[{trigger: hot}, {trigger: warm, end: 5}]", "end: expected 5, got 5.5"),
        ("[{trigger: hot}, {trigger: warm, end: null}]", "end: expected null, got 5.5"),
        ("[{trigger: warm}, {metadata: {t: 95.1}}]", 'expected {"t": 95.1}, got {"t": 95.1, "on": true}'),
        ("[{trigger: warm}, {metadata: {t: 95.1, on: 1}}]", "metadata: expected"),
        ("[{trigger: hot}]", 'unexpected  {trigger: "warm", device: "007", start: 0'),
        ("[{trigger: hot}, {trigger: hot}, {trigger: warm}]", 'missing     {trigger: "hot"} (test.yaml:11)'),
        ("[{trigger: hot}, {time: null}]", "missing     {time: null}"),
        ("[]", 'unexpected  {trigger: "hot"'),
    ],
)
def test_a_difference_fails_and_is_shown(run, expect, said):
    status, out = run(TEST % expect)
    assert status == 1
    assert out.startswith("FAIL  warm and hot (test.yaml:2)") and out.endswith("0 passed, 1 failed\n")
    assert said in out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            TEST % "[{trigger: hot, fierd: 0}]",
            'test.yaml:11: "fierd" is not a setting of an expected record. Did',
        ),
        ((TEST % "[]").replace("expect:", "expects:"), 'Did you mean "expect"?'),
        (TEST % "[]\n  untill: 9", 'Did you mean "until"?'),
        (TEST % "", "write expect: []"),
        (TEST % "[{trigger: hot, time: 0}]", "mixes the keys of an event"),
        (TEST % "[{fired: soon}]", 'test.yaml:11: "soon" is not a time'),
        (TEST % "[]\n  until: 1", '"until" is before a message'),
        ((TEST % "[]").replace("[0, /m,", "[/m,"), "test.yaml:10: A message is [received, topic, payload]"),
        ("- {name: a, rules: gone.yaml, messages: [], expect: []}", 'no rules file "gone.yaml"'),
        ("triggers: []", "There are no rule tests here"),
        ("[]", "There are no rule tests here"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_in_a_test_is_an_error(run, text, message):
    with pytest.raises(InputError) as caught:
        run(text)
    assert message in str(caught.value)


def test_a_pass_that_rests_on_unread_or_rejected_messages_says_so(run):
    status, out = run((TEST % "[]").replace("[0, /m,", "[0, /mm,").replace("{device: 007, t: 20}", "7"))
    assert status == 0
    assert 'note: no rule reads /mm. Did you mean "/m"?' in out and "note: rejected on /m" in out


@pytest.mark.parametrize("name", ["triggers", "fleet", "streams", "reading", "rules"])
def test_the_shared_cases_pass(run, shared, name):
    status, out = run((shared / f"cases/{name}.yaml").read_text())
    assert status == 0, out
