from infrastructure.outbox.clock import end_impossible_waits
from infrastructure.outbox.retention import give_up, trim
from infrastructure.outbox.sending import due_lanes, send_due
from infrastructure.times import MILLISECOND, MINUTE, SECOND
from infrastructure.worker.job import Job

JOBS = [
    Job("outbox.send", send_due, every=250 * MILLISECOND, due=due_lanes, concurrency=32),
    Job("outbox.clock", end_impossible_waits, every=10 * SECOND),
    Job("outbox.give_up", give_up, every=10 * MINUTE),
    Job("outbox.trim", trim, every=MINUTE),
]
