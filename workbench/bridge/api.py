"""/api/bridge/: GET says what the rules read, and POST takes the messages of many topics in their order.

The device and the time are put in here, and not on the robot, so that they follow the topic's settings as they are
when the messages arrive.
"""

import hashlib
import time
from collections import Counter, defaultdict
from functools import lru_cache
from itertools import islice
from typing import Any

import orjson
from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from cacher.engine import Rules
from cacher.live.storage import load_rules
from gateways.binding import ForbiddenError, check_messages, check_topic
from gateways.limits import clashes, is_crowded, list_refusals, read_body, turned_away
from infrastructure.access.roles import Scope
from infrastructure.access.tokens import Binding, binding_of, refusal
from infrastructure.errors import DATABASE_AWAY, InputError
from infrastructure.models import counters
from infrastructure.models.validated import changing_rules
from infrastructure.times import YEAR_2000
from telemetry.bus.contract import BusUnavailableError, Entry
from telemetry.bus.intake import publish_entries
from telemetry.devices import MAX_DEVICE_LENGTH, device_name
from telemetry.files.logs.stamping import stamp_fields, stamper
from telemetry.messages import Batch
from telemetry.models import Topic
from telemetry.storing import record_topics
from telemetry.topic_names import is_reserved, pulsar_name, topic_name
from telemetry.topics import TopicSettings
from workbench.backtest.inputs import topics_read, uses
from workbench.bridge.protocol import UNREADABLE, Heading, Plan, read_blocks


@csrf_exempt
@require_http_methods(["GET", "POST"])
def bridge(request: HttpRequest) -> HttpResponse:
    if refused := refusal(request, Scope.PUBLISH):
        return refused
    binding, device = binding_of(request), request.GET.get("device", "")
    try:
        plan = plan_at(counters.Counter.read(counters.RULES_REVISION), binding.topic if binding else "")
        if request.method == "POST":
            return JsonResponse(
                {"refused": _Intake(plan, binding, device).publish(read_body(request))}, status=202
            )
        _device(binding, device)
    except ForbiddenError as failure:
        return JsonResponse({"detail": str(failure)}, status=403)
    except InputError as mistake:
        return JsonResponse({"detail": mistake.message}, status=UNREADABLE)
    except (BusUnavailableError, DatabaseError, InterfaceError) as failure:
        reason = str(failure) if isinstance(failure, BusUnavailableError) else DATABASE_AWAY
        return JsonResponse({"detail": reason}, status=503, headers={"Retry-After": "2"})
    if request.GET.get("version") == plan.version:
        return HttpResponse(status=204)
    return HttpResponse(plan.to_json(), content_type="application/json")


@lru_cache(maxsize=256)
def plan_at(revision: int, top: str) -> Plan:
    """For the topics at or below `top`."""
    try:
        rules = load_rules()
    except InputError as mistake:  # it is not the request's, so the bridge must keep that
        raise BusUnavailableError(f"The rules cannot be loaded. {mistake}") from None
    fields: dict[str, set[str]] = {key: set() for key in topics_read(rules)}
    for use in uses(rules):
        fields[use.source.topic_key].add(use.source.field)
    own = (key for key in sorted(fields) if f"{key}_".startswith(f"{pulsar_name(top)}_"))
    topics = {key: sorted(fields[key]) for key in own if not is_reserved(key)}
    in_order = sorted(_joined(rules) & topics.keys())
    return Plan(hashlib.sha256(orjson.dumps([topics, in_order])).hexdigest()[:16], topics, in_order)


def _joined(rules: Rules) -> set[str]:
    """The keys of the topics that a trigger reads with another, be it through streams or events."""
    each = [{source.topic_key for source in trigger.fields} for trigger in rules.triggers]
    if any(is_reserved(key) for keys in each for key in keys):
        return set(topics_read(rules))
    joined = {key for keys in each if len(keys) > 1 for key in keys}
    feeds = [(pulsar_name(stream.source), pulsar_name(stream.target)) for stream in rules.streams]
    while more := {source for source, target in feeds if target in joined} - joined:
        joined |= more
    return joined


