"""Another Tidegate, over HTTP."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx

from data_collection.trigger_rule import parse_variable
from infrastructure.errors import InputError
from telemetry.fields import FieldRef
from telemetry.files.options import Target
from telemetry.topic_names import is_pulsar_spelling, pulsar_name, topic_name
from telemetry.topics import TopicSettings
from workbench.backtest.text_table import printable
from workbench.publishing.parts import Part
from workbench.publishing.sending import TryAgainError

TIMEOUT_SECONDS = 60
_READING = ("device_field", "time_field", "time_unit", "timezone", "each")
_WORTH_REPEATING = (408, 429, 500, 502, 503, 504)


class RemoteReceiver:
    parts_at_once = 1

    def __init__(self, url: str, token: str) -> None:
        if not token or not (token.isascii() and token.isprintable()):
            raise InputError(
                "--url needs a token in TIDEGATE_TOKEN or --token. `tidegate token` there makes one."
            )
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo:
            raise InputError("--url is the server's address, such as https://tidegate.example.com.")
        self._url = url
        self._notes: list[str] = []
        headers = {"Authorization": f"Token {token}"}
        self._client = httpx.Client(base_url=url, headers=headers, timeout=TIMEOUT_SECONDS)

    @cached_property
    def _stored(self) -> tuple[list[dict[str, Any]], list[FieldRef]] | None:
        """The topics, and what the triggers read. None if the token may not read them."""
        try:
            topics, variables = list(self._list("/api/topics/")), self._list("/api/condition_variables/")
            return topics, [parse_variable(row["variable"])[1] for row in variables]
        except PermissionError:
            self._notes.append(
                "This token may not read the topic's settings or triggers, so columns kept their spelling."
            )
            return None

    def targets(self) -> dict[str, Target] | None:
        if not self._stored:
            return None
        topics, sources = self._stored
        names = [*(row["name"] for row in topics), *(one.topic for one in sources if not one.is_attribute)]
        return {name: self.target(name) for name in set(names)}

    def target(self, topic: str) -> Target:
        topics, sources = self._stored or ([], [])
        settings = TopicSettings(name := topic_name(topic))
        for row in topics:
            if row["name"] == name or (is_pulsar_spelling(topic) and row["pulsar_name"] == pulsar_name(name)):
                settings = TopicSettings(row["name"], **{key: row[key] for key in _READING if key in row})
        fields = frozenset(one.field for one in sources if one.topic_key == pulsar_name(name))
        # What the triggers do with the fields is not known here, so any of them may need the devices.
        return Target(settings, fields, needs_devices=bool(fields), compared=fields)

    def change_topic(self, name: str, settings: dict[str, str]) -> bool:
        if not self._stored:
            return False
        number = next((row["id"] for row in self._stored[0] if row["name"] == name), None)
        try:
            if number is None:
                self._request("POST", "/api/topics/", json={"name": name, **settings})
            else:
                self._request("PATCH", f"/api/topics/{number:d}/", json=settings)
        except PermissionError:
            return False
        except TryAgainError as failure:
            raise InputError(str(failure)) from None
        return True

    def _list(self, path: str) -> Iterator[dict[str, Any]]:
        query = httpx.QueryParams(page_size=1000)
        while True:
            try:
                answer = self._request("GET", path, params=query)
                page = answer.json()
                yield from page["results"]
            except TryAgainError as failure:
                raise InputError(str(failure)) from None
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{self._url} does not answer as Tidegate does. Check --url.") from None
            if not page.get("next"):
                return
            query = httpx.URL(page["next"]).params  # only the cursor: the token goes to no other address

    def send(self, parts: dict[str, Part]) -> None:
        [(key, part)] = parts.items()
        topic, is_points, origin = part.address
        if origin and origin.simulated:
            raise InputError(
                "These messages are simulated, and would pass for real over HTTP. Leave out --url."
            )
        headers = {"Idempotency-Key": key, "Content-Type": "text/plain" if is_points else "application/json"}
        path, query = ("/write", {"db": topic[1:]}) if is_points else (f"/api/publish{quote(topic)}", None)
        try:
            answer = self._request("POST", path, params=query, content=part.body, headers=headers)
        except PermissionError as refusal:
            advice = " Make one with `tidegate token --scope publish`." * ("the scope" in str(refusal))
            raise InputError(f"This token may not publish that. {refusal}{advice}") from None
        if answer.status_code != (204 if is_points else 202):
            raise InputError(f"{self._url} does not answer as Tidegate does. Check --url.")
        if b'"rejected"' in answer.content:
            note = f"Rows of new devices on {topic} were rejected. {_detail(answer)}"
            if note not in self._notes:
                self._notes.append(note)

    def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            answer = self._client.request(method, path, **options)
        except httpx.RequestError as failure:
            raise TryAgainError(
                f"Cannot reach {self._url} ({str(failure) or type(failure).__name__})."
            ) from None
        if answer.is_success:
            return answer
        if answer.status_code == 403:
            raise PermissionError(_detail(answer))
        reason = f"{self._url} answered {answer.status_code}: {_detail(answer)}"
        if answer.status_code in _WORTH_REPEATING:
            wait = answer.headers.get("Retry-After", "")
            raise TryAgainError(reason, int(wait) if wait.isdecimal() else 0)
        raise InputError(reason)

    def notes(self) -> list[str]:
        return self._notes

    def close(self) -> None:
        self._client.close()


def _detail(answer: httpx.Response) -> str:
    if answer.is_redirect:
        return f"it has moved to {printable(answer.headers.get('Location', ''))}. Change --url."
    with suppress(ValueError, KeyError, AttributeError):
        said = answer.json()
        return printable(str(said.get("detail") or said["error"])[:500])
    return f"{answer.reason_phrase}."
