from infrastructure.times import SECOND
from infrastructure.worker.job import Job
from streams.models import OwedCorrection


def _streams_to_correct() -> list[str]:
    pending = OwedCorrection.objects.filter(stream__is_active=True)
    return [str(stream) for stream in pending.values_list("stream", flat=True).distinct()]


def _correct(stream_id: str) -> bool:
    from streams.correcting import correct

    return correct(stream_id)


JOBS = [Job("streams.correct", _correct, every=SECOND, due=_streams_to_correct)]
