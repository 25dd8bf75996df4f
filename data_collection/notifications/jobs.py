from data_collection.notifications.deliveries import learn_services, refresh_alerts, with_open_alerts
from data_collection.notifications.queueing import forget_deleted_events, release_held
from infrastructure.times import HOUR, MINUTE, SECOND
from infrastructure.worker.job import Job

JOBS = [
    Job("notifications.services", learn_services, every=MINUTE),
    Job("notifications.release", release_held, every=SECOND),
    Job("notifications.alerts", refresh_alerts, every=MINUTE, due=with_open_alerts, concurrency=4),
    Job("notifications.forget", forget_deleted_events, every=HOUR),
]
