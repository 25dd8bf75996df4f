import pytest


@pytest.fixture(scope="session")
def logs(shared):
    return shared / "data/logs"
