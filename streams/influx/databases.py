"""Topics as InfluxDB's clients see them: `/db/cpu` and `/db/rp/cpu` are measurements in a database."""

from collections.abc import Sequence
from typing import NamedTuple

from infrastructure.errors import InputError, suggestion
from streams.influx.models import Database
from streams.language.patterns import matcher
from streams.language.syntax import DEFAULT_RETENTION, Measurement, Regex
from streams.measurements import measurement_name
from telemetry.models import Topic
from telemetry.topic_names import is_reserved, topic_name

MAX_DATABASES = 1_000


class Source(NamedTuple):
    name: str  # as results show it
    topic: str


class _Place(NamedTuple):
    database: str
    retention: str
    measurement: str
    topic: str


def topic_prefix(database: str, retention: str = "") -> str:
    """What comes before the measurement in the topics that a write goes to."""
    prefix = database if retention in ("", DEFAULT_RETENTION) else f"{database}/{retention}"
    if not database:
        raise InputError("database is required")
    if "/" in database + retention or topic_name(f"/{prefix}") != f"/{prefix}":
        raise InputError(f'invalid name "{prefix}": it cannot hold a slash or end in a space')
    if is_reserved(f"/{prefix}/any"):
        raise InputError(
            f'invalid name "{database}": "tidegate" and names that start with "tidegate_" are reserved'
        )
    return prefix


def create_database(name: str) -> None:
    topic_prefix(name)
    if not Database.objects.filter(name=name).exists():
        if Database.objects.count() >= MAX_DATABASES:
            raise InputError(f"there are {MAX_DATABASES} databases already, which is the limit")
        Database.objects.get_or_create(name=name)


def database_names() -> list[str]:
    created = Database.objects.values_list("name", flat=True)
    return sorted({*created, *(place.database for place in _places() if place.database)})


def retention_policies(database: str) -> list[str]:
    _check_exists(database)
    others = {place.retention for place in _places() if place.database == database} - {DEFAULT_RETENTION}
    return [DEFAULT_RETENTION, *sorted(others)]


def selected_sources(measurements: Sequence[Measurement], database: str, retention: str) -> list[Source]:
    """What a SELECT reads, in order of name."""
    sources = set()
    for measurement in measurements:
        if isinstance(measurement.name, Regex):
            sources.update(_matching(measurement, database, retention or DEFAULT_RETENTION))
            continue
        topic = measurement.topic(database, retention)
        if not measurement.is_topic and not Topic.objects.filter(name=topic).exists():
            _check_exists(measurement.database or database)
        sources.add(Source(measurement.name, topic))
    return sorted(sources)


def shown_sources(measurements: Sequence[Measurement], database: str) -> list[Source]:
    """What a SHOW describes: as in InfluxDB, a measurement in every retention policy unless one is named."""
    found = {
        source
        for each in measurements or [Measurement(Regex(""))]
        for source in _matching(each, database, "")
    }
    return sorted(found)


def _matching(measurement: Measurement, database: str, retention: str) -> list[Source]:
    """With no database, every topic is a measurement, under its whole name."""
    database, retention = measurement.database or database, measurement.retention or retention
    name = measurement.name
    if isinstance(name, Regex):
        matches = matcher(name.pattern)
    elif measurement.is_topic or not database:
        topic = measurement.topic()
        return [Source(name, topic)] if Topic.objects.filter(name=topic).exists() else []
    else:
        matches = name.__eq__
    if not database:
        return [Source(place.topic, place.topic) for place in _places() if matches(place.topic)]
    _check_exists(database)
    places = [place for place in _places() if place.database == database]
    found = [
        Source(place.measurement, place.topic)
        for place in places
        if retention in ("", place.retention) and matches(place.measurement)
    ]
    if not found and isinstance(name, str):  # a measurement may itself have a slash in its name
        return [Source(name, place.topic) for place in places if place.topic == measurement.topic(database)]
    return found


def _check_exists(database: str) -> None:
    if not database:
        raise InputError("database name required")
    if database not in (names := database_names()):
        hint = suggestion(database, names)
        raise InputError(f"database not found: {database}{hint and '.'}{hint}")


def _places() -> list[_Place]:
    return [_Place(*measurement_name(topic), topic) for topic in Topic.objects.values_list("name", flat=True)]
