"""Windows, waits, fleets, lists and computed fields."""

import random

import pytest

from data_collection.models import Event
from infrastructure.errors import InputError
from infrastructure.times import SECOND, from_datetime
from telemetry.models import Device, Topic
from tests.support.effort import EFFORT
from tests.workbench.explain.test_answer import ask, said, saved_test
from tests.workbench.replay.past import at
from workbench.explain import replaying

WAIT = {
    "condition": "sent is not None",
    "variables": {"sent": "/order.id", "answered": "/ack.id", "result": "/ack.result"},
    "expect": "result == 'ok'",
    "within": "5s",
    "match": ["sent", "answered"],
}


@pytest.fixture
def short_replays(monkeypatch):
    """They begin as late as they may, with no warm-up to hide what is left out."""
    monkeypatch.setattr(replaying, "MAX_OF_A_DEVICE", 1)


def firings(test):
    return [(record.record["device"], record.record["fired"]) for record in test.expect]


def test_a_window_that_is_filling_and_one_that_fell_short(past):
    past.trigger('mean_over(volts, "10s") > 50')
    past.volts({0: 40, 4: 40, 11: 40, 25: 46.4, 31: 50, 38: 30})
    assert said(4)[0] == (
        "filling",
        'The condition was unknown at 10:00:04: the window of `mean_over(volts, "10s")` had 4 s of its 10 s.',
    )
    assert [text for _, text in said(38)] == [
        'At 10:00:38 the condition did not hold: `mean_over(volts, "10s") > 50` was false, '
        "as the mean of `volts` over 10 s was 40.",
        "From 10:00:11 to 10:00:38, the mean of `volts` over 10 s reached 48.2, at 10:00:31.",
    ]


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ('9 >= min_over(volts, "10s")', "the least `volts` over 10 s came down to 10, at 10:00:20"),
        ('not max_over(volts, "10s") < 20', "the greatest `volts` over 10 s reached 12, at 10:00:30"),
        ('ever(volts > 20, "10s")', "was false, as `volts > 20` was never true in 10 s."),
        ("since(volts < 11) > 99", "as the time since `volts < 11` was true was 10 s."),
        (
            "prev(volts) + 9 < volts",
            "`prev(volts) + 9` came closest to `volts` with 19 against 12, at 10:00:30",
        ),
        ("volts / 7 > 99", "as `volts / 7` was 1.714, with"),
        ("volts / 7 < 1.7141 and volts > 11.5", "as `volts / 7` was 1.7143, with"),
        ("volts * 2 > 99", "was false, as `volts * 2` was 24, with volts = 12."),
    ],
)
def test_what_was_worked_out_is_named(past, condition, words):
    past.trigger(condition)
    past.volts({0: 11, 20: 10, 30: 12})
    assert words in " ".join(text for _, text in said(30))


def test_a_window_longer_than_the_usual_replay(past, short_replays, monkeypatch):
    past.trigger('sum_over(volts, "3h") > 17.5')
    for step in range(100):
        past.volts({600 * step: 1 if step >= 70 else 0})
    assert "the sum of `volts` over 3 h was 17." in said(600 * 86)[0][1]
    assert [text for _, text in said(600 * 87)] == [
        "It did fire, at 00:30:00.",
        'At 00:30:00, `sum_over(volts, "3h") > 17.5` was true, as the sum of `volts` over 3 h was 18.',
    ]
    assert firings(saved_test(600 * 87)) == [("r1", at(600 * 87))]

    monkeypatch.setattr(replaying, "MAX_OF_A_FLEET", 5)
    assert [reason for reason, _ in said(600 * 86)] == ["cut_short"]
    assert ask(600 * 86).parts == []


def test_a_saved_test_goes_back_to_the_last_true_sample(past):
    past.trigger("since(volts > 0) > 7210")
    past.volts({60 * step: int(step == 3) for step in range(130)})
    assert firings(saved_test(7390)) == [("r1", at(7390))]


def test_waits_that_were_and_were_not_answered(past, admin_client):
    past.trigger(**WAIT)
    past.send(0, "/order", id=1)
    past.send(2, "/ack", id=1, result="ok")
    past.send(20, "/order", id=2)
    past.send(21, "/ack", id=2, result="busy")
    past.send(22, "/ack", id=9, result="ok")
    past.send(27, "/ack", id=2, result="ok")
    answered = "he wait for `sent` = 1 began at 10:00:00, and was answered after 2 s of its 5 s, at 10:00:02."
    assert said(1) == [("answered", f"T{answered}")]
    assert said(8)[1] == ("answered", f"Nearby, t{answered}")
    unanswered = (
        "The wait for `sent` = 2 began at 10:00:20, and was not answered within 5 s. "
        "The message at 10:00:21 was no answer: `result == 'ok'` was false, with result = \"busy\". "
        "The answer at 10:00:22 had answered = 9, for which nothing waited. "
        "An answer came 2 s too late, at 10:00:27."
    )
    assert said(21) == said(25) == [("fired", "It did fire, at 10:00:25."), ("unanswered", unanswered)]
    assert firings(saved_test(21)) == [("r1", at(25))]
    assert "2 s too late" in admin_client.get(f"/admin/events/{Event.objects.get().pk}/replay/").text


def test_a_wait_that_is_still_running(past, monkeypatch):
    past.trigger(**WAIT)
    past.send(0, "/order", id="a")
    monkeypatch.setattr("time.time_ns", lambda: at(3))
    assert said(3)[0] == (
        "waiting",
        "The wait for `sent` = a began at 10:00:00, and had lasted 3 s of its 5 s by then.",
    )


