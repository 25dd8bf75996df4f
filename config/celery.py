"""For Celery's own programs: `celery -A config worker`. `tidegate worker` and `tidegate beat` do the same."""

import os

import django
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup()

from infrastructure.worker.runner import declared_jobs  # noqa: E402
from infrastructure.worker.tasks import make_app  # noqa: E402

app = make_app(declared_jobs(), settings.REDIS_URL)
