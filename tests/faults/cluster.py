"""The services of docker-compose.yml as plain processes."""

import secrets
from pathlib import Path

import httpx
import yaml

from telemetry.bus.pulsar.broker import Broker
from telemetry.topic_names import PULSAR_PREFIX, pulsar_name
from tests.support.services import wait_until
from tests.support.system import System

COMPOSE = yaml.safe_load((Path(__file__).resolve().parents[2] / "docker-compose.yml").read_text())


class Cluster(System):
    def __init__(self, folder, database_url, redis_url, pulsar_url):
        super().__init__(
            folder,
            DATABASE_URL=database_url,
            REDIS_URL=redis_url,
            PULSAR_URL=pulsar_url,
            PULSAR_SUBSCRIPTION=f"test-{secrets.token_hex(4)}",
        )
        self.services = {}
        self.client = Broker(pulsar_url).connect()

    def __exit__(self, *failure):
        self.client.shutdown()
        super().__exit__(*failure)

    def start_all(self):
        assert self.token  # which also migrates
        self.start_services()
        self.wait_until_ready()

    def start_services(self):
        for name, service in COMPOSE["services"].items():
            if "build" in service:
                self.start_service(name)

    def start_service(self, name):
        here = {"0.0.0.0": "127.0.0.1", "8000": self.port}
        self.services[name] = self.start(
            *(here.get(word, word) for word in COMPOSE["services"][name]["command"])
        )

    def kill_and_start(self, name):
        self.services[name].kill()
        self.services[name].wait()
        self.start_service(name)

    def exited(self):
        return [name for name, process in self.services.items() if process.poll() is not None]

    def faulty_parts(self):
        try:
            return [part for part, ok in self.http.get("/readyz").json()["parts"].items() if not ok]
        except httpx.TransportError:
            return ["web"]

    def wait_until_ready(self):
        wait_until(lambda: self.exited() or not self.faulty_parts(), "/readyz", timeout=180)
        assert not self.exited()

    def producer(self, topic, **options):
        return self.client.create_producer(PULSAR_PREFIX + pulsar_name(topic), **options)

    def consumer(self, topic):
        return self.client.subscribe(PULSAR_PREFIX + pulsar_name(topic), secrets.token_hex(4))
