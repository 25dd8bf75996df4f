from telemetry.checkpoints import checkpoint
from telemetry.times import SECOND
from telemetry.worker.job import Job

JOBS = [Job("telemetry.checkpoint", checkpoint, every=10 * SECOND)]  # a busy cacher makes its own
