"""Who is told when. Each story runs on the database and in a replay, which must agree."""

from dataclasses import replace
from itertools import count

import pytest
from django.utils import timezone

from data_collection.effects import EventEnded, EventOpened, LevelRaised, TriggerEffects
from data_collection.factories import factories
from data_collection.models import Event, EventType
from data_collection.notifications import queueing, routing
from data_collection.notifications.deliveries import _split
from data_collection.notifications.history import who_was_told
from data_collection.notifications.models import EventProgress, Notification
from data_collection.notifications.pace import Pace
from data_collection.notifications.replay import Changes, replay
from data_collection.notifications.wording import headline, put_in_words
from data_collection.storing import record
from infrastructure.outbox.models import Delivery
from infrastructure.times import DAY, HOUR, MINUTE, SECOND, from_datetime, parse_time, to_datetime
from telemetry.models import Device

pytestmark = pytest.mark.django_db

MONDAY = parse_time("2030-01-07T00:00:00Z")
URL = "json://127.0.0.1:1"  # nothing is sent here: the outbox is only read


class Site:
    """A system on a clock of its own, whose worker is never late."""

    def __init__(self, monkeypatch, start=MONDAY):
        self.start = self.now = start
        self.ids, self.changes, self.sent, self.bodies = count(1), Changes(), [], []
        monkeypatch.setattr(timezone, "now", lambda: to_datetime(self.now))

    def notify(self, name, **settings):
        return factories.NotificationFactory(name=name, service_url=URL, **settings)

    def record(self, **effects):
        record(TriggerEffects(**effects))
        self.changes.add(TriggerEffects(**effects))
        self.work()

    def fire(self, *devices, trigger="silent", stays_open=True):
        times = [self.now] * 3
        events = [
            EventOpened(next(self.ids), trigger, 1, trigger, device, *times, stays_open, {}, {"t": 9}, None)
            for device in devices
        ]
        self.record(opened=events)
        return events

    def end(self, events):
        self.record(ended=[EventEnded(event.id, self.now, received=self.now) for event in events])

    def rise(self, events, level="critical"):
        self.record(
            raised=[LevelRaised(one.id, level, "info", self.now, self.now, {"t": 13}) for one in events]
        )

    def work(self):
        while queueing.release_held():
            pass
        due = Delivery.objects.filter(state="pending", due__lte=timezone.now())
        for lane in sorted(set(due.values_list("lane", "destination")), key=lambda one: one[1]):
            for rows in _split(list(due.filter(lane=lane[0]).order_by("id"))):
                words = put_in_words([row.payload for row in rows], str)
                self.sent.append((self.minute(self.now), lane[1].partition(" (")[0], words.title))
                self.bodies.append(words.body)
        due.update(state="delivered", finished=timezone.now())

    def minute(self, moment):
        return (moment - self.start) / MINUTE

    def routing(self):
        rules = queueing.load_routing(list(Notification.objects.filter(is_active=True)), self.start)
        rules.routes = [replace(route, pace=Pace(), groups={}) for route in rules.routes]
        return rules

    def go_to(self, minute):
        end, rules = self.start + round(minute * MINUTE), self.routing()
        while self.now < end:
            waiting = EventProgress.objects.filter(due__gt=self.now, held=None).values_list("due", flat=True)
            queued = map(
                from_datetime, Delivery.objects.filter(state="pending").values_list("due", flat=True)
            )
            self.now = min(end, rules.next_border(self.now), *waiting, *queued)
            self.work()

    def told(self):
        """What went out, once a replay has given the same."""
        levels = dict(EventType.objects.values_list("name", "level"))
        replayed = replay(self.routing(), self.changes.in_order(levels, {}), self.now)
        again = [(self.minute(one.due), one.route.name, headline(one.group, one.notices)) for one in replayed]
        assert sorted(again) == sorted(self.sent)
        return self.sent

    def page(self, event):
        told = who_was_told(Event.objects.get(pk=event.id))
        return {one.name: [line.words for line in one.lines] for one in told}


@pytest.fixture
def site(monkeypatch):
    for name, place in {"p1": "north", "p2": "North", "p3": "north", "gw": "north", "s1": "south"}.items():
        Device.objects.create(name=name, attributes={"site": place})
    factories.TriggerFactory(key="power_down", fire="once")
    return Site(monkeypatch)


UNLESS = {"trigger": "power_down", "same": "site"}


def test_where_chooses_devices(site):
    site.notify("North", where={"site": "north"})
    (south, *_) = site.fire("s1", "unlisted", None, "p2")
    assert site.told() == [(0, "North", "silent on p2: fired")]
    assert site.page(south) == {
        "North": ["Nothing sent; as it is set now, it is for devices with site:north"]
    }


def test_each_group_gets_one_message_after_group_for_and_one_for_its_ends(site):
    site.notify("All", group_by=["site"])
    events = site.fire("p1")
    site.go_to(0.5)
    events += site.fire("p2", "p3", "s1", "unlisted")
    site.go_to(5)
    for event in events[:3]:
        site.end([event])
    site.go_to(9)
    assert sorted(site.told()) == [
        (1, "All", "north: 3 devices silent"),
        (1.5, "All", "no site: silent on unlisted: fired"),
        (1.5, "All", "south: silent on s1: fired"),
        (6, "All", "north: 3 devices silent: ended"),
    ]


