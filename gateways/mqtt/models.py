import secrets
from collections.abc import Sequence
from datetime import timedelta
from itertools import product
from typing import Any

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from data_collection.models.requested_data import check_broker_is_unused
from gateways.mqtt.access import PROTOCOLS, SECRETS, Access
from gateways.mqtt.address import parse_address
from gateways.mqtt.inbox import shared_topic
from gateways.mqtt.subscription import MAX_FILTER_LENGTH, SubscriptionRule, check_beside
from infrastructure.errors import InputError
from infrastructure.models.validated import ValidatedModel
from telemetry.models import Topic
from telemetry.topic_names import MAX_TOPIC_LENGTH
from telemetry.topics import NO_FIELD

MAX_BROKERS = 100
MAX_PASSWORD_LENGTH = 8000
MAX_PEM_LENGTH = 100_000
LEASE = timedelta(seconds=8)
# By the database's clock, so that the machines' own clocks need not agree.
LAPSED = Q(beat__lt=Now() - LEASE)
_FROM_ENVIRONMENT = "${TIDEGATE_SECRET_NAME} takes it from the environment."


class _Kept(str):
    """A secret as it came from the database, and so not one that was given with this change."""


class SecretField(models.TextField):
    def from_db_value(self, value: str, *context: Any) -> str:
        return _Kept(value)

    def get_prep_value(self, value: Any) -> Any:
        return "".join(value) if isinstance(value, _Kept) else super().get_prep_value(value)


