from django.contrib.sessions.backends.db import SessionStore

from infrastructure.times import HOUR
from infrastructure.worker.job import Job

JOBS = [Job("access.forget_sessions", SessionStore.clear_expired, every=HOUR)]
