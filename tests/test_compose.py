"""docker-compose.yml as Compose reads it. The fault tests run its commands as plain processes."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from config.apps import TIDEGATE_APPS
from tests.servers.pulsar import POM
from tests.support.services import needs_program

ROOT = Path(__file__).resolve().parents[1]
pytestmark = pytest.mark.cluster


def configured(folder, **variables):
    """Away from the checkout, whose .env may hold passwords."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    command, environment = [needs_program("docker-compose"), "config"], {"PATH": os.environ["PATH"]}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture
def services(tmp_path):
    done = configured(tmp_path, POSTGRES_PASSWORD="one", REDIS_PASSWORD="other")
    assert (done.returncode, done.stderr) == (0, "")
    return yaml.safe_load(done.stdout)["services"]


@pytest.mark.parametrize(("given", "missing"), [("POSTGRES", "REDIS"), ("REDIS", "POSTGRES")])
def test_there_is_no_default_password(tmp_path, given, missing):
    done = configured(tmp_path, **{f"{given}_PASSWORD": "one"})

    assert done.returncode != 0
    assert f"{missing}_PASSWORD" in done.stderr


def test_every_service_is_checked_and_every_image_is_pinned(services):
    images = [service["image"] for service in services.values() if "image" in service]
    images += re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)

    assert services.keys() == {
        "web",
        "message_cacher",
        "worker",
        "beat",
        "mqtt",
        "pulsar",
        "redis",
        "postgres",
    }
    assert all(service["healthcheck"]["test"] for service in services.values())
    assert all(re.search(r":\d+\.\d+", image) for image in images)
    assert f">{services['pulsar']['image'].partition(':')[2]}<" in POM.read_text()


def test_only_the_web_server_and_the_broker_are_published_and_on_loopback(services):
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}

    assert published.keys() == {"web", "pulsar"}
    assert all("127.0.0.1" in str(port) for ports in published.values() for port in ports)


def test_the_image_is_built_from_every_app():
    let_in = re.findall(r"^!(\S+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)

    assert {app.partition(".")[0] for app in TIDEGATE_APPS} <= set(let_in)
