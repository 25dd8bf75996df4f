import os
from importlib import import_module

import django
from django.conf import settings

from infrastructure.gc_tuning import expect_batches

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup(set_prefix=False)

from config.publish_fast_path import ShortWayHandler  # noqa: E402
from config.request_threads import AsgiApplication  # noqa: E402
from telemetry.bus.heartbeat import start_heartbeat  # noqa: E402
from telemetry.bus.pairing import watch_pairing  # noqa: E402

application = AsgiApplication(ShortWayHandler(), settings.WEB_THREADS)
import_module(settings.ROOT_URLCONF)  # now, so that the first request does not wait for it
start_heartbeat()
watch_pairing()

expect_batches()
