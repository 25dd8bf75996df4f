import pytest

from tests.workbench.bridge.support import FoxgloveServer


@pytest.fixture
def ros():
    server = FoxgloveServer()
    yield server
    server.server.stop()
