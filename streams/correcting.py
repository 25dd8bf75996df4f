"""Working off the corrections that the cacher has recorded."""

from contextlib import suppress

from django.db.models import Min

from infrastructure.errors import InputError
from infrastructure.lease import LeaseLostError
from infrastructure.times import NEVER
from streams.effects import Correction
from streams.models import OwedCorrection, Stream
from streams.rewriting import Rewriter
from streams.windows.recomputing import stretches

MAX_AT_ONCE = 500


def correct(stream_id: str) -> bool:
    """Returns whether more may be waiting. Doing a correction twice changes nothing."""
    stream = Stream.objects.filter(pk=stream_id).first()
    if stream is None:
        return False
    pending = list(stream.owed_corrections.order_by("pk")[:MAX_AT_ONCE])
    # What its source's own streams had to correct before this has to be in history first.
    upstream = OwedCorrection.objects.filter(stream__target=stream.source, stream__is_active=True)
    if (first_upstream := upstream.aggregate(first=Min("pk"))["first"]) is not None:
        pending = [each for each in pending if each.pk < first_upstream]
    if not pending:
        return False
    with suppress(LeaseLostError):
        try:
            _rewrite(stream, pending)
        except InputError as mistake:
            Stream.objects.filter(pk=stream.pk).update(
                last_error=f"A row was not corrected. {mistake.message}"
            )
        OwedCorrection.objects.filter(pk__in=[each.pk for each in pending]).delete()
        return len(pending) == MAX_AT_ONCE
    return False


def _rewrite(stream: Stream, pending: list[OwedCorrection]) -> None:
    rewriter = Rewriter(stream)
    corrections = [
        Correction.from_stored(stream.name, each.start, each.keys, each.received_by)
        for each in pending
        if rewriter.rule.window_start(each.start) == each.start  # unless the interval was changed since
    ]
    with rewriter.lease:
        for stretch in stretches(rewriter.rule, corrections):
            received_by = NEVER if stretch.received_by is None else stretch.received_by
            rewriter.rewrite(stretch.start, stretch.end, stretch.covers, received_by)
