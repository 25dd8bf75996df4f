"""Saving a form once, and without undoing what was saved since its page was opened.

A page carries a stamp: a digest of each setting as it was stored then. The settings that were left alone
take what is stored now, and one that was changed on both sides is a clash, which the user decides.
"""

import json
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from django.contrib import messages
from django.contrib.admin.models import LogEntry
from django.contrib.admin.options import get_content_type_for_model
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.db import models, transaction
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect
from django.utils.crypto import salted_hmac
from django.utils.text import Truncator

from infrastructure.models.counters import RULES_REVISION, Counter
from infrastructure.times import to_datetime

STAMP = "_opened"
UNTOUCHED = object()  # what was typed for a setting that the page does not show, such as a secret
MAX_QUOTED_LENGTH = 500
Settings = Mapping[str, Any]  # an empty setting, or a row that is not there, may be left out


@dataclass(slots=True)
class Merge:
    values: dict[str, Any] = field(default_factory=dict)
    taken: list[str] = field(default_factory=list)  # changed only by the other
    clashes: list[str] = field(default_factory=list)  # changed by both; `values` has what was typed


@dataclass(slots=True)
class Stamp:
    digests: dict[str, str] | None = None  # None on a page that adds
    salt: str = field(default_factory=secrets.token_hex)
    opened: int = field(default_factory=time.time_ns)

    @classmethod
    def of(cls, stored: Settings) -> "Stamp":
        stamp = cls()
        stamp.digests = {name: stamp._digest(value) for name, value in stored.items()}
        return stamp

    @classmethod
    def read(cls, text: str) -> "Stamp":
        try:
            return cls(**signing.loads(text, salt=STAMP))
        except signing.BadSignature:  # the secret key has changed, so all that differs is a clash
            return cls({})

    def __str__(self) -> str:
        return signing.dumps(asdict(self), salt=STAMP, compress=True)

    def merge(self, typed: Settings, stored: Settings) -> Merge:
        merge = Merge()
        for name in {**typed, **stored}:
            was = (self.digests or {}).get(name) or self._digest(None)
            mine = was if typed.get(name) is UNTOUCHED else self._digest(typed.get(name))
            merge.values[name] = typed.get(name)
            if self._digest(stored.get(name)) in (was, mine):
                continue
            if mine == was:
                merge.values[name] = stored.get(name)
            (merge.taken if mine == was else merge.clashes).append(name)
        return merge

    def _digest(self, value: Any) -> str:
        """Keyed, so that it gives no secret away."""
        text = json.dumps(_tidied(value) or None, sort_keys=True, default=str)
        return salted_hmac(self.salt, text, algorithm="sha256").hexdigest()[:16]


def _tidied(value: Any) -> Any:
    """Without what a browser changes or leaves out by itself."""
    if isinstance(value, dict):
        return {name: tidy for name, one in value.items() if (tidy := _tidied(one))}
    if isinstance(value, list):
        return [tidy for tidy in map(_tidied, value) if tidy != ""]
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else value


class Saving:
    """One post of a form. One that has no stamp, as from a script, is saved as it is."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request
        self.stamp = Stamp.read(request.POST[STAMP]) if STAMP in request.POST else None
        posted = [pair for pair in request.POST.lists() if pair[0] != "csrfmiddlewaretoken"]
        files = [(name, file.name, file.size) for name, file in request.FILES.items()]  # type: ignore[union-attr]
        self._key = salted_hmac(STAMP, json.dumps([posted, files]), algorithm="sha256").hexdigest()[:32]

    @property
    def adds(self) -> bool:
        return self.stamp is not None and self.stamp.digests is None

    @contextmanager
    def alone(self) -> Iterator[None]:
        """A transaction that other saves wait for. Its lock is the one that a change of rules takes first."""
        with transaction.atomic():
            Counter.lock(RULES_REVISION)
            yield

    def for_log(self, changes: list[Any]) -> list[Any]:
        """The admin's log commits with the save, so it tells whether this post was saved."""
        return [*changes, {"post": self._key}]

    def repeated(self) -> HttpResponse | None:
        """The answer to a post that was saved before, as after a double click or a reload."""
        mine = LogEntry.objects.filter(user=self._request.user.pk, change_message__contains=self._key)
        if not (self.stamp and (entry := mine.first())):
            return None
        messages.info(self._request, f'"{entry.object_repr}" was already saved, and was not saved twice.')
        return redirect(entry.get_admin_url() or "admin:index")

    def report(self, row: models.Model, merge: Merge, label: Callable[[str], str]) -> None:
        """Names what the other changed."""
        if not (self.stamp and (merge.taken or merge.clashes)):
            return
        since = LogEntry.objects.filter(
            content_type=get_content_type_for_model(row),
            object_id=str(row.pk),
            action_time__gt=to_datetime(self.stamp.opened),
        )
        who = _listed(since.values_list("user__username", flat=True))
        words = f"{who} saved this while you were editing." if who else "This changed while you were editing."
        if merge.taken:
            words += f" Their changes are kept beside yours: {_listed(map(label, merge.taken))}."
        if merge.clashes:
            words += f" You both changed: {_listed(map(label, merge.clashes))}."
        messages.warning(self._request, words)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def clash_text(label: str, theirs: str | None) -> str:
    """`theirs` is None for a secret."""
    quoted = f'set to "{Truncator(theirs or "").chars(MAX_QUOTED_LENGTH)}"'
    what = "changed" if theirs is None else quoted if theirs else "removed"
    return f"{label} was {what} meanwhile. Save again to replace that with yours."


def deleted_text(noun: object) -> str:
    return f"This {noun} was deleted while you were editing. Save again to add it anew from this form."


def answer_before_save(request: HttpRequest, may_save: bool) -> HttpResponse | None:
    """A page asks before it posts, and stays if the post would be turned away: see saving.js."""
    if "Tidegate-Saving" not in request.headers:
        return None
    if not may_save:
        raise PermissionDenied
    get_token(request)  # which sets its cookie
    return HttpResponse(status=204)
