from typing import Any

from django.conf import settings

from infrastructure.commands import TidegateCommand
from infrastructure.errors import InputError


class Command(TidegateCommand):
    help = "Runs Celery's scheduler, which tells the workers when to look for work. It needs REDIS_URL."

    def handle(self, **options: Any) -> None:
        from infrastructure.worker.runner import declared_jobs
        from infrastructure.worker.tasks import make_app

        if not settings.REDIS_URL:
            raise InputError("REDIS_URL is not set. Without Redis, `tidegate worker` needs no scheduler.")
        make_app(declared_jobs(), settings.REDIS_URL).start(["--quiet", "beat"])
