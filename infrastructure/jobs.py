from infrastructure.checkpoints import checkpoint
from infrastructure.times import SECOND
from infrastructure.worker.job import Job

JOBS = [Job("telemetry.checkpoint", checkpoint, every=10 * SECOND)]  # a busy cacher makes its own
