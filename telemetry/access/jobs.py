from django.contrib.sessions.backends.db import SessionStore

from telemetry.times import HOUR
from telemetry.worker.job import Job

JOBS = [Job("access.forget_sessions", SessionStore.clear_expired, every=HOUR)]
