"""The weekly look, mostly through its CSV."""

import csv
import html
import io
import random
import re
from statistics import median

import pytest

from data_collection.factories.factories import DeviceFactory, EventTypeFactory, TriggerFactory
from data_collection.models import Event, Trigger, TriggerVersion
from infrastructure.times import to_datetime, to_iso
from streams.factories import StreamFactory
from telemetry.messages import Batch
from telemetry.where import Where
from tests.support.effort import EFFORT
from tests.workbench.replay.past import at, past  # noqa: F401
from workbench.replay import budget
from workbench.weekly import figures, flapping

pytestmark = pytest.mark.django_db
SPAN = {"from": to_iso(at(0)), "to": to_iso(at(10_000))}


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


@pytest.fixture
def look(admin_client):
    def look(table, *columns, **query):
        rows = rows_of(admin_client.get("/admin/weekly/export.csv", SPAN | query).text)
        return [tuple(row[column] for column in columns) for row in rows if row["by"] == table]

    return look


def event(device, fired, end=None, acknowledged=None, **more):
    times = {"fired_datetime": fired, "end_datetime": end, "acknowledged_at": acknowledged}
    times["received_datetime"] = more.pop("received", fired)
    moments = {name: to_datetime(at(when)) for name, when in times.items() if when is not None}
    return Event(
        event_type=EventTypeFactory.ensure(name="t"), device=device, **{"trigger_key": "t"} | moments | more
    )


def store(*events):
    Event.objects.bulk_create(events)


def test_what_counts_in_a_period_and_where(look):
    for name, site in {"a": "North", "b": "north", "c": ["south", "north"], "=d": None}.items():
        DeviceFactory(name=name, attributes={"site": site, "kind": "pump"})
    rise = {"level": "error", "time": to_iso(at(150)), "values": {}, "acknowledged_at": to_iso(at(110))}
    store(
        event("a", -500, 100, acknowledged=50),  # only its time open
        event("a", 100, 200, acknowledged=900, rises=[rise]),
        event("b", 0, acknowledged=5030, received=5000, trigger_key="u"),
        event("c", 9000, is_open=True),
        event("=d", 9900, 20_000),
        *(event("a", -500, -1), event("a", 10_000), event("a", 5, 6, retracted=True)),
        event("a", 7, 9, simulated=True),
    )
    columns = "name", "events", "acknowledged", "median_seconds_to_acknowledge", "seconds_open"
    assert look("all", *columns) == [("", "4", "2", "20.0", "1300.0")]
    assert look("trigger", *columns) == [("t", "3", "1", "10.0", "1300.0"), ("u", "1", "1", "30.0", "0.0")]
    assert look("attribute site", "name", "events") == [("North", "3"), ("south", "1"), ("", "1")]
    assert look("device", "name") == [("c",), ("a",), ("'=d",), ("b",)]
    assert look("attribute kind", "name", "events", by="kind", where="site:south") == [("pump", "1")]
    assert look("all", "events", "note", simulated="true") == [("1", "simulated")]


@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_the_sums_agree_with_counting_second_by_second(seed):
    chance, drawn = random.Random(seed), []
    for key, length in {"s": 5, "r": 20}.items():
        TriggerFactory(key=key, silence=f"{length}s", condition="", variables={"v": "/m.v"})
    for name in "abc":
        DeviceFactory(name=name, expected_on=["/m"])
    TriggerVersion.objects.update(changed_at=to_datetime(at(-9000)))
    for _ in range(40):
        fired = chance.randrange(-200, 1100)
        end, wait = fired + chance.randrange(1, 150), chance.choice([None, chance.randrange(90)])
        drawn.append((chance.choice("abc"), chance.choice("srt"), fired, end, wait))
    store(*(event(d, f, e, None if w is None else f + w, trigger_key=key) for d, key, f, e, w in drawn))
    rows = figures.work_out(at(0), at(1000), Where()).devices
    assert len(rows) == 3
    for row in rows:
        own = [one for one in drawn if one[0] == row.name and one[2] < 1000]
        waits = [wait for _, _, fired, _, wait in own if wait is not None and fired >= 0]
        silent = {
            t
            for _, key, f, e, _ in own
            if key != "t"
            for t in range(f - {"s": 5, "r": 20}[key], e)
            if 0 <= t < 1000
        }
        assert row.events == sum(fired >= 0 for _, _, fired, _, _ in own)
        assert row.median_to_acknowledge == (median(waits) if waits else None)
        assert row.time_open == sum(0 <= t < 1000 for _, _, fired, end, _ in own for t in range(fired, end))
        assert row.availability == pytest.approx(1 - len(silent) / 1000)


def test_availability_is_known_only_where_and_since_silence_is_watched(past, look):  # noqa: F811
    DeviceFactory(name="never", expected_on=["/m"])
    past.trigger(key="other", variables={"volts": "/n.volts"})
    past.trigger("", when=5000, key="quiet", silence="200s")
    past.send(5000, "/n", "unwatched", volts=1)
    for when in range(5000, 10_001, 100):
        for device in ["steady", *["gappy"] * (not 6000 < when < 7000)]:
            past.send(when, device=device, volts=12)
    shares = {
        name: share and round(float(share), 2) for name, share in look("device", "name", "availability")
    }
    assert shares == {"steady": 1, "gappy": 0.8, "never": 0, "unwatched": ""}


