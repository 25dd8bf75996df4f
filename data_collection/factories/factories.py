"""factory-boy factories. Each makes a valid row with no arguments, and validates as the admin does."""

from datetime import timedelta
from typing import Any

import factory
from django.db import transaction
from django.utils import timezone
from factory.django import DjangoModelFactory

from data_collection import models
from data_collection.notifications.models import Mute, Notification, find
from telemetry.models import Device, Schedule, Topic, Zone


class ValidatedFactory(DjangoModelFactory):
    """A refused row takes with it the rows that were made for it."""

    class Meta:
        abstract = True

    @classmethod
    def ensure(cls, **fields: Any) -> Any:
        """The row with this key, or else this name, just as it is; it is created only if it is missing."""
        identity = "key" if "key" in fields else "name"
        return cls._meta.model.objects.filter(**{identity: fields[identity]}).first() or cls.create(**fields)

    @classmethod
    def _generate(cls, strategy: str, params: dict[str, Any]) -> Any:
        if strategy != factory.CREATE_STRATEGY:
            return super()._generate(strategy, params)
        with transaction.atomic():
            return super()._generate(strategy, params)


class TopicFactory(ValidatedFactory):
    class Meta:
        model = Topic

    name = factory.Sequence(lambda n: f"/topic/{n}")


class DeviceFactory(ValidatedFactory):
    class Meta:
        model = Device

    name = factory.Sequence(lambda n: f"device-{n}")


