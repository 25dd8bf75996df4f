import pytest

from cacher.live import Cacher


@pytest.fixture
def cacher(db):
    cacher = Cacher()
    assert cacher.start()
    yield cacher
    cacher.close()
