import re
from typing import Any, Self
from urllib.parse import urlsplit

from django.db import models

from data_collection.models.trigger_parts import TriggerPart
from data_collection.requested_data import RequestedDataRule
from telemetry.errors import InputError

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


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
        self._check_headers()
        self.check_triggers("requested_dataset")

    def to_rule(self) -> RequestedDataRule:
        return RequestedDataRule(self.name, self.destination_url, self.payload)

    def _check_headers(self) -> None:
        headers = self.secret_headers
        if not isinstance(headers, dict) or not all(
            _HEADER_NAME.fullmatch(str(name)) and isinstance(value, str) and _HEADER_VALUE.fullmatch(value)
            for name, value in headers.items()
        ):
            raise InputError(
                'Each header has a name and one line of ASCII text, such as "Authorization": "Bearer abc".',
                "secret_headers",
            )
        if headers and headers is self._stored_headers:
            # Or else whoever may edit the destination could have the secrets sent to themselves.
            stored_url = RequestedData.objects.values_list("destination_url", flat=True).get(pk=self.pk)
            if urlsplit(stored_url)[:2] != urlsplit(self.destination_url)[:2]:
                raise InputError(
                    "The secret headers were given for another server. Enter them again, or remove them.",
                    "secret_headers",
                )
