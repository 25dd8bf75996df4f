from tests.cacher.conftest import cacher
from tests.workbench.health.conftest import heartbeat

__all__ = ["cacher", "heartbeat"]
