"""docker-compose.yml as Compose reads it. The fault tests run its commands as plain processes."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from redis.connection import parse_url

from config import environment
from config.apps import TIDEGATE_APPS
from tests.servers.pulsar import POM
from tests.support.services import needs_program

ROOT = Path(__file__).resolve().parents[1]
pytestmark = pytest.mark.cluster


def configured(folder, **variables):
    """Away from the checkout, whose .env may hold passwords."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    command = [needs_program("docker-compose"), "config"]
    return subprocess.run(
        command, cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True
    )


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

    del services["check_env"]  # it runs once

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


def test_every_log_rotates(services):
    assert all(service["logging"]["options"]["max-size"] for service in services.values())


def test_a_password_reaches_its_server_and_tidegate_whole(tmp_path):
    password = "a$b/c#d@e%41?f"
    done = configured(tmp_path, POSTGRES_PASSWORD=f"'{password}'", REDIS_PASSWORD=f"'{password}'")
    services = yaml.safe_load(done.stdout.replace("$$", "$"))["services"]
    given = services["web"]["environment"]

    assert password in services["redis"]["command"]
    redis = parse_url(environment.redis_url(given["REDIS_URL"], given["TIDEGATE_REDIS_PASSWORD"]))
    assert (redis["host"], redis["password"]) == ("redis", password)
    assert services["postgres"]["environment"]["POSTGRES_PASSWORD"] == given["PGPASSWORD"] == password
    assert not environment.database(given["DATABASE_URL"], tmp_path)["PASSWORD"]  # so libpq takes PGPASSWORD


@pytest.mark.parametrize(
    ("name", "value", "is_refused"),
    [
        ("TIDEGATE_ADMIN_PASSWORD", "pa$sword", True),
        ("TIDEGATE_SECRET_KEY", '"pa${s}word"', True),
        ("PULSAR_TOKEN", "$ign", True),
        ("TIDEGATE_ADMIN_PASSWORD", "'pa$sword'", False),
        ("TIDEGATE_URL", "https://${HOST}", False),
    ],
)
def test_nothing_starts_with_a_secret_that_compose_would_cut_short(
    tmp_path, services, name, value, is_refused
):
    command = [word.replace("$$", "$") for word in services["check_env"]["entrypoint"]]
    (tmp_path / ".env").write_text(f"REDIS_PASSWORD=one\n# OLD_PASSWORD=a$b\n{name}={value}\n")
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert (bool(done.returncode), name in done.stdout, "word" in done.stdout) == (
        is_refused,
        is_refused,
        False,
    )
    assert "check_env" in services["postgres"]["depends_on"] and "postgres" in services["web"]["depends_on"]
