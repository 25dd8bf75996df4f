import json
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator
from unfold.decorators import display

from infrastructure.admin.validated import ReadOnlyAdmin
from infrastructure.outbox.models import Delivery
from infrastructure.outbox.queue import send_again
from infrastructure.storable import storable_text


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = ["id", "status", "kind", "short_destination", "source", "device", "created", "problem"]
    list_display_links = ["id", "short_destination"]
    list_filter = ["state", "kind"]
    search_fields = ["destination", "source", "device"]
    keeps_fresh = True
    show_full_result_count = False
    actions = ["send_selected_again"]
    change_form_outer_before_template = "outbox/send_again.html"
    fields = readonly_fields = [
        "status",
        "problem",
        "kind",
        "destination",
        "source",
        "device",
        "event",
        "created",
        "attempts",
        "finished",
        "key",
        "content",
    ]

    def lookup_allowed(self, lookup: str, value: Any, request: HttpRequest | None = None) -> bool:
        """A filter would give a secret away letter by letter."""
        return not lookup.startswith(("address", "options")) and super().lookup_allowed(
            lookup, value, request
        )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Delivery]:
        return Delivery.with_problems().defer("body")

    @display(
        ordering="state",
        label={"delivered": "success", "pending": "info", "retrying": "warning", "failed": "danger"},
    )
    def status(self, delivery: Any) -> str:
        return "retrying" if delivery.state == Delivery.State.PENDING and delivery.problem else delivery.state

    @display(description="destination")
    def short_destination(self, delivery: Delivery) -> str:
        return Truncator(delivery.destination).chars(50)

    def problem(self, delivery: Any) -> str:
        return delivery.problem

    def event(self, delivery: Delivery) -> str:
        if delivery.event_id is None:
            return "-"
        page = reverse("admin:data_collection_event_change", args=[delivery.event_id])
        return format_html('<a class="text-primary-600" href="{}">Event {}</a>', page, delivery.event_id)

    @display(description="payload")
    def content(self, delivery: Delivery) -> str:
        text = Truncator(json.dumps(delivery.payload, indent=2, ensure_ascii=False)).chars(20_000)
        return format_html('<pre style="white-space: pre-wrap">{}</pre>', storable_text(text))

    def has_send_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("outbox.change_delivery")

    @admin.action(description="Send again", permissions=["send"])
    def send_selected_again(self, request: HttpRequest, deliveries: QuerySet[Delivery]) -> None:
        count = send_again(deliveries)
        self.message_user(
            request, f"{count:,} {'delivery' if count == 1 else 'deliveries'} will be sent again."
        )
