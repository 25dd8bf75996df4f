"""The bridge's side of /api/bridge/: it empties the spool, and asks what the rules read."""

import sqlite3
import threading
import time
from contextlib import suppress
from typing import Any

import httpx

from infrastructure.errors import InputError
from workbench.backtest.text_table import counted
from workbench.bridge.notices import Notices
from workbench.bridge.protocol import PATH, UNREADABLE, Plan
from workbench.bridge.selection import Selection
from workbench.bridge.spool import Request, Spool
from workbench.publishing.remote import RemoteReceiver
from workbench.publishing.sending import FIRST_WAIT, MAX_WAIT, TryAgainError

ASK_EVERY = 5.0  # seconds
ASK_TIMEOUT = 5.0
_HEADERS = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}


class NeverAcceptedError(InputError):
    """The same request would be refused again, whatever is mended."""


class Server(RemoteReceiver):
    def __init__(self, url: str, token: str, device: str) -> None:
        super().__init__(url, token)
        self.device = device
        self._client.event_hooks["response"].append(self._check)

    def plan(self, known: Plan | None) -> Plan:
        query = {"device": self.device, "version": known.version if known else ""}
        answer = self._request("GET", PATH, params=query, timeout=ASK_TIMEOUT)
        with suppress(ValueError):
            return known if known and answer.status_code == 204 else Plan.from_json(answer.content)
        raise self._stranger()

    def post(self, request: Request) -> list[tuple[str, str, int]]:
        """What it refused: topics, each with the reason and the number of messages."""
        answer = self._request(
            "POST", PATH, params={"device": self.device}, content=request.body, headers=_HEADERS
        )
        with suppress(ValueError, KeyError, TypeError):  # a network's login page answers 200 to anything
            return [(one["topic"], one["reason"], int(one["count"])) for one in answer.json()["refused"]]
        raise self._stranger()

    def _stranger(self) -> InputError:
        return InputError(f"{self._url} does not answer as Tidegate does. Check --url.")

    def _check(self, answer: httpx.Response) -> None:
        if answer.status_code in (403, 413, UNREADABLE):
            answer.read()
            detail: Any = f"{answer.reason_phrase}."
            with suppress(ValueError, KeyError, TypeError):
                detail = answer.json()["detail"]
            kind = InputError if answer.status_code == 403 else NeverAcceptedError
            raise kind(f"{self._url} answered {answer.status_code}: {detail!s:.500}")


class Uplink:
    def __init__(self, server: Server, spool: Spool, selection: Selection, notices: Notices) -> None:
        self._server, self._spool, self._selection, self._notices = server, spool, selection, notices
        self.has_work = threading.Event()
        self.is_failing = False
        self._ask_at = 0.0

    def start_up(self) -> None:
        """A server that has never answered and now refuses is a mistake in the command. Later it may be mended."""
        self._use(self._spool.plan())
        if not self._selection.plan:
            with suppress(TryAgainError):
                self._ask()
        if self._selection.is_guessing:
            self._notices.say("Until Tidegate has said which topics its rules read, all are kept.")

    def run(self, ended: threading.Event) -> None:
        wait = FIRST_WAIT
        while not ended.is_set():
            self.has_work.clear()
            try:
                if time.monotonic() >= self._ask_at:
                    self._ask()
                if request := self._spool.oldest():
                    self._send(request)
            except (TryAgainError, InputError) as failure:
                self.is_failing = True
                self._notices.state("uplink", f"{failure} Messages are kept in {self._spool.path}.")
                ended.wait(min(max(wait, getattr(failure, "wait", 0)), MAX_WAIT))
                wait = min(2 * wait, MAX_WAIT)
                continue
            if self.is_failing:
                left = counted(self._spool.count, "message")
                self._notices.state("uplink", f"Tidegate answers again, with {left} left to send.")
            self.is_failing, wait = False, FIRST_WAIT
            if not request:
                self.has_work.wait(ASK_EVERY)

    def _send(self, request: Request) -> None:
        try:
            for topic, reason, count in self._server.post(request):
                self._notices.dropped(count, f"on {topic} that Tidegate refused. {reason}")
        except NeverAcceptedError as failure:
            self._notices.dropped(request.messages, f"that would hold up all others. {failure}")
        with suppress(sqlite3.OperationalError):  # on a full disk, the next write deletes them
            self._spool.remove(request)

    def _ask(self) -> None:
        plan = self._server.plan(self._selection.plan)
        self._ask_at = time.monotonic() + ASK_EVERY
        if plan != self._selection.plan:
            with suppress(sqlite3.OperationalError):
                self._spool.remember(plan)
            self._use(plan)

    def _use(self, plan: Plan | None) -> None:
        self._selection.plan = plan
        if plan and not self._selection.named:
            hint = "" if plan.topics else " Nothing is sent until one does, or --topic names some."
            self._notices.say(f"Rules read {counted(len(plan.topics), 'topic')}.{hint}")