def flap(past, devices=("r1",), **settings):  # noqa: F811
    """Low for 4 s in every 30, twelve times; and much later for 10 minutes."""
    past.trigger(**{"fire": "once"} | settings)
    lows = {*(t for t in range(100, 460, 2) if (t - 100) % 30 < 4), *range(6000, 6600, 2)}
    times = [*range(0, 500, 2), *range(5990, 6700, 2)]
    sent = [
        (t, {"device": d, "time": to_iso(at(t)), "volts": 10 if t in lows else 12})
        for t in times
        for d in devices
    ]
    past.feed(Batch("/m", [payload for _, payload in sent], [at(t) for t, _ in sent]))
    past.wait_until(10_000)


REMEDY = "events", "repeats", "backtest_events", "remedy", "events_with_remedy"


def test_a_flapping_trigger_gets_the_shortest_holds_that_quiet_it(past, look):  # noqa: F811
    flap(past, ["r1", "r2"])
    assert look("flapping", *REMEDY) == [
        ("26", "22", "26", "clear_hold: 30s", "4"),
        ("26", "22", "26", "hold: 5s", "2"),
    ]
    Trigger.objects.update(hold="5s")
    [(remedy, note)] = look("flapping", "remedy", "note")
    assert not remedy and note.startswith("As it is set now, it does not flap. Backtested on r1, r2")
    assert look("flapping", "name", to=to_iso(at(240))) == []


def test_of_too_many_messages_it_takes_the_worst_devices_worst_hour(past, look, monkeypatch):  # noqa: F811
    flap(past, ["r1", "r2"], fire="every")
    monkeypatch.setattr(flapping, "MAX_MESSAGES", 200)
    [(remedy, events, note)] = look("flapping", "remedy", "events_with_remedy", "note")
    assert (remedy, events) == ("fire: once", "1") and note.startswith("Backtested on r1, ")


def test_it_says_why_it_has_no_remedy(past, look, monkeypatch):  # noqa: F811
    past.trigger(key="old", fire="once")
    past.trigger("", key="quiet", silence="1m")
    store(
        *(event("a", t, t + 1, trigger_key=key) for key in ("gone", "old", "quiet") for t in range(0, 60, 10))
    )
    notes = [note for (note,) in look("flapping", "note")]
    assert "deleted" in notes[0] and "History no longer" in notes[1] and "longer silence" in notes[2]
    monkeypatch.setattr(budget, "MAX_SECONDS", 0)
    assert "stopped after" in look("flapping", "note")[1][0]


def test_an_empty_period_and_mistakes(admin_client, monkeypatch):
    assert "needs a trigger with a silence" in admin_client.get("/admin/weekly/").text
    store(event("a", 1), event("a", 2))
    monkeypatch.setattr(figures, "MAX_EVENTS", 1)
    for query, said in [
        ({"where": "north"}, "does not choose"),
        ({"to": "soon"}, "soon"),
        ({}, "shorter period"),
    ]:
        assert said in admin_client.get("/admin/weekly/", SPAN | query).text
        answer = admin_client.get("/admin/weekly/export.csv", SPAN | query)
        assert answer.status_code == 400 and said in answer.text


def test_a_viewer_sees_names_as_text(past, client, user_with):  # noqa: F811
    markup = '"><img src=x>'
    DeviceFactory(name=markup, attributes={markup: markup})
    flap(past, [markup])
    client.force_login(user_with("viewer"))
    for path in ("/admin/weekly/", "/admin/weekly/advice/"):
        text = client.get(path, SPAN | {"trigger": "low"}).text
        assert "&lt;img src=x&gt;" in text and "<img src=x>" not in text


def test_a_triggers_row_leads_to_its_events_in_that_period_and_place(admin_client):
    DeviceFactory(name="a", attributes={"site": "north"})
    store(event("a", 1), event("a", -1), event("b", 1), event("a", 1, trigger_key="u"))
    page = admin_client.get("/admin/weekly/", SPAN | {"where": "site:north"}).text
    listed = admin_client.get(html.unescape(re.search(r'href="([^"]*)">t</a>', page)[1]))
    assert list(listed.context["cl"].result_list) == [Event.objects.earliest("id")]
    assert "does not choose" in admin_client.get("/admin/data_collection/event/?where=north").text


def test_a_renamed_trigger_keeps_its_events_and_its_remedy(past, look):  # noqa: F811
    flap(past)
    Trigger.objects.update(key="renamed")
    assert look("flapping", "name", "remedy")[0] == ("renamed", "clear_hold: 30s")


def test_a_trigger_on_a_streams_rows_is_backtested_on_those(past, look):  # noqa: F811
    StreamFactory(name="s", source="/m", target="/mean", select="mean(volts)", group_by="time(2s), device")
    flap(past, variables={"volts": "/mean.mean_volts"})
    assert look("flapping", *REMEDY)[0] == ("13", "11", "13", "clear_hold: 30s", "2")
