"""Storing what the engine found out about topics. These run in the cacher's transaction."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence

from django.db import connection

from infrastructure.models.counters import RULES_REVISION
from infrastructure.storable import storable_json, storable_text
from infrastructure.times import NEVER, to_datetime
from telemetry.messages import Rejection
from telemetry.models import Counter, RejectedMessage, Topic
from telemetry.models.topics import MAX_EXCERPT_LENGTH, REJECTIONS_KEPT
from telemetry.topic_names import MAX_TOPIC_LENGTH, pulsar_name
from telemetry.topics import ODDITIES, TopicCounts, TopicSettings

logger = logging.getLogger(__name__)

_ADD_COUNTS = f"""
    UPDATE {Topic._meta.db_table} SET
        messages = messages + %(messages)s, {", ".join(f"{name} = {name} + %({name})s" for name in ODDITIES)},
        last_received = CASE WHEN last_received < %(received)s THEN %(received)s ELSE last_received END,
        longest_lag = CASE WHEN longest_lag < %(lag)s THEN %(lag)s ELSE longest_lag END
    WHERE pulsar_name = %(key)s
"""


def record_topics(
    learned: Mapping[str, TopicSettings], counts: Mapping[str, TopicCounts], rejections: Sequence[Rejection]
) -> None:
    """Leaves the rules revision alone, since the engine knows all this already."""
    if learned or counts:
        Counter.lock(RULES_REVISION)
    if learned:
        _store_learned(learned.values())
    if counts:
        _add_counts(counts)
        _store_examples(
            {
                pulsar_name(storable_text(name)): one
                for name, one in counts.items()
                if one.examples or one.doubts
            }
        )
    if rejections:
        _list_rejections(rejections[-REJECTIONS_KEPT:])


def _store_learned(topics: Collection[TopicSettings]) -> None:
    """Fills in only what is still unset, so that a user who got there first keeps the last word."""
    rows = Topic._base_manager
    rows.bulk_create(
        (Topic(name=topic.name, pulsar_name=pulsar_name(topic.name), is_learned=True) for topic in topics),
        ignore_conflicts=True,
    )
    for topic in topics:
        for setting in ("device_field", "time_field"):
            if found := getattr(topic, setting):
                rows.filter(name=topic.name, **{setting: ""}).update(**{setting: found})


def _add_counts(counts: Mapping[str, TopicCounts]) -> None:
    additions = [
        {
            "key": pulsar_name(storable_text(name)),
            "messages": count.messages,
            **{name: count.oddities.get(name, 0) for name in ODDITIES},
            "received": count.last_received,
            "lag": min(count.longest_lag, NEVER),
        }
        for name, count in counts.items()
    ]
    with connection.cursor() as cursor:
        cursor.executemany(_ADD_COUNTS, additions)  # type: ignore[arg-type]


def _store_examples(by_key: Mapping[str, TopicCounts]) -> None:
    for key, counts in by_key.items():
        rows = Topic._base_manager.filter(pulsar_name=key)
        for name, examples, doubts in rows.values_list("name", "examples", "doubts"):
            news = {
                kind: {
                    "device": device,
                    "received": received,
                    "cause": _cause(cause),
                    "message": _excerpt(payload),
                }
                for kind, (device, received, cause, payload) in counts.examples.items()
            }
            if "found" in news:
                logger.info("On %s, %s", name, news["found"]["cause"])
            found = counts.doubts or doubts
            if news or found != doubts:
                rows.update(examples=examples | news, doubts=found)


def _cause(text: str) -> str:
    return storable_text(text[:MAX_EXCERPT_LENGTH])


def _list_rejections(rejections: Iterable[Rejection]) -> None:
    RejectedMessage.objects.bulk_create(
        RejectedMessage(
            topic=storable_text(rejection.topic[:MAX_TOPIC_LENGTH]),
            received=to_datetime(rejection.received),
            reason=_cause(rejection.reason),
            payload=_excerpt(rejection.payload),
        )
        for rejection in rejections
    )
    newest_surplus = RejectedMessage.objects.values("id")[REJECTIONS_KEPT : REJECTIONS_KEPT + 1]
    RejectedMessage.objects.filter(id__lte=newest_surplus).delete()


def _excerpt(payload: object) -> str:
    if isinstance(payload, bytes):
        text = storable_text(payload[: MAX_EXCERPT_LENGTH + 1].decode(errors="backslashreplace"))
    else:
        text = storable_json(payload)
    return text if len(text) <= MAX_EXCERPT_LENGTH else text[:MAX_EXCERPT_LENGTH] + "…"
