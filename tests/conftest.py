import gc
import os
import shutil
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path

import hypothesis
import pytest

from tests.support.effort import EFFORT, names_that_scale
from tests.support.receiver import Receiver
from tests.support.system import System, migrated

pytest_plugins = ["tests.servers.fixtures", "tests.support.browser"]

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or numpy's idle threads spin in each new process
gc.set_threshold(50_000, 20, 100)  # at the usual threshold, the search for cycles is a tenth of the work

hypothesis.settings.register_profile(
    "seeded", max_examples=40 * EFFORT, derandomize=True, deadline=None, database=None
)
hypothesis.settings.load_profile(os.getenv("HYPOTHESIS_PROFILE", "seeded"))


def pytest_configure(config):
    config.addinivalue_line("markers", "long: left to `make test-long`; a quicker test is of the same kind")
    config.addinivalue_line("markers", "random: tries more with a higher TEST_EFFORT; set by itself")
    config.addinivalue_line("markers", "influxd: uses a real InfluxDB; set by itself")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        fixtures = set(item.fixturenames)
        if item.get_closest_marker("django_db") or fixtures & {"db", "transactional_db", "live_server"}:
            item.add_marker("database")  # only these can tell PostgreSQL from SQLite
        if "browser" in fixtures:
            item.add_marker("browser")
        if "influxd" in fixtures:
            item.add_marker("influxd")
        if is_random(item):
            item.add_marker("random")
    yield
    if hasattr(config, "workerinput"):  # xdist hands out whole files in this order: no slow one may come last
        seconds = Counter()
        for item in items:
            seconds[item.path] += usual_seconds(item)
        items.sort(key=lambda item: (-seconds[item.path], item.path))
    gc.freeze()  # all that collecting has imported


def is_random(item):
    if hypothesis.is_hypothesis_test(item.obj):
        return True
    imports_effort = vars(item.module).keys() & {"EFFORT", "scaled"}
    return imports_effort and item.obj.__qualname__.partition(".")[0] in names_that_scale(item.path)


def usual_seconds(item):
    marks = {mark.name for mark in item.iter_markers()} | set(item.fixturenames)
    kinds = {"faults": 15, "browser": 4, "cluster": 3, "system": 2, "running": 2, "database": 0.2}
    return max((seconds for kind, seconds in kinds.items() if kind in marks), default=0.03)


def pytest_sessionstart():
    import_module("config.urls")  # which registers the admin's pages


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    return tmp_path_factory.mktemp("homes")  # `mktemp` lists all its earlier folders, so it is called once


@pytest.fixture(autouse=True)
def home(settings, homes, monkeypatch):
    """Each test has an empty TIDEGATE_HOME of its own."""
    settings.TIDEGATE_HOME = Path(tempfile.mkdtemp(dir=homes))
    monkeypatch.setenv("TIDEGATE_HOME", str(settings.TIDEGATE_HOME))
    return settings.TIDEGATE_HOME


@pytest.fixture(scope="session")
def django_db_keepdb(django_db_keepdb, django_db_modify_db_settings):
    """On SQLite, Django finds a migrated test database waiting. It goes with the scratch folder."""
    from django.db import connection

    if connection.vendor != "sqlite":
        return django_db_keepdb
    shutil.copy(migrated() / "empty.sqlite3", connection.settings_dict["TEST"]["NAME"])
    return True


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    from infrastructure.database import allow_shrinking

    with django_db_blocker.unblock():
        allow_shrinking()


@pytest.fixture(scope="session")
def shared():
    """The folder of public data, reference pages and cases that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs ../shared")
    return folder


@pytest.fixture
def make_token(db):
    from infrastructure.access.models import Token

    return lambda scope="admin": Token(name=f"{scope} test", scope=scope).issue()


@pytest.fixture
def api_with(make_token):
    """`api_with("read")` is an API client whose token has that scope."""
    from rest_framework.test import APIClient

    def connect(scope):
        client = APIClient()
        client.credentials(HTTP_AUTHORIZATION=f"Token {make_token(scope)}")
        return client

    return connect


@pytest.fixture
def api(api_with):
    return api_with("admin")


@pytest.fixture
def user_with(db, django_user_model):
    """`user_with("viewer")` is a user in that role."""
    from django.contrib.auth.models import Group

    def create(role):
        user = django_user_model.objects.create_user(role, password="password", is_staff=True)
        user.groups.add(Group.objects.get(name=role))
        return user

    return create


@pytest.fixture
def system(tmp_path):
    """A real Tidegate that has yet to be started."""
    with System(tmp_path / "system") as system:
        yield system


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
