"""The worker's sign of life is a job like any other, so on Celery it also vouches for beat and Redis."""

import time

from infrastructure.times import SECOND
from telemetry.models import Counter

WORKER_SEEN = "worker seen"
SIGN_EVERY = 10 * SECOND


def give_sign_of_life() -> None:
    Counter.store({WORKER_SEEN: time.time_ns()})