def _device(binding: Binding | None, given: str) -> str:
    own = binding.device if binding else ""
    if own and given not in ("", own):
        raise ForbiddenError(f'This token may publish only as "{own}", not as "{given[:100]}".')
    if not (own or given):
        raise ForbiddenError("This token is for any device. Name the robot with --device.")
    if not device_name(own or given):
        raise InputError(f"A device's name is 1 to {MAX_DEVICE_LENGTH} printable characters.")
    return own or given


class _Intake:
    """One request. A topic that is refused must not hold up the others, so the answer only lists it."""

    def __init__(self, plan: Plan, binding: Binding | None, device: str) -> None:
        self._plan, self._binding, self._device = plan, binding, device
        self._settings: dict[str, TopicSettings] = {}
        self._refused = Counter[tuple[str, str]]()
        self._examples: dict[str, tuple[str, bytes, str]] = {}

    def publish(self, body: bytes) -> list[dict[str, Any]]:
        blocks = (self._entry(heading, rows) for heading, rows in read_blocks(body))
        if entries := list(filter(None, blocks)):
            publish_entries(entries)
        list_refusals(self._examples.values())
        return [
            {"topic": topic, "reason": why, "count": count} for (topic, why), count in self._refused.items()
        ]

    def _entry(self, heading: Heading, rows: list[Any]) -> Entry | None:
        device, left = _device(self._binding, heading.device or self._device), iter(rows)
        turns = [(topic, list(islice(left, count))) for topic, count in heading.topics]
        by_topic, names = defaultdict[str, list[Any]](list), {}
        for topic, some in turns:
            by_topic[topic] += some
        for topic, some in by_topic.items():
            try:
                if not heading.if_read or pulsar_name(topic) in self._plan.topics:
                    names[topic] = self._stamp(topic, device, some)
            except (InputError, ForbiddenError) as failure:
                self._refused[topic, str(failure)] += len(some)
                if isinstance(failure, InputError):
                    self._examples[topic] = topic, orjson.dumps(some[0][1]), str(failure)
        kept = [(names[topic], [payload for _, payload in some]) for topic, some in turns if topic in names]
        key = hashlib.sha256(device.encode()).hexdigest()[:16] + heading.key  # no robot can use up another's
        return Entry("", orjson.dumps(kept), "topics", key) if kept else None

    def _stamp(self, topic: str, device: str, rows: list[Any]) -> str:
        """Returns the topic's name, unless it refuses them."""
        settings = self._settings.get(topic) or self._settle(topic, device)
        stamp = stamper(settings, device)
        for moment, payload in rows:
            # A clock that was never set would leave the topic to find its time in some other field.
            stamp(payload, moment if moment >= YEAR_2000 else time.time_ns())
        if self._binding:
            check_messages(self._binding, Batch(settings.name, [payload for _, payload in rows], 0))
        return settings.name

    def _settle(self, given: str, device: str) -> TopicSettings:
        if self._binding:
            check_topic(self._binding, given)
        if is_reserved(name := topic_name(given)):
            raise InputError(f'Only Tidegate publishes on "{name}".')
        if clash := clashes([name]):
            raise InputError(clash[name])
        row = Topic.objects.filter(name=name).first()
        stored = row.to_settings() if row else TopicSettings(name)
        settings = stamp_fields(stored, frozenset(self._plan.topics.get(pulsar_name(name), ())))
        if is_crowded(name) and (away := turned_away(Batch(name, [{settings.device_field: device}], 0)))[0]:
            raise InputError(away[1])
        # The cacher finds `device` and `time` before all other fields, but has to be told of other names. And
        # until the field is stored, a bound token's check would take a chip's `device_id` for another device.
        is_bound = bool(self._binding and self._binding.device)
        unset = {getattr(settings, one) for one in ("device_field", "time_field") if not getattr(stored, one)}
        if (unset and not (row and row.messages)) if is_bound else unset - {"device", "time"}:
            with changing_rules():
                record_topics({name: settings}, {}, [])
        self._settings[given] = settings
        return settings
