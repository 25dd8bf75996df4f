import time

import pytest

from cacher.models import Heartbeat
from workbench.health import views
from workbench.health.worker_heartbeat import give_sign_of_life


@pytest.fixture
def heartbeat(db, monkeypatch):
    """As when the cacher and the worker are running."""
    monkeypatch.setattr(views, "ANSWER_STANDS_FOR", 0)
    give_sign_of_life()
    return Heartbeat.objects.create(pk=1, holder="a", beat=time.time_ns(), read_up_to=time.time_ns())
