"""`verify --save`: the logs become trials of a campaign, in this data folder or on a server."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any, Protocol

from django.conf import settings
from django.core.exceptions import ValidationError

from infrastructure.checkpoints import checkpoint
from infrastructure.errors import InputError
from telemetry.files.logs.formats import zipped
from workbench.progress import Progress
from workbench.publishing.remote import RemoteReceiver
from workbench.publishing.sending import FIRST_WAIT, MAX_WAIT, TryAgainError
from workbench.trials.rules_text import kept_text

PATIENCE = 60.0  # seconds, for each request


class Store(Protocol):
    def set_campaign(self, name: str, rules: str) -> bool:
        """Creates it if need be, for the logs that follow. Returns whether it keeps the rules as its own."""

    def add(self, name: str, size: int, content: IO[bytes], options: dict[str, str]) -> tuple[str, bool]:
        """Returns the trial's page, and whether it is new."""

    def close(self) -> None: ...


class Saving:
    """Made before the logs are checked, so that a mistake shows at once."""

    def __init__(self, sets: Sequence[tuple[str, list[str]]], campaign: str, url: str) -> None:
        self._sets = {campaign or Path(rules).stem: (_text_of(rules), logs) for rules, logs in sets}
        if len(self._sets) < len(sets):
            raise InputError(
                "A campaign has one rules file, and is named after it unless --campaign is given."
            )
        self._server = _Server(url, os.getenv("TIDEGATE_TOKEN", "")) if url else None
        self.has_failed = False

    def save(self, options: dict[str, str]) -> Iterator[str]:
        """Yields what it has done."""
        store: Store = self._server or _Database()
        with closing(store):
            for campaign, (rules, logs) in self._sets.items():
                whose = "its own copy of these" if store.set_campaign(campaign, rules) else "the stored"
                yield f'The campaign "{campaign}" is judged by {whose} rules.'
                for log in dict.fromkeys(logs):
                    try:
                        page, is_new = _add(store, Path(os.path.abspath(log)), options)
                        yield f"{log}: {'saved as' if is_new else 'was saved before, as'} {page}"
                    except (InputError, OSError) as failure:
                        self.has_failed = True
                        yield f"{log}: not saved. {failure}"


def _text_of(rules: str) -> str:
    return kept_text(Path(rules).read_text(encoding="utf-8-sig", errors="replace"), rules)


def _add(store: Store, log: Path, options: dict[str, str]) -> tuple[str, bool]:
    if not (log.is_dir() or log.is_file()):
        raise InputError("A pipe cannot be read a second time.")
    with zipped(log) if log.is_dir() else log.open("rb") as content:
        return store.add(
            log.name + ".zip" * log.is_dir(), os.fstat(content.fileno()).st_size, content, options
        )


def _parts(content: IO[bytes], size: int, part_size: int) -> Iterator[tuple[int, bytes]]:
    with Progress() as progress:
        for number, start in enumerate(range(0, size, part_size)):
            progress.show_share("Saving", start / size)
            yield number, content.read(min(part_size, size - start))


class _Database:
    """`verify` runs without Django's apps, so they are loaded only here."""

    def __init__(self) -> None:
        import django

        django.setup()
        from infrastructure.database import prepare_database

        prepare_database()

    def set_campaign(self, name: str, rules: str) -> bool:
        from data_collection.models import Campaign
        from workbench.trials.rules import set_rules

        try:
            self._campaign = Campaign.objects.get_or_create(name=name)[0]
        except ValidationError as refusal:
            raise InputError(f"The campaign's name: {' '.join(refusal.messages)}") from None
        return set_rules(self._campaign, rules)

    def add(self, name: str, size: int, content: IO[bytes], options: dict[str, str]) -> tuple[str, bool]:
        from workbench.trials import uploads

        upload = uploads.begin(name, size, options, campaign=self._campaign)
        try:
            for number, part in _parts(content, size, uploads.PART_SIZE):
                uploads.add_part(upload, number, part)
        except BaseException:
            uploads.cancel(upload)
            raise
        trial, is_new = uploads.finish(upload)
        return settings.TIDEGATE_URL + trial.get_absolute_url(), is_new

    def close(self) -> None:
        checkpoint()


class _Server(RemoteReceiver):
    def set_campaign(self, name: str, rules: str) -> bool:
        found = self._call("GET", "/api/campaigns/", params={"name": name})["results"]
        method, path = (
            ("PATCH", f"/api/campaigns/{found[0]['id']:d}/") if found else ("POST", "/api/campaigns/")
        )
        self._campaign = self._call(method, path, json={"name": name, "rules": rules})
        return bool(self._campaign["rules"])

    def add(self, name: str, size: int, content: IO[bytes], options: dict[str, str]) -> tuple[str, bool]:
        given = {"name": name, "size": size, "options": options, "campaign": self._campaign["url"]}
        upload = self._call("POST", "/api/uploads/", json=given)
        path = f"/api/uploads/{upload['id']:d}/"
        try:
            for number, part in _parts(content, size, upload["part_size"]):
                self._call("PUT", f"{path}parts/{number}/", content=part)
        except InputError:
            with suppress(InputError, TryAgainError):  # the server gives it up by itself, later
                self._request("DELETE", path)
            raise
        finished = self._call("POST", f"{path}finish/")
        return finished["page"], finished["is_new"]

    def _call(self, method: str, path: str, **options: Any) -> Any:
        deadline, wait = time.monotonic() + PATIENCE, FIRST_WAIT
        while True:
            try:
                answer = self._request(method, path, **options)
                return None if answer.status_code == 204 else answer.json()
            except PermissionError:
                raise InputError("This token may not save trials. That needs the scope admin.") from None
            except ValueError:
                raise InputError(f"{self._url} does not answer as Tidegate does. Check --url.") from None
            except TryAgainError as failure:
                if time.monotonic() > deadline:
                    raise InputError(str(failure)) from None
                time.sleep(wait := min(2 * wait, MAX_WAIT))