@pytest.mark.parametrize("change", ["moves", "leaves", "is muted"])
def test_what_befalls_a_groups_first_device_while_it_gathers_spares_the_rest(site, change):
    site.notify("All", group_by=["site"], where={"site": ["north", "south"]})
    site.fire("p1", "p2", "p3")
    if change == "is muted":
        factories.MuteFactory(device="p1", trigger=None, until=to_datetime(site.now + HOUR))
    else:
        Device.objects.filter(name="p1").update(attributes={"site": "south" if change == "moves" else "east"})
    site.go_to(2)
    moved = ["south: silent on p1: fired"] * (change == "moves")
    assert sorted(title.lower() for *_, title in site.sent) == ["north: 2 devices silent", *moved]


def test_an_event_that_is_over_before_its_groups_message_is_still_told(site):
    site.notify("All", group_by="site")
    site.end(site.fire("p1"))
    site.go_to(2)
    assert site.told() == [(1, "All", "north: 1 fired, 1 ended")]


def test_a_large_group_is_whole_and_names_its_devices(site, monkeypatch):
    monkeypatch.setattr(queueing, "ROWS_AT_ONCE", 40)
    Device.objects.bulk_create(Device(name=f"d{n}", attributes={"site": n % 3}) for n in range(90))
    site.notify("All", group_by="site")
    site.fire(*(f"d{n}" for n in range(90)))
    site.go_to(1)
    assert site.told() == [(1, "All", f"{n}: 30 devices silent") for n in range(3)]
    assert site.bodies[0].startswith("silent (info): 30 fired\n\nDevices: d0, d3, d6, ")
    assert Delivery.objects.count() == 6


def test_an_escalation_and_repeats_go_until_the_end(site):
    site.notify("Crew", repeat="10m")
    site.notify("Manager", after="15m")
    short, long = site.fire("p1"), site.fire("p2")
    site.go_to(5)
    site.end(short)
    site.go_to(25)
    site.end(long)
    site.go_to(60)
    assert [one for one in site.sent if one[0] > 0] == [
        (5, "Crew", "silent on p1: ended"),
        (10, "Crew", "silent on p2: still open"),
        (15, "Manager", "silent on p2: fired"),
        (20, "Crew", "silent on p2: still open"),
        (25, "Crew", "silent on p2: ended"),
        (25, "Manager", "silent on p2: ended"),
    ]
    assert site.page(short[0])["Manager"] == ["Not sent: it ended first"]


def test_an_acknowledgement_stops_both_until_the_level_rises(site):
    site.notify("Crew", repeat="10m")
    site.notify("Manager", after="15m")
    site.notify("Owner", level="critical", body="{values}")
    events = site.fire("p1")
    site.go_to(12)
    Event.objects.acknowledge("ann")
    assert site.page(events[0])["Manager"] == ["Will not be told: it is acknowledged"]
    site.go_to(60)
    site.rise(events)
    site.go_to(76)
    assert site.sent[2:] == [
        (60, "Crew", "silent on p1: raised to critical"),
        (60, "Owner", "silent on p1: fired"),
        (70, "Crew", "silent on p1: still open"),
        (75, "Manager", "silent on p1: fired"),
    ]
    assert site.bodies[3] == "t = 13"
    assert site.page(events[0])["Crew"] == [
        "Told that it fired",
        "Told that it is still open",
        "Not sent: it was acknowledged",
        "Told that it rose to critical",
        "Told that it is still open",
        "Will be told again, if it is still open and unacknowledged",
    ]


def test_a_group_has_one_repeat_however_its_events_came(site):
    site.notify("All", group_by="site", repeat="1h")
    for minute, device in ((0, "p1"), (20, "p2"), (40, "p3")):
        site.go_to(minute)
        site.fire(device)
    site.go_to(130)
    assert site.told()[3:] == [(minute, "All", "north: 3 devices silent: still open") for minute in (61, 121)]


@pytest.mark.parametrize("group_for", ["0s", "1m"])
def test_a_groups_name_does_not_depend_on_the_order_of_rows(site, monkeypatch, group_for):
    read, read_alarms = queueing._read, queueing.read_alarms
    monkeypatch.setattr(queueing, "_read", lambda rows: dict(sorted(read(rows).items(), reverse=True)))
    monkeypatch.setattr(queueing, "read_alarms", lambda rows: sorted(read_alarms(rows), reverse=True))
    site.notify("All", group_by="site", group_for=group_for, repeat="1h")
    events = site.fire("p1", "p2")
    site.go_to(70)
    site.end(events)
    site.go_to(72)
    assert [title for *_, title in site.told()] == [
        f"north: 2 devices silent{state}" for state in ("", ": still open", ": ended")
    ]


def test_an_event_with_no_end_is_repeated_for_a_day(site):
    site.notify("Crew", repeat="10h")
    site.fire("p1", stays_open=False)
    site.go_to(3 * DAY / MINUTE)
    assert [minute / 60 for minute, *_ in site.told()] == [0, 10, 20]


