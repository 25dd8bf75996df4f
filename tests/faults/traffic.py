"""Seeded messages whose events depend only on the messages, and a publisher that keeps trying."""

import random
import threading
import time
from collections import Counter
from contextlib import suppress

import httpx
import orjson

from infrastructure.times import parse_time
from tests.support.services import wait_until

START = 1_700_000_000
DEVICES = 200
STEP = 600  # seconds between a device's messages, so that no delay in a test comes near a hold


def triggers_on(topic, receiver=None):
    name, variables = topic.rpartition("/")[2], {"temp": f"{topic}.temp"}
    spike = {"key": f"{name}_spike", "variables": variables, "condition": "temp > 99.5"}
    if receiver:
        spike["requested_data"] = [{"destination_url": receiver.url, "payload": {"n": f"{topic}.n"}}]
    return [
        spike,
        {"key": f"{name}_jump", "variables": variables, "condition": "temp - prev(temp) > 90"},
        {"key": f"{name}_hot", "variables": variables, "condition": "temp > 98", "clear": "temp < 30"},
        {"key": f"{name}_warm", "variables": variables, "condition": "temp > 70", "hold": "25m"},
    ]


def messages(count, seed):
    chance = random.Random(seed)
    return [
        {
            "device": f"r{n % DEVICES}",
            "ts": START + n // DEVICES * STEP,
            "temp": chance.uniform(0, 100),
            "n": n,
        }
        for n in range(count)
    ]


def wait_for_spikes(receiver, sent):
    """Each is delivered, and one that comes twice has the same key."""
    spikes = {message["n"] for message in sent if message["temp"] > 99.5}
    wait_until(lambda: {post.json["n"] for post in receiver.posts} == spikes, "every delivery", timeout=180)
    assert len({post.headers["Idempotency-Key"] for post in receiver.posts}) == len(spikes) > 100


def apply(system, rules):
    path = system.folder / "rules.yaml"
    path.write_bytes(orjson.dumps(rules))
    system.run("apply", path)


def undisturbed_events(system, topic, sent, triggers=None):
    """What a backtest makes of the messages, with no bus, database or fault."""
    rules, path = system.folder / "undisturbed.yaml", system.folder / "messages.jsonl"
    rules.write_bytes(orjson.dumps({"triggers": triggers or triggers_on(topic)}))
    path.write_bytes(b"\n".join(map(orjson.dumps, sent)))
    lines = system.run("backtest", rules, path, "--topic", topic, "--format", "jsonl").stdout.splitlines()
    return Counter(
        _compared(one["trigger"], one["device"], one["start"], one["fired"], one["end"])
        for one in map(orjson.loads, lines)
    )


def events_of(system, **filters):
    page = system.http.get("/api/events/", params={"page_size": 1000, **filters}).raise_for_status().json()
    events = page["results"]
    while page["next"]:
        page = system.http.get(page["next"]).raise_for_status().json()
        events += page["results"]
    return events


def recorded_events(system):
    columns = ("trigger_key", "device", "start_datetime", "fired_datetime", "end_datetime")
    return Counter(_compared(*(event[column] for column in columns)) for event in events_of(system))


def _compared(trigger, device, *times):
    return trigger, device, *(moment and parse_time(moment) for moment in times)


def messages_counted(system, topic):
    """0 while the system cannot say."""
    with suppress(httpx.HTTPError):
        found = system.http.get("/api/topics/", params={"name": topic}).raise_for_status().json()["results"]
        return sum(one["messages"] for one in found)
    return 0


def wait_for_count(system, topic, count):
    wait_until(lambda: messages_counted(system, topic) >= count, f"{count} messages on {topic}", timeout=180)


def publish_until_accepted(system, topic, batch, key):
    """As a careful client does: the same key each time, whatever became of the last try."""

    def accepted():
        try:
            answer = system.http.post(f"/api/publish{topic}", json=batch, headers={"Idempotency-Key": key})
        except httpx.TransportError:
            return False
        assert answer.status_code in (202, 503), answer.text
        return answer.status_code == 202

    wait_until(accepted, f"batch {key} to be accepted", timeout=180)


def publish_through(faults, sent, send, chance, batch_size=250):
    """Sends an equal share of the messages during each fault, which strikes at a random moment of it.

    After each share it yields how many messages are sent so far.
    """
    starts = range(0, len(sent), batch_size)
    for number, fault in enumerate(faults):
        share = starts[number * len(starts) // len(faults) : (number + 1) * len(starts) // len(faults)]
        strike_at, delay = chance.choice(share[: len(share) * 2 // 3]), chance.uniform(0, 0.03)
        striking = _Strike(fault, delay)
        try:
            for start in share:
                if start == strike_at:
                    striking.start()
                send(sent[start : start + batch_size], str(start))
                time.sleep(0.01)
        finally:
            striking.finish()
        yield share[-1] + batch_size


class _Strike(threading.Thread):
    def __init__(self, fault, delay):
        super().__init__()
        self.fault, self.delay, self.failure = fault, delay, None

    def run(self):
        time.sleep(self.delay)
        try:
            self.fault()
        except Exception as failure:
            self.failure = failure

    def finish(self):
        if self.ident:
            self.join()
        if self.failure:
            raise self.failure
