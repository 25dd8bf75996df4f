import gc
import os
from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
application = get_wsgi_application()
import_module(settings.ROOT_URLCONF)  # now, so that the first request does not wait for it

from telemetry.bus.pulse import start_pulse  # noqa: E402

start_pulse()

# A batch of messages is many objects and no cycles, so looking for cycles often only costs time.
gc.freeze()
gc.set_threshold(200_000, 20, 100)