class Broker(ValidatedModel):
    """An MQTT server that Tidegate takes messages from."""

    name = models.CharField(max_length=200, unique=True, help_text="Such as Depot.")
    address = models.CharField(max_length=300, help_text="mqtt://host:1883, or mqtts://host:8883 for TLS.")
    is_active = models.BooleanField(default=True)
    username = models.CharField(max_length=500, blank=True)
    password = SecretField(
        max_length=MAX_PASSWORD_LENGTH, blank=True, help_text=f"It is never shown again. {_FROM_ENVIRONMENT}"
    )
    ca_certificate = models.TextField(
        "CA certificate",
        max_length=MAX_PEM_LENGTH,
        blank=True,
        help_text="In PEM form: who signed the broker's certificate. Empty: those that the system trusts.",
    )
    client_certificate = models.TextField(
        max_length=MAX_PEM_LENGTH, blank=True, help_text="In PEM form, if the broker asks for one."
    )
    client_key = SecretField(
        max_length=MAX_PEM_LENGTH, blank=True, help_text=f"It is never shown again. {_FROM_ENVIRONMENT}"
    )
    protocol = models.CharField(
        max_length=10, default=PROTOCOLS[0], choices=[(each, f"MQTT {each}") for each in PROTOCOLS]
    )
    client_id = models.CharField(
        "client ID",
        max_length=200,
        blank=True,
        help_text="Names the session at the broker; no other client may use it. Empty: Tidegate makes one.",
    )
    connections = models.PositiveSmallIntegerField(
        default=1,
        help_text="More than 1 only if the broker limits each, as AWS IoT does to 100 messages a second. They "
        "share the messages, which may then come out of order.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def validate(self) -> None:
        try:
            self.address = str(parse_address(self.address))
        except InputError as mistake:
            raise mistake.under("address") from None
        for name in (*SECRETS, "ca_certificate", "client_certificate"):
            if len(getattr(self, name)) > (
                most := MAX_PASSWORD_LENGTH if name == "password" else MAX_PEM_LENGTH
            ):
                raise InputError(f"This has at most {most:,} characters.", name)
        self.to_access().check()
        others = Broker.objects.exclude(pk=self.pk)
        if others.count() >= MAX_BROKERS:
            raise InputError(f"There are {MAX_BROKERS} brokers already, which is the limit.")
        if self.client_id and (twin := others.filter(address=self.address, client_id=self.client_id).first()):
            raise InputError(
                f'"{twin}" has this address and client ID, so each would cut the other off.', "client_id"
            )
        self._refuse_to_redirect_secrets()
        if renamed := Broker.objects.filter(pk=self.pk).exclude(name=self.name).first():
            check_broker_is_unused(renamed.name)
        if self.pk:
            try:
                self.check_against_twins(self.to_rules())
            except InputError as mistake:
                raise InputError(mistake.message) from None

    def validate_delete(self) -> None:
        check_broker_is_unused(self.name)

    def check_against_twins(self, rules: Sequence[SubscriptionRule]) -> None:
        """A twin is another entry for the same server."""
        try:
            server = parse_address(self.address).server
        except InputError:  # a page checks subscriptions even if it refuses their broker
            return
        if not self.is_active or not rules:
            return
        others = Broker.objects.filter(is_active=True).exclude(pk=self.pk)
        for twin in (other for other in others if parse_address(other.address).server == server):
            for rule, taken in product(rules, twin.to_rules()):
                if rule.doubles(taken):
                    raise InputError(
                        f'The broker "{twin}" is the same server and has "{taken.filter}", so a message on '
                        f'"{rule.filter}" would be taken twice. Narrow one of them, or give it a topic of its '
                        "own. For more messages a second, raise that broker's connections.",
                        "filter",
                    )

    def _refuse_to_redirect_secrets(self) -> None:
        stored = Broker.objects.filter(pk=self.pk).values_list("address", "ca_certificate").first()
        if stored and (stored[0], stored[1].split()) != (self.address, self.ca_certificate.split()):
            for name in SECRETS:
                if (secret := getattr(self, name)) and isinstance(secret, _Kept):
                    raise InputError(
                        f"The stored {name.replace('_', ' ')} does not follow a change of address or of CA "
                        "certificate. Give it again, or remove it.",
                        name,
                    )

    def after_save(self) -> None:
        Session.objects.get_or_create(broker=self)
        Session.objects.filter(broker=self).update(losses={})
        for name in SECRETS:
            setattr(self, name, _Kept(getattr(self, name)))

    def to_access(self, default_client_id: str = "") -> Access:
        texts = ("protocol", "username", "ca_certificate", "client_certificate", *SECRETS)
        return Access(
            parse_address(self.address),
            client_id=self.client_id or default_client_id,
            connections=self.connections,
            **{name: getattr(self, name) for name in texts},
        )

    def to_rules(self) -> tuple[SubscriptionRule, ...]:
        return tuple(subscription.to_rule() for subscription in self.subscriptions.all())


class Subscription(ValidatedModel):
    broker = models.ForeignKey(Broker, models.CASCADE, related_name="subscriptions")
    filter = models.CharField(
        max_length=MAX_FILTER_LENGTH,
        help_text="Such as fleet/{device}/temp. {device} is a + that names the device; + and # work as usual.",
    )
    topic = models.CharField(
        max_length=MAX_TOPIC_LENGTH,
        blank=True,
        help_text="Empty: the MQTT topic without its {device} level, such as /fleet/temp.",
    )

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.filter

    def validate(self) -> None:
        rule = self.to_rule().tidied()
        self.filter, self.topic = rule.filter, rule.topic
        topic, device = rule.route(rule.mqtt_filter)
        if device and Topic.objects.filter(name=topic, device_field=NO_FIELD).exists():
            raise InputError(shared_topic(topic), "filter")

    def after_save(self) -> None:
        """Only now, since a page that changes several subscriptions validates each before it saves any."""
        others = Subscription.objects.filter(broker=self.broker).exclude(pk=self.pk)
        with self._refusing():
            check_beside(self.to_rule(), [other.to_rule() for other in others])
            self.broker.check_against_twins([self.to_rule()])

    def to_rule(self) -> SubscriptionRule:
        return SubscriptionRule(self.filter, self.topic)


def session_name() -> str:
    return f"tidegate{secrets.token_hex(7)}"  # every broker takes up to 23 letters and digits


class Session(models.Model):
    """Who holds a broker's session, and how it fares. It outlives its broker until its outage is ended."""

    broker = models.OneToOneField(Broker, models.SET_NULL, null=True, related_name="session")
    # The default client ID, and the source of its outages.
    name = models.CharField(max_length=23, default=session_name)
    holder = models.CharField(max_length=32, blank=True)
    beat = models.DateTimeField(db_default=Now())
    connected_since = models.DateTimeField(null=True)
    problem = models.TextField(blank=True)
    refused = models.JSONField(default=dict)  # the broker's reason, by MQTT filter
    grants_only_qos_0 = models.BooleanField(default=False)
    subscribed = models.JSONField(default=list)  # every MQTT filter that the broker may still have
    marked = models.JSONField(default=list, null=True)  # the topics of the open outage; null if in doubt
    turn = models.BigIntegerField(default=0)  # rises with each attempt to change `marked`
    opened_as = models.TextField(blank=True)  # `Access.session_key`
    opened = models.PositiveSmallIntegerField(default=0)  # sessions that the broker has under that key
    peer = models.CharField(max_length=100, blank=True)  # the IP address and port last connected to
    losses = models.JSONField(default=dict)  # by kind: their count, and the time of the last

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class Receipt(models.Model):
    """The cacher's note of an entry whose messages the broker may send again. See `receipts.py`."""

    shard = models.SmallIntegerField(db_default=1)  # each reads all entries, at its own pace
    session = models.CharField(max_length=23)  # its name
    attempt = models.CharField(max_length=12)
    serial = models.BigIntegerField()
    packets = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Receipt {self.serial} of {self.session}"


class SeenMessages(models.Model):
    """What `retained.Seen` holds. It has a table of its own so that a heartbeat does not rewrite it."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True)
    digests = models.BinaryField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Seen by {self.session}"
