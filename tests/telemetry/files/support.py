import io

from telemetry.files.options import ReadOptions, Target
from telemetry.files.recording import Recording
from telemetry.times import parse_time
from telemetry.topics import TopicSettings

TEN = parse_time("2026-01-25T10:00:00Z")


def recording(*contents, name="log.csv", fields=(), topic=None, **options):
    files = Recording(ReadOptions(**options))
    target = Target(TopicSettings("/m", **(topic or {})), frozenset(fields))
    for content in contents:
        files.add(
            io.BytesIO(content if isinstance(content, bytes) else content.encode()), lambda: target, name
        )
    return files


def rows_of(batches):
    return [row for batch in batches for row in zip(batch.received, batch.payloads, strict=True)]


def read(*contents, **options):
    with recording(*contents, **options) as files:
        return rows_of(files.batches())


def times(*contents, **options):
    return [time for time, _ in read(*contents, **options)]
