from infrastructure.times import MINUTE, SECOND
from infrastructure.worker.job import Job
from telemetry.history.clock import believed_time


def _delete() -> bool:
    from data_collection.deleting import delete_requested, unlink_deleted_triggers

    return delete_requested() or unlink_deleted_triggers()


def _expire() -> bool:
    from data_collection.deleting import delete_expired

    return delete_expired(believed_time())


JOBS = [Job("events.delete", _delete, every=SECOND), Job("events.expire", _expire, every=MINUTE)]
