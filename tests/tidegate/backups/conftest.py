import shutil

import pytest

from config import __version__
from tests.releases.make import HERE
from tests.support.system import System


@pytest.fixture
def backup(tmp_path):
    return shutil.copy(HERE / __version__ / "backup.zip", tmp_path / "backup.zip")


@pytest.fixture
def filled(system):
    """A stopped Tidegate with data."""
    shutil.copytree(HERE / __version__ / "home", system.home)
    return system


@pytest.fixture
def elsewhere(tmp_path):
    with System(tmp_path / "elsewhere") as system:
        yield system
