"""A week of a fleet's alarms, on a running system whose clock is set forward between its starts."""

# ruff: noqa: F811
import re
import sys
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.data_collection.test_sending_actions import subscribe  # noqa: F401
from tests.gateways.mqtt.conftest import mosquitto  # noqa: F401
from tests.support.services import wait_until
from tests.support.system import ROOT

# Tidegate, so many seconds from now. Under faketime, Python's own waits fail or hang.
LATER = """
import datetime, sys, time
from django.utils import timezone
real = time.time_ns
time.time_ns = lambda: real() + {0} * 10**9
time.time = lambda: time.time_ns() / 10**9
timezone.now = lambda: datetime.datetime.fromtimestamp(time.time(), datetime.UTC)
sys.path.insert(0, {1!r})
from tidegate.cli import main
main()
"""
RULES = """
devices: {gw: {site: north}, p1: {site: north}, p2: {site: north}, p3: {site: south}}
mqtt: [{name: Plant, address: "BROKER"}]
schedules:
  service: {timezone: Europe/Oslo, times: ["Sun 22:00-02:00"]}
triggers:
  - {key: power_down, variables: {v: /plant/mains.v}, condition: v < 100, fire: once}
  - key: no_flow
    variables: {flow: /plant/pump.flow}
    condition: flow < 1
    fire: once
    requested_data:
      - {destination_url: "mqtt://Plant/cmd/{device}", payload: {do: "$TEXT$ stop {device}"}}
notifications:
  - {name: Crew, service_url: "PHONES/crew", group_by: site, group_for: 1s, on_end: false,
     unless_open: &power {trigger: power_down, same: site}}
  - {name: Manager, service_url: "PHONES/manager", after: 10m, on_end: false, unless_open: *power}
mutes:
  - {schedule: service}
"""


@pytest.mark.long
def test_a_week_from_a_power_cut_to_the_page_that_says_what_happened(
    system, receiver, mosquitto, subscribe, page
):
    today = datetime.now(ZoneInfo("Europe/Oslo"))
    monday = today.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(7 - today.weekday())
    rules = RULES.replace("BROKER", mosquitto.address).replace("PHONES", f"json://127.0.0.1:{receiver.port}")
    (system.folder / "rules.yaml").write_text(rules)
    system.run("apply", "rules.yaml")
    system.environment["TIDEGATE_ADMIN_PASSWORD"] = "right horse"
    commands, tokens = subscribe(mosquitto, "cmd/+"), {}

    def kill_and_start_at(**since_monday):
        system.kill_all()
        moment = (monday + timedelta(**since_monday)).timestamp()
        system.program = [sys.executable, "-c", LATER.format(round(moment - time.time()), str(ROOT))]
        system.up()
        return moment

    def send(device, topic, *messages, token_of=None):
        if (owner := token_of or device) not in tokens:
            bound = {"name": owner, "device": owner, "topic": "/plant/"}
            tokens[owner] = system.http.post("/api/tokens/", json=bound).json()["token"]
        body, headers = (
            [{"device": device} | one for one in messages],
            {"Authorization": f"Token {tokens[owner]}"},
        )
        return system.http.post(f"/api/publish/plant/{topic}", json=body, headers=headers).status_code

    def listed(query):
        return system.http.get(f"/api/{query}").json()["results"]

    def told():
        return [(post.path, post.json["title"]) for post in receiver.posts]

    # Friday. North's power fails: one message names it, and each pump is stopped, but wakes nobody.
    kill_and_start_at(days=4, hours=10)
    assert [send("gw", "mains", {"v": 0}), *(send(pump, "pump", {"flow": 0}) for pump in ("p1", "p2"))] == [
        202
    ] * 3
    assert send("p3", "pump", {"flow": 0}, token_of="p1") == 403
    assert sorted(commands(2)) == [("cmd/p1", 1, {"do": "stop p1"}), ("cmd/p2", 1, {"do": "stop p2"})]
    wait_until(lambda: len(listed("deliveries/?state=delivered")) == 3, "the crew's message")
    friday = [("/crew", "north: power_down on gw: fired")]
    assert told() == friday

    # Nobody answers, and Tidegate is killed. The manager is told all the same.
    kill_and_start_at(days=4, hours=10, minutes=20)
    wait_until(lambda: len(listed("deliveries/?state=delivered")) == 4, "the escalation")
    friday.append(("/manager", "power_down on gw: fired"))
    [cut] = listed("events/?trigger=power_down")
    assert system.http.post(f"/api/events/{cut['id']}/acknowledge/").is_success
    assert [*(send(pump, "pump", {"flow": 5}) for pump in ("p1", "p2")), send("gw", "mains", {"v": 230})] == [
        202
    ] * 3
    wait_until(lambda: not listed("events/?open=true"), "the power to be back")

    # Sunday night, in the weekly service. A pump stutters and stops, and nobody is woken.
    now = kill_and_start_at(days=6, hours=23)
    flows = [0, 5, 5, 5] * 7 + [0] * 20
    assert (
        send("p3", "pump", *({"flow": flow, "time": now - 96 + 2 * at} for at, flow in enumerate(flows)))
        == 202
    )
    [stopped] = wait_until(lambda: listed("events/?open=true"), "the pump's event")
    page.goto(f"{system.url}/admin/events/{stopped['id']}/")
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", "right horse")
    page.keyboard.press("Enter")
    expect(page.locator("#who-was-told")).to_contain_text("Held back")
    page.goto("about:blank")
    wait_until(lambda: len(listed("deliveries/?state=delivered")) >= 12, "its stop commands")
    assert told() == friday

    # Monday. What is still wrong is told, and the page says what happened.
    kill_and_start_at(days=7, hours=8)
    wait_until(lambda: len(receiver.posts) == 4, "what was held back")
    assert sorted(told()[2:]) == [
        ("/crew", "south: no_flow on p3: fired"),
        ("/manager", "no_flow on p3: fired"),
    ]
    page.goto(f"{system.url}/admin/")
    page.get_by_role("link", name="Weekly look").click()
    page.get_by_role("link", name="Last week").click()
    expect(page.locator("#flapping")).to_contain_text("clear_hold: 10s gives 1 event in place of 8")
    expect(page.locator("#flapping")).to_contain_text("hold: 3s gives 1 event in place of 8")
    sites = [row.split()[:3] for row in page.locator("#by-attribute tbody tr").all_inner_texts()]
    assert sites == [["south", "8", "0"], ["north", "3", "1"]]
    expect(page.locator("#totals")).to_contain_text(re.compile(r"Time to acknowledge\s*(19|20|21) min"))
    page.get_by_role("link", name="north").click()
    expect(page.locator("#by-device tbody a")).to_have_count(3)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert "trigger,power_down," in (text := download.value.path().read_text()) and "p3" not in text