def test_a_device_among_its_peers_of_which_one_has_long_been_quiet(past, short_replays):
    past.trigger("volts < fleet_mean(volts) - 3")
    past.send(0, device="quiet", volts=16)
    for when in range(10_000, 10_500, 5):
        past.send(when, device="r2", volts=10)
        past.send(when + 1, volts=10 if when < 10_400 else 7)
    assert "`fleet_mean(volts) - 3` was 9 and the devices' mean of `volts` was 12" in said(10_351)[0][1]
    assert firings(saved_test(10_401))[0] == ("r1", at(10_401))


def test_the_nearest_device_is_named(past, admin_client):
    past.trigger("nearest(x, y) < 2", variables={"x": "/m.x", "y": "/m.y"}, fire="once")
    for when, device, x in [(0, "far", 50), (1, "near", 8), (2, "r1", 5), (3, "r1", 0)]:
        past.send(when, device=device, x=x, y=0)
    first, closest = (text for _, text in said(3))
    assert first.endswith("as the distance to the nearest device was 8 (near).")
    assert closest.endswith("came down to 3 (near), at 10:00:02.")
    past.send(4, x=7, y=0)
    assert "was 1 (near)" in admin_client.get(f"/admin/events/{Event.objects.get().pk}/replay/").text


def test_groups_and_the_whole_fleet(past, admin_client):
    for name, site in {"a": "north", "b": "north", "c": "south"}.items():
        Device.objects.create(name=name, attributes={"site": site})
    past.trigger("fleet_count(volts < 11) >= 2", per="site", fire="once")
    past.trigger("fleet_count(volts < 11) >= 4", key="all")
    for when, device in enumerate("acb"):
        past.send(100 * when, device=device, volts=10)
    assert "the number of devices with `volts < 11` was 1." in said(200, "south")[0][1]
    assert said(200, "north")[0][0] == said(200, "a")[0][0] == "fired"
    assert firings(saved_test(200, "north")) == [("north", at(200))]
    assert said(0, "nort") == [
        ("unknown_device", 'No device has "nort" as its `site`. Did you mean "north"?')
    ]
    with pytest.raises(InputError, match="Say which site"):
        ask(0, "")
    assert "was 3." in said(200, "", "all")[0][1] and ask(200, "a", "all").device is None
    assert "was 2" in admin_client.get(f"/admin/events/{Event.objects.get().pk}/replay/").text


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("all(c > 3.2 for c in volts)", "as `volts[1]` was 3.1."),
        ("not any(c < 3.2 for c in volts if c != 3.1)", "as `volts[2]` was 3."),
        ("any(c > 4 for c in volts)", "as none of the 4 items of `volts` met it."),
        ("len(c for c in volts if c < 3.2) > 2", "as `len(c for c in volts if c < 3.2)` was 2."),
    ],
)
def test_a_list(past, condition, words):
    past.trigger(condition)
    past.send(0, volts=[3.7, 3.1, 3, 3.6])
    assert said(0)[0][1].endswith(words)


def test_a_computed_field(past):
    Topic.objects.create(name="/m", fields={"watts": "volts * amps"})
    past.trigger("watts > 100", variables={"watts": "/m.watts"})
    past.send(0, volts=12)
    computed = "`watts` is computed as `volts * amps`, which "
    assert said(0)[1:] == [("computed", f"{computed}had no result: amps was not in the message.")]
    past.send(10, volts=12, amps=8)
    past.send(20, volts=12, amps=2)
    assert [text for _, text in said(20)[1:]] == [
        "From 10:00:10 to 10:00:20, `watts` reached 96, at 10:00:10.",
        f"{computed}gave 24, with amps = 2, volts = 12.",
    ]


RULES = [
    {"condition": 'mean_over(volts, "2m") < 11.2', "clear": 'mean_over(volts, "2m") > 11.6'},
    {"condition": 'count_over(volts, "40s") < 3', "cooldown": "5m"},
    {"condition": 'time_true(volts < 11, "90s") > 60', "hold": "10s"},
    {"condition": "volts == 10", "expect": "volts == 13", "within": "25s"},
    {"condition": "volts < fleet_mean(volts) - 1", "fire": "once", "max_age": "30s"},
    {"condition": "fleet_count(volts > 12) < 1", "hold": "15s"},
]


@pytest.mark.parametrize("seed", range(len(RULES) * EFFORT))
def test_a_short_replay_agrees_with_what_was_recorded(past, monkeypatch, seed):
    monkeypatch.setattr(replaying, "MAX_OF_A_DEVICE", 1 if seed % len(RULES) < 4 else 30)
    chance = random.Random(seed)
    past.trigger(**RULES[seed % len(RULES)])
    for when in sorted(chance.sample(range(1500), 200)):
        past.send(
            when, device=chance.choice(["r1", "r1", "r2", "r3"]), volts=chance.choice([10, 10, 11.5, 13])
        )
    past.wait_until(3000)
    recorded = [from_datetime(event.fired_datetime) for event in Event.objects.filter(device__in=["r1", ""])]
    assert recorded
    for when in chance.sample(range(1000, 1500), 2):
        trace = ask(when).trace
        assert trace.began > at(0)
        start = max(trace.place.start, trace.began + 30 * SECOND)  # a hold may have begun before the replay
        replayed = {step.time // 1000 for step in trace.steps if step.fired and step.time >= start}
        assert replayed == {time // 1000 for time in recorded if start <= time <= trace.place.end}
