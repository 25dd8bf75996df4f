"""What a receiver tells the cacher beside the messages, in the options of its entries and in heartbeats."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

import orjson

from telemetry.bus.contract import Entry

RETAINED = "retained"
# " 0.17:9f3a" for each message of QoS 1: its connection and packet number, and a checksum of topic and payload.
RECEIPTS = "receipts"
STAMP = "stamp"  # the session's name, the attempt to connect, and the entry's serial number in that attempt
RESENT = "resent"  # the broker may have sent the entry's one message before
RETRIED = "retried"  # the bus may have the entry already
YES = "1"


@dataclass(frozen=True, slots=True)
class BrokerHeartbeat:
    """The broker has answered a ping."""

    session: str
    attempt: str
    topics: Sequence[str]  # that it feeds, for fnmatch
    settled: int  # it has had the acknowledgements for the entries up to this one, and will not resend them
    has_resent_all: bool  # of earlier attempts


class Stamper:
    """For one attempt to connect."""

    def __init__(self, session: str) -> None:
        self._session, self._attempt = session, secrets.token_hex(6)
        self.serial = 0

    def stamped(self, entry: Entry) -> Entry:
        self.serial += 1
        entry.options[STAMP] = f"{self._session} {self._attempt} {self.serial}"
        return entry

    def heartbeat(self, topics: Sequence[str], settled: int, has_resent_all: bool) -> Entry:
        heartbeat = BrokerHeartbeat(self._session, self._attempt, topics, settled, has_resent_all)
        return Entry("", orjson.dumps(heartbeat), "heartbeat")


def as_retry(entry: Entry) -> Entry:
    return replace(entry, options=entry.options | {RETRIED: YES})


def read_heartbeat(entry: Entry) -> BrokerHeartbeat:
    return BrokerHeartbeat(**orjson.loads(entry.body))


def outage_source(session: str) -> str:
    return f"mqtt {session}"
