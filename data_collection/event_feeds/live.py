"""Following events over server-sent events. A stream holds a web thread, so they are few and short-lived."""

import threading
import time
from collections.abc import Callable, Iterator

import orjson
from django.conf import settings
from django.db.models import Count
from django.http import HttpRequest, HttpResponseBase, JsonResponse, StreamingHttpResponse

from data_collection.event_feeds.records import PAGE, Record, as_json, newest_event_id, records_after
from data_collection.models import Event
from data_collection.models.events import EVENT_EDITS, EventQuerySet
from infrastructure.models.counters import Counter
from infrastructure.models.validated import read_id

# In seconds.
LIFETIME = 300.0
LOOK_EVERY = 0.5
SIGN_OF_LIFE_EVERY = 2.0  # only a write finds out that the client has left

# Called at each look, since a filter on time or level is turned into the ids that exist at that moment.
Selection = Callable[[], EventQuerySet]


def follow(
    request: HttpRequest, selection: Selection, after: int | None = None, notices_only: bool = False
) -> HttpResponseBase:
    """With `notices_only`, for a page that then loads its list again, it only says that there is news."""
    resumed = request.headers.get("Last-Event-ID")
    if resumed and (after := read_id(resumed)) is None:
        return JsonResponse({"detail": "Last-Event-ID must be the id of an event."}, status=400)
    follower = _Follower(selection, after)
    stream = _Stream(follower.messages(notices_only))
    if not stream.take_thread():
        detail = (
            f"This web server keeps at most {_Stream.most()} live streams open, a quarter of its --threads. "
            "Try again shortly, or poll /api/events/?ordering=id&after=<the last id seen>."
        )
        return JsonResponse({"detail": detail}, status=503, headers={"Retry-After": "10"})
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(stream, content_type="text/event-stream", headers=headers)


class _Stream:
    """No generator, whose `finally` would not run if the client left before the first byte."""

    _open: set["_Stream"] = set()
    _lock = threading.Lock()

    def __init__(self, messages: Iterator[bytes]) -> None:
        self._messages = messages

    @staticmethod
    def most() -> int:
        return settings.WEB_THREADS // 4

    def take_thread(self) -> bool:
        with self._lock:
            if len(self._open) < self.most():
                self._open.add(self)
            return self in self._open

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._messages
        finally:
            self.close()

    def close(self) -> None:
        with self._lock:
            self._open.discard(self)


class _Follower:
    """Ids are committed in order, so the last one seen is all the position that there is."""

    def __init__(self, selection: Selection, after: int | None) -> None:
        self._selection = selection
        newest = newest_event_id()
        self._last = newest if after is None else min(after, newest)
        self._open = set(selection().filter(is_open=True, id__lte=self._last).values_list("id", flat=True))
        self._is_behind = False
        self._edits: object = None

    def messages(self, notices_only: bool) -> Iterator[bytes]:
        spoke = began = time.monotonic()
        self._edits = notices_only and _edits()
        yield b"retry: 1000\n" + _message("ongoing", orjson.dumps(sorted(self._open)), self._last)
        while True:
            news = self._notice() if notices_only else self._ended() + self._fired()
            now = time.monotonic()
            if news or now - spoke >= SIGN_OF_LIFE_EVERY:
                yield news or b": still here\n\n"
                spoke = now
            if now - began >= LIFETIME:
                return
            if not self._is_behind:
                time.sleep(LOOK_EVERY)

    def _fired(self) -> bytes:
        newest = newest_event_id()
        if newest <= self._last:
            self._is_behind = False
            return b""
        records = records_after(self._selection().filter(id__lte=newest), self._last)
        self._is_behind = len(records) == PAGE
        self._last = records[-1]["id"] if self._is_behind else newest
        self._open.update(record["id"] for record in records if record["is_open"])
        return b"".join(_message("fired", as_json(record), record["id"]) for record in records)

    def _ended(self) -> bytes:
        ids = sorted(self._take_ended())
        records: list[Record] = []
        for start in range(0, len(ids), PAGE):
            records += records_after(Event.objects.filter(id__in=ids[start : start + PAGE]), -1)
        return b"".join(_message("ended", as_json(record)) for record in records)

    def _notice(self) -> bytes:
        is_news, newest = bool(self._take_ended()), newest_event_id()
        if (edits := _edits()) != self._edits:
            is_news, self._edits = True, edits
        if newest > self._last:
            new = self._selection().filter(id__gt=self._last, id__lte=newest)
            self._open.update(new.filter(is_open=True).values_list("id", flat=True))
            is_news, self._last = is_news or new.exists(), newest
        return _message("news", b"{}", self._last) if is_news else b""

    def _take_ended(self) -> set[int]:
        if not self._open:
            return set()
        ended = self._open.difference(Event.objects.filter(is_open=True).values_list("id", flat=True))
        self._open -= ended
        return ended


def _edits() -> object:
    """Changes with each acknowledgement, note and rise in level."""
    risen = Event.objects.filter(is_open=True, rises__isnull=False).order_by()
    return Counter.read(EVENT_EDITS), set(risen.values_list("min_level").annotate(Count("id")))


def _message(name: str, data: bytes, position: int | None = None) -> bytes:
    place = b"" if position is None else b"id: %d\n" % position
    return b"event: %b\n%bdata: %b\n\n" % (name.encode(), place, data)
