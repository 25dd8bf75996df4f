from collections.abc import Collection
from typing import Any, Self

from django.conf import settings
from django.db import models

from data_collection.models.trigger_parts import TriggerPart
from data_collection.requested_data import (
    EVENT,
    FIRE,
    METHODS,
    MQTT,
    POSES_PATH,
    WHEN,
    RequestedDataRule,
    broker_and_topic,
    is_mqtt,
    refuse_to_lose_broker,
)
from infrastructure.declarations import declared
from infrastructure.errors import InputError, suggestion
from infrastructure.outbox.addresses import check_url, check_variables, shown_url
from infrastructure.outbox.secret_headers import HIDDEN, check_headers


def is_webhook(destination: str) -> bool:
    is_own = destination.removeprefix(settings.TIDEGATE_URL).rstrip("/") in (EVENT, POSES_PATH.rstrip("/"))
    return not (is_own or is_mqtt(destination))


def shown_destination(destination: str) -> str:
    """For all but those who may edit it."""
    return shown_url(destination) if is_webhook(destination) else destination


class RequestedData(TriggerPart):
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    destination_url = models.CharField(
        "destination URL",
        max_length=2000,
        help_text="$EVENT$ for the event's metadata, /api/poses/ for a pose, a URL to post to, or "
        "mqtt://BROKER/topic. A path or topic may hold {device} or {values.name}.",
    )
    when = models.CharField(
        max_length=10,
        default=FIRE,
        blank=True,
        choices=list(zip(WHEN, ("When it fires", "When the event ends"), strict=True)),
    )
    method = models.CharField(
        max_length=10, default=METHODS[0], blank=True, choices=[(one, one) for one in METHODS]
    )
    payload = models.JSONField(
        default=dict,
        blank=True,
        help_text='Values are "/topic.field", "[fixed text]", "$TEXT$ Low flow on {device}", '
        '"$EVENT$", "$TIME$" or "$DEVICE$".',
    )
    secret_headers = models.JSONField(
        default=dict, blank=True, help_text="Sent with each post, and never shown again or exported."
    )
    _stored_headers: object = None
    coming_brokers: Collection[str] = ()  # that will be saved with it
    is_checked_with_trigger = False  # as that will be saved, and so not against the stored one

    class Meta:
        ordering = ["name", "id"]
        verbose_name_plural = "requested data"

    def __str__(self) -> str:
        return self.name

    @classmethod
    def from_db(cls, *args: Any, **kwargs: Any) -> Self:
        row = super().from_db(*args, **kwargs)
        row._stored_headers = row.__dict__.get("secret_headers")
        return row

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        self.when, self.method = str(self.when or FIRE).lower(), str(self.method or METHODS[0]).upper()
        super().clean_fields(exclude)

    def validate(self) -> None:
        self.keep_hidden_url()
        self.to_rule().refuse_pitfalls()
        self._check_address()
        self._check_headers()
        if not self.is_checked_with_trigger:
            self.check_triggers("requested_dataset")

    def to_rule(self) -> RequestedDataRule:
        return RequestedDataRule(self.name, self.destination_url, self.payload, self.when, self.method)

    def unusual_settings(self) -> dict[str, str]:
        usual = {"when": FIRE, "method": METHODS[0]}
        return {name: value for name in usual if (value := getattr(self, name)) != usual[name]}

    @property
    def secret_header_names(self) -> list[str]:
        return list(self.secret_headers)

    def destination_for(self, user: Any) -> str:
        may_edit = user.has_perm("data_collection.change_requesteddata")
        return self.destination_url if may_edit else shown_destination(self.destination_url)

    def keep_hidden_url(self) -> None:
        if HIDDEN not in self.destination_url:
            return
        stored = RequestedData.objects.filter(pk=self.pk).values_list("destination_url", flat=True).first()
        if not stored or self.destination_url not in (stored, shown_destination(stored)):
            raise InputError(
                f"The path is {HIDDEN}, but no URL is stored for it at this host. Write it out, or take it "
                "from the environment, as in https://example.org/${TIDEGATE_SECRET_NAME}.",
                "destination_url",
            )
        self.destination_url = stored

    def _check_address(self) -> None:
        try:
            if is_mqtt(self.destination_url):
                self._check_broker()
            elif "://" in self.destination_url:
                check_url(self.destination_url)
                check_variables(self.destination_url)
        except InputError as mistake:
            raise mistake.under("destination_url") from None

    def _check_broker(self) -> None:
        name = broker_and_topic(self.destination_url)[0]
        known = {
            *self.coming_brokers,
            *(one for names in declared("deliveries", "broker_names") for one in names()),
        }
        if name not in known:
            hint = suggestion(name, known) or " Give its name, not its address."
            raise InputError(f'There is no MQTT broker "{name}".{hint}')

    def _check_headers(self) -> None:
        if self.secret_headers and is_mqtt(self.destination_url):
            raise InputError("MQTT has no headers. Remove them.", "secret_headers")
        try:
            check_headers(self.secret_headers)
        except InputError as mistake:
            raise mistake.under("secret_headers") from None
        if self.secret_headers and self.secret_headers is self._stored_headers:
            # Or else whoever may edit the destination could have the secrets sent to themselves.
            stored = RequestedData.objects.filter(pk=self.pk).exclude(destination_url=self.destination_url)
            if self.secret_headers in stored.values_list("secret_headers", flat=True):
                raise InputError(
                    "The secret headers were given for another URL. Enter them again, or remove them.",
                    "secret_headers",
                )


def check_broker_is_unused(broker: str) -> None:
    rows = RequestedData.objects.filter(destination_url__startswith=MQTT)
    refuse_to_lose_broker(broker, rows.values_list("name", "destination_url"))
