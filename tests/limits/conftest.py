from tests.cacher.conftest import cacher, wait
from tests.workbench.health.conftest import heartbeat

__all__ = ["cacher", "heartbeat", "wait"]
