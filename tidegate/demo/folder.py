"""Keeps the demo apart from a user's own data. It is imported before Django's settings are."""

import argparse
import os

from infrastructure.errors import InputError
from infrastructure.home import demo_home

GENERATOR = "demo_robots"


def choose_demo_home(arguments: list[str]) -> None:
    """For `demo` and `up --demo`, unless the environment says where the data is."""
    parser = argparse.ArgumentParser("tidegate", add_help=False)
    parser.add_argument("--demo", action="store_true")
    command = arguments[:1]
    is_demo = command == ["demo"] or (command == ["up"] and parser.parse_known_args(arguments)[0].demo)
    if is_demo:  # its notifications go to itself, and must not go round by a proxy
        direct = [os.getenv("no_proxy") or os.getenv("NO_PROXY"), "localhost", "127.0.0.1", "::1"]
        os.environ["no_proxy"] = "*" if direct[0] == "*" else ",".join(filter(None, direct))
    if is_demo and not (os.getenv("TIDEGATE_HOME") or os.getenv("DATABASE_URL")):
        os.environ["TIDEGATE_HOME"] = str(demo_home())


def refuse_own_data() -> None:
    """A database that has the demo already is the demo's, whatever was tried out in it since."""
    from django.conf import settings

    from data_collection.models import Trigger
    from data_collection.notifications.models import Notification
    from generators.models import Generator, GeneratorVersion
    from streams.models import Stream
    from telemetry.models import Topic

    if demo_home() == settings.TIDEGATE_HOME or GeneratorVersion.objects.filter(key=GENERATOR).exists():
        return
    topics = Topic.objects.exclude(name__startswith="/tidegate/")
    own = Trigger.objects, Stream.objects, Generator.objects, Notification.objects, topics
    if any(rows.exists() for rows in own):
        raise InputError(
            "This database has rules or messages of your own, and the demo would mix with them. "
            f"Unset TIDEGATE_HOME and DATABASE_URL, and the demo keeps its data in {demo_home()}."
        )
