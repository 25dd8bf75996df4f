"""A generator's log: a script's audit entries, and any kind's errors."""

from django.db.models import QuerySet

from generators.contract import MAX_LINE_LENGTH, LogLine
from generators.models import LogEntry, Run
from infrastructure.storable import storable_text
from infrastructure.times import to_datetime

LINES_KEPT = 1000


def write_log(run: Run, lines: list[LogLine]) -> None:
    if not lines:
        return
    LogEntry.objects.bulk_create(
        LogEntry(
            generator_id=run.generator_id,
            run=run,
            time=to_datetime(line.time),
            level=line.level,
            message=storable_text(line.message[:MAX_LINE_LENGTH]),
        )
        for line in lines[-LINES_KEPT:]
    )
    keep_newest(LogEntry.objects.filter(generator=run.generator_id), LINES_KEPT)


def keep_newest(rows: QuerySet, count: int) -> None:
    for newest_dropped in rows.order_by("-id").values_list("id", flat=True)[count : count + 1]:
        rows.filter(id__lte=newest_dropped).delete()
