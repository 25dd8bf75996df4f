"""The demo's rules. Every name starts with "demo", so that they mix with nobody's own."""

from django.conf import settings
from django.db import transaction
from django.urls import reverse

from config.environment import EVERY_INTERFACE, bracketed
from data_collection.factories import factories
from data_collection.factories.scenarios import random, scenario
from data_collection.notifications.models import Notification
from generators.factories import GeneratorFactory
from generators.models import Generator
from infrastructure.access.models import Token
from streams.factories import StreamFactory
from streams.models import Stream
from tidegate.demo.folder import GENERATOR
from tidegate.demo.robots import FLEET, MOTORS, SITES, STATUS, YARD_LAT, YARD_LON, YARD_RADIUS

INBOX = "/demo/inbox"


@scenario(seed=1)
def robot_fleet() -> Generator:
    """Adds what is missing, and leaves alone what a user has changed."""
    factories.TopicFactory.ensure(name=STATUS, device_field="robot", time_field="stamp", retention="1d")
    factories.ZoneFactory.ensure(name="demo yard", lat=YARD_LAT, lon=YARD_LON, radius=YARD_RADIUS)
    for robot, site in SITES.items():
        factories.DeviceFactory.ensure(
            name=robot, attributes={"site": site, "max_temp": random.randint(68, 74)}
        )

    _alert(
        "low_battery",
        "warning",
        description="The hold ignores a brief sag. The event lasts until the battery is really charging.",
        variables={"volts": f"{STATUS}.battery.volts"},
        condition="volts < 11.2",
        hold="5s",
        clear="volts > 12",
        requested_dataset=[
            factories.RequestedDataFactory.ensure(
                name="demo place", payload={"lat": f"{STATUS}.lat", "lon": f"{STATUS}.lon"}
            )
        ],
    )
    _alert(
        "hot_motor",
        "error",
        description="Each robot has its own limit, which you can change under Devices.",
        variables={"temp": f"{STATUS}.motor_temp", "limit": "$DEVICE$.max_temp"},
        condition="temp > limit",
        clear="temp < limit - 5",
    )
    _alert(
        "left_the_yard",
        "warning",
        description="The two holds keep a jittery GPS at the fence from making many events.",
        variables={"lat": f"{STATUS}.lat", "lon": f"{STATUS}.lon"},
        condition='not inside(lat, lon, "demo yard")',
        hold="3s",
        clear_hold="3s",
    )
    _alert(
        "emergency_stop",
        "critical",
        description="One event at the moment of the change.",
        variables={"state": f"{STATUS}.state"},
        condition='changed(state) and state == "stopped"',
    )
    _alert(
        "gone_quiet",
        "info",
        description="No message from a robot for 15 seconds.",
        variables={"state": f"{STATUS}.state"},
        silence="15s",
    )
    _watch_for_frozen_sensors()
    _track_poses()
    _notify("crew", group_by="site", group_for="10s", on_end=False)
    _notify("manager", level="error", after="15s", title="Nobody has answered: {event}", on_end=False)
    stored = Generator.objects.filter(key=GENERATOR).first()
    return stored or GeneratorFactory.create(key=GENERATOR, config=FLEET, deliver=True)


def _alert(key: str, level: str, **rule: object) -> None:
    words = key.replace("_", " ")
    event_type = factories.EventTypeFactory.ensure(name=f"Demo: {words}", level=level)
    factories.TriggerFactory.ensure(key=f"demo_{key}", name=words.capitalize(), event_type=event_type, **rule)


@transaction.atomic
def _notify(whom: str, **routing: object) -> None:
    """Its messages go to a topic of this Tidegate, so they can be read there, and none leaves the machine."""
    factories.TopicFactory.ensure(name=(topic := f"{INBOX}/{whom}"), device_field="none", retention="1d")
    name = f"Demo: {whom}"
    stored = Notification.objects.filter(name=name).first()
    if stored and f"/api/publish{topic}?" not in stored.service_url:
        return
    # Made anew at each start, since the port may be another.
    Token.objects.filter(name=name, topic=topic).delete()
    host = "localhost" if settings.LISTEN_HOST in EVERY_INTERFACE else bracketed(settings.LISTEN_HOST)
    headers = f"+Authorization=Token%20{Token(name=name, topic=topic).issue()}&+X-Forwarded-Proto=https"
    url = f"json://{host}:{settings.LISTEN_PORT}/api/publish{topic}?{headers}"
    if stored:
        stored.service_url = url
        stored.save()
    else:
        factories.NotificationFactory.create(name=name, service_url=url, **routing)


def _watch_for_frozen_sensors() -> None:
    if not Stream.objects.filter(name="demo_motors").exists():
        StreamFactory.create(
            name="demo_motors",
            source=STATUS,
            target=MOTORS,
            select="mean(motor_temp), spread(motor_temp), count(motor_temp)",
            group_by="time(10s), robot",
        )
    _alert(
        "frozen_sensor",
        "warning",
        description="Reads a stream. A working sensor never gives one value for a whole window.",
        variables={"spread": f"{MOTORS}.spread_motor_temp", "readings": f"{MOTORS}.count_motor_temp"},
        condition="spread == 0 and readings >= 8",
        fire="once",
    )


def _track_poses() -> None:
    source = reverse("posesource-detail", args=[factories.PoseSourceFactory.ensure(name="demo GPS").pk])
    pose = {name: f"{STATUS}.{name}" for name in ("lat", "lon", "heading")} | {"pose_source": f"[{source}]"}
    factories.TriggerFactory.ensure(
        key="demo_track",
        name="Track",
        description="Makes no event. It records a pose for each robot that drives, twice a minute.",
        variables={"state": f"{STATUS}.state"},
        condition='state == "driving"',
        cooldown="30s",
        creates_event=False,
        requested_dataset=[
            factories.RequestedDataFactory.ensure(
                name="demo pose", destination_url="/api/poses/", payload=pose
            )
        ],
    )