class ZoneFactory(ValidatedFactory):
    """By default a square, `radius` degrees each way from `lat` and `lon`."""

    class Meta:
        model = Zone

    class Params:
        lat = 0.0
        lon = 0.0
        radius = 0.001

    name = factory.Sequence(lambda n: f"zone-{n}")

    @factory.lazy_attribute
    def geojson(self: Any) -> dict[str, Any]:
        corners = [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
        ring = [
            [round(self.lon + x * self.radius, 7), round(self.lat + y * self.radius, 7)] for x, y in corners
        ]
        return {"type": "Polygon", "coordinates": [ring]}


class ScheduleFactory(ValidatedFactory):
    class Meta:
        model = Schedule

    name = factory.Sequence(lambda n: f"schedule-{n}")
    timezone = "UTC"
    times = factory.LazyFunction(lambda: ["Mon-Fri 08:00-17:00"])


class ConditionVariableFactory(ValidatedFactory):
    class Meta:
        model = models.ConditionVariable

    variable = factory.Sequence(lambda n: f"value_{n} : /sensor/status.value_{n}")


class RequestedDataFactory(ValidatedFactory):
    class Meta:
        model = models.RequestedData

    name = factory.Sequence(lambda n: f"Requested data {n}")
    destination_url = "$EVENT$"
    payload = factory.LazyFunction(lambda: {"cached_timestamp": "$TIME$"})


class EventTypeFactory(ValidatedFactory):
    class Meta:
        model = models.EventType

    name = factory.Sequence(lambda n: f"Event type {n}")


class TriggerFactory(ValidatedFactory):
    """`variables={"volts": "/robot/status.volts"}` makes the condition variables, as in a rules file."""

    class Meta:
        model = models.Trigger

    class Params:
        variables = {"value": "/sensor/status.value"}

    key = factory.Sequence(lambda n: f"trigger_{n}")

    @factory.lazy_attribute
    def condition_variables(self: Any) -> list[models.ConditionVariable]:
        return [
            models.ConditionVariable(variable=f"{name} : {source}") for name, source in self.variables.items()
        ]

    @factory.lazy_attribute
    def condition(self: Any) -> str:
        if getattr(self, "silence", "") or not self.condition_variables:
            return ""
        return f"{self.condition_variables[0].to_variable()[0]} > 0"

    @classmethod
    def _create(cls, model_class: Any, *args: Any, event_type: Any = None, **kwargs: Any) -> Any:
        for part in (*kwargs["condition_variables"], *kwargs.get("requested_dataset", ())):
            if getattr(part, "pk", True) is None:
                part.save()
        return super()._create(model_class, *args, event_type=_event_type(event_type), **kwargs)


class EventFactory(ValidatedFactory):
    class Meta:
        model = models.Event

    trigger = None
    event_type = factory.Maybe(
        "trigger", factory.SelfAttribute("trigger.event_type"), factory.SubFactory(EventTypeFactory)
    )

    @classmethod
    def _create(cls, model_class: Any, *args: Any, event_type: Any = None, **kwargs: Any) -> Any:
        return super()._create(model_class, *args, event_type=_event_type(event_type), **kwargs)


class PoseSourceFactory(ValidatedFactory):
    class Meta:
        model = models.PoseSource

    name = factory.Sequence(lambda n: f"Pose source {n}")


class PoseFactory(ValidatedFactory):
    class Meta:
        model = models.Pose

    lat = factory.Faker("pyfloat", min_value=-80, max_value=80, right_digits=6)
    lon = factory.Faker("pyfloat", min_value=-179, max_value=179, right_digits=6)
    entity = factory.Sequence(lambda n: f"device-{n}")
    pose_source = factory.SubFactory(PoseSourceFactory)


class CampaignFactory(ValidatedFactory):
    class Meta:
        model = models.Campaign

    name = factory.Sequence(lambda n: f"Campaign {n}")


class ScenarioFactory(ValidatedFactory):
    class Meta:
        model = models.Scenario

    name = factory.Sequence(lambda n: f"Scenario {n}")


class TrialFactory(ValidatedFactory):
    """By default it runs from now. With Mole's `current=False`, it has ended as it started."""

    class Meta:
        model = models.Trial

    class Params:
        current = True

    campaign = factory.SubFactory(CampaignFactory)
    scenario = factory.SubFactory(ScenarioFactory)
    start_datetime = factory.LazyFunction(timezone.now)
    end_datetime = factory.Maybe("current", None, factory.SelfAttribute("start_datetime"))


class RequirementFactory(ValidatedFactory):
    class Meta:
        model = "verify.Requirement"

    name = factory.Sequence(lambda n: f"Requirement {n}")
    trigger = factory.SubFactory(TriggerFactory, fire="once")
    at_most = 0


class _ScheduledFactory(ValidatedFactory):
    class Meta:
        abstract = True

    @classmethod
    def _adjust_kwargs(cls, **fields: Any) -> dict[str, Any]:
        name = fields.get("schedule")
        return fields | {"schedule": find(Schedule, "name", name)} if isinstance(name, str) else fields


class NotificationFactory(_ScheduledFactory):
    """`event_types` and `schedule` may be given as rows or as names, and the rest as in a rules file."""

    class Meta:
        model = Notification
        skip_postgeneration_save = True

    name = factory.Sequence(lambda n: f"Notification {n}")
    service_url = "${TIDEGATE_SECRET_NOTIFY_URL}"

    @factory.post_generation
    def event_types(self: Any, create: bool, given: Any, **_: Any) -> None:
        if create and given:
            self.event_types.set([_event_type(each) for each in given])


class MuteFactory(_ScheduledFactory):
    """`start` is a rules file's `from`."""

    class Meta:
        model = Mute

    trigger = schedule = start = None
    where = ""
    device = factory.LazyAttributeSequence(
        lambda mute, n: "" if mute.trigger or mute.where or mute.schedule else f"device-{n}"
    )
    until = factory.LazyAttribute(
        lambda mute: None if mute.schedule else (mute.start or timezone.now()) + timedelta(hours=1)
    )


class BrokerFactory(ValidatedFactory):
    """`subscriptions=["fleet/{device}/temp"]` makes the subscriptions too."""

    class Meta:
        model = "mqtt.Broker"
        skip_postgeneration_save = True

    name = factory.Sequence(lambda n: f"Broker {n}")
    address = "mqtt://localhost:1883"

    @factory.post_generation
    def subscriptions(self: Any, create: bool, given: Any, **_: Any) -> None:
        for mqtt_filter in given if create and given else ():
            SubscriptionFactory(broker=self, filter=mqtt_filter)


class SubscriptionFactory(ValidatedFactory):
    class Meta:
        model = "mqtt.Subscription"

    broker = factory.SubFactory(BrokerFactory)
    filter = factory.Sequence(lambda n: f"fleet/{{device}}/sensor{n}")


def _event_type(given: Any) -> Any:
    """An event type may be given by name, and is then created if it is missing."""
    return EventTypeFactory.ensure(name=given) if isinstance(given, str) else given