def test_a_power_cut_is_one_message_and_only_what_does_not_recover_follows(site):
    site.notify("All", group_by="site", unless_open=UNLESS)
    pumps = site.fire("p1", "p2", "s1")
    site.go_to(0.5)
    power = site.fire("gw", trigger="power_down")  # it may be noticed after its effects
    site.go_to(3)
    pumps += site.fire("p3")
    site.go_to(30)
    site.end(power)
    site.go_to(30.5)
    site.end(pumps[:2])
    site.go_to(40)
    assert site.told() == [
        (1, "All", "north: power_down on gw: fired"),
        (1, "All", "south: silent on s1: fired"),
        (31, "All", "north: 1 fired, 1 ended"),
    ]
    assert "silent on p3: fired" in site.bodies[-1]
    assert site.page(pumps[0])["All"] == [
        "Held back: power_down is open at site north",
        "Not sent: it ended first",
    ]


def test_devices_that_lack_the_attribute_share_no_site(site):
    site.notify("All", unless_open=UNLESS)
    site.fire("stray", trigger="power_down")
    site.go_to(1)
    site.fire("other")
    assert [title for *_, title in site.told()] == ["power_down on stray: fired", "silent on other: fired"]


def test_an_open_event_with_no_end_holds_back_until_it_is_acknowledged(site):
    factories.TriggerFactory(key="storm", fire="every")
    site.notify("All", unless_open={"trigger": "storm"})
    site.fire("gw", trigger="storm", stays_open=False)
    site.fire("s1")
    site.go_to(5)
    Event.objects.filter(trigger_key="storm").acknowledge("ann")
    site.work()
    site.go_to(9)
    assert site.sent[1:] == [(6, "All", "silent on s1: fired")]


@pytest.mark.parametrize(
    ("sunday", "opens"),
    [("2030-01-06", 7), ("2030-03-31", 6), ("2030-10-27", 7)],  # Oslo's clocks change on the last two
)
def test_outside_its_schedule_a_notification_waits(site, monkeypatch, sunday, opens):
    site = Site(monkeypatch, parse_time(f"{sunday}T00:00:00Z") - DAY)
    factories.ScheduleFactory(name="office", timezone="Europe/Oslo", times=["Mon-Fri 08:00-17:00"])
    site.notify("Office", schedule="office")
    over, _ = site.fire("p1", "p2")
    site.go_to(60)
    site.end([over])
    site.go_to(72 * 60)
    assert site.told() == [((48 + opens) * 60, "Office", "silent on p2: fired")]
    assert site.page(over)["Office"] == [
        'Held back: outside the schedule "office"',
        "Not sent: it ended first",
    ]


def test_a_weekly_mute_holds_its_site_and_its_repeats(site):
    factories.ScheduleFactory(name="service", timezone="UTC", times=["Mon 01:00-03:00"])
    factories.MuteFactory(where="site:north", schedule="service")
    site.notify("Crew", repeat="90m")
    site.fire("p1")
    site.go_to(70)
    site.fire("p2", "s1")
    site.go_to(200)
    assert site.told() == [
        (0, "Crew", "silent on p1: fired"),
        (70, "Crew", "silent on s1: fired"),
        (160, "Crew", "silent on s1: still open"),
        (180, "Crew", "Events: 1 fired, 1 still open"),
    ]


def test_mutes_that_are_planned_hold_only_from_their_start_and_do_not_replace_each_other(site):
    for hours in (1, 5):
        factories.MuteFactory(device="p1", start=to_datetime(MONDAY + hours * HOUR))
    site.notify("Crew", on_end=False)
    for minute in (30, 90, 330):
        site.go_to(minute)
        site.fire("p1")
    site.go_to(600)
    assert [minute for minute, *_ in site.told()] == [30, 120, 360]


def test_a_device_that_leaves_a_muted_site_is_told(site):
    factories.MuteFactory(where="site:north")
    site.notify("Crew")
    site.fire("p1")
    Device.objects.filter(name="p1").update(attributes={"site": "south"})
    site.go_to(10)
    assert site.sent == [(10, "Crew", "silent on p1: fired")]


def test_waits_end_with_their_notification_or_event(site):
    manager = site.notify("Manager", after="5m")
    kept, deleted = site.fire("p1", "p2")
    Event.objects.filter(pk=deleted.id).delete()
    queueing.forget_deleted_events()
    manager.delete()
    site.go_to(10)
    assert (site.sent, EventProgress.objects.get().due) == ([], None)
    assert site.page(kept) == {"A deleted notification": ["Not sent: it was switched off"]}


def test_a_history_is_bounded_and_keeps_its_ends(site, monkeypatch):
    monkeypatch.setattr(routing, "MAX_HISTORY", 4)
    site.notify("Crew", repeat="1s", group_for="0s")
    (event,) = site.fire("p1")
    site.go_to(6 * SECOND / MINUTE)
    lines = who_was_told(Event.objects.get())[0].lines
    assert (len(lines), lines[0].at, lines[-2].at) == (5, to_datetime(event.fired), to_datetime(site.now))
