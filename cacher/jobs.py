from infrastructure.times import MINUTE
from infrastructure.worker.job import Job


def _forget_old_keys() -> bool:
    from cacher.live.idempotency import forget_old_keys

    return forget_old_keys()


JOBS = [Job("cacher.forget_old_keys", _forget_old_keys, every=10 * MINUTE)]
