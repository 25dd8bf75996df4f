"""One process at a time holds a broker's session. Should two meet all the same, the broker drops the first."""

import fcntl
import uuid
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db.models.functions import Now

from gateways.mqtt.health import NOT_RUNNING
from gateways.mqtt.models import Session

RESTARTED = "`tidegate mqtt` was away, and is connecting again."


class Holder:
    def __init__(self) -> None:
        self.name = uuid.uuid4().hex
        self._folder = settings.TIDEGATE_HOME / "mqtt"
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        # A successor that shares the folder sees this lock go, and need not let the broker's queue fill up.
        self._life = (self._folder / self.name).open("w")
        fcntl.flock(self._life, fcntl.LOCK_EX)

    def take(self, session: Any) -> bool:
        """`session` is one of `sessions()`."""
        if session.holder == self.name:
            return True
        if session.holder and not session.is_lapsed and not self._has_died(session.holder):
            return False
        was_away = session.holder or session.is_lapsed or session.problem
        unchanged = Session.objects.filter(pk=session.pk, holder=session.holder)
        problem = RESTARTED if was_away else ""
        if not unchanged.update(holder=self.name, beat=Now(), connected_since=None, problem=problem):
            return False
        if (
            session.holder
            and self._has_died(session.holder)
            and not Session.objects.filter(holder=session.holder)
        ):
            (self._folder / session.holder).unlink(missing_ok=True)
        return True

    def renew(self, session_id: int, **status: Any) -> bool:
        """Says whether this is still the holder."""
        return bool(Session.objects.filter(pk=session_id, holder=self.name).update(beat=Now(), **status))

    def release(self, session_id: int) -> None:
        self.renew(session_id, holder="", connected_since=None, problem=NOT_RUNNING)

    def close(self) -> None:
        (self._folder / self.name).unlink(missing_ok=True)
        self._life.close()

    def _has_died(self, holder: str) -> bool:
        with suppress(OSError), (self._folder / holder).open() as life:
            fcntl.flock(life, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return True
        return False
