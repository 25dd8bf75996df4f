from typing import Any, Self

from django.conf import settings
from django.db import models

from data_collection.models.trigger_parts import TriggerPart
from data_collection.requested_data import EVENT, POSES_PATH, RequestedDataRule
from infrastructure.errors import InputError
from infrastructure.outbox.addresses import check_url, check_variables, shown_url
from infrastructure.outbox.secret_headers import HIDDEN, check_headers


def is_webhook(destination: str) -> bool:
    return destination.removeprefix(settings.TIDEGATE_URL).rstrip("/") not in (EVENT, POSES_PATH.rstrip("/"))


def shown_destination(destination: str) -> str:
    """For all but those who may edit it."""
    return shown_url(destination) if is_webhook(destination) else destination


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
        self.keep_hidden_url()
        self.to_rule()
        self._check_address()
        self._check_headers()
        self.check_triggers("requested_dataset")

    def to_rule(self) -> RequestedDataRule:
        return RequestedDataRule(self.name, self.destination_url, self.payload)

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
            if "://" in self.destination_url:
                check_url(self.destination_url)
                check_variables(self.destination_url)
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
