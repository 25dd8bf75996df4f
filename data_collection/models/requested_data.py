from typing import Any, Self

from django.db import models

from data_collection.models.trigger_parts import TriggerPart
from data_collection.requested_data import RequestedDataRule
from telemetry.errors import InputError
from telemetry.outbox.addresses import check_url
from telemetry.outbox.secret_headers import check_headers


class RequestedData(TriggerPart):
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    destination_url = models.CharField(
        "destination URL",
        max_length=2000,
        help_text="$EVENT$ for the event's metadata, /api/poses/ for a pose, or a URL to post to.",
    )
    payload = models.JSONField(
        default=dict,
        blank=True,
        help_text='Values are "/topic.field", "[fixed text]", "$EVENT$", "$TIME$" or "$DEVICE$".',
    )
    secret_headers = models.JSONField(
        default=dict, blank=True, help_text="Sent with each post, and never shown again or exported."
    )
    _stored_headers: object = None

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

    def validate(self) -> None:
        self.to_rule()
        self._check_address()
        self._check_headers()
        self.check_triggers("requested_dataset")

    def to_rule(self) -> RequestedDataRule:
        return RequestedDataRule(self.name, self.destination_url, self.payload)

    @property
    def secret_header_names(self) -> list[str]:
        return list(self.secret_headers)

    def _check_address(self) -> None:
        try:
            if "://" in self.destination_url:
                check_url(self.destination_url)
        except InputError as mistake:
            raise mistake.under("destination_url") from None

    def _check_headers(self) -> None:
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
