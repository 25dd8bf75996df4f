from data_collection.notifications.deliveries import learn_services
from data_collection.notifications.muting import drop_expired
from data_collection.notifications.queueing import release_held
from infrastructure.times import MINUTE, SECOND
from infrastructure.worker.job import Job

JOBS = [
    Job("notifications.services", learn_services, every=MINUTE),
    Job("notifications.release", release_held, every=2 * SECOND),
    Job("notifications.expire", drop_expired, every=10 * MINUTE),
]
