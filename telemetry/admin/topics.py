"""The lists of topics, last values and rejected messages."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from infrastructure.admin.display import NOTHING, code, link, link_to_list, moment_of
from infrastructure.admin.links import topic_url
from infrastructure.admin.validated import LongListAdmin, ReadOnlyAdmin, ValidatedAdmin, exact_filter
from infrastructure.times import MILLISECOND, SECOND, format_duration
from telemetry.models import LastValues, RejectedMessage, Topic
from telemetry.topic_names import PULSAR_PREFIX
from telemetry.topics import ODDITIES

_received = moment_of("received", "received")


@admin.register(LastValues)
class LastValuesAdmin(LongListAdmin, ReadOnlyAdmin):
    list_display = ["topic", "device", _received, "start_of_values"]
    list_filter = [exact_filter("topic", "topic"), exact_filter("device", "device")]
    search_fields = ["topic", "device"]
    ordering = ["topic", "device"]
    fields = readonly_fields = ["topic", "device", _received, moment_of("time", "time"), "all_values"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """The running cacher would not notice. Retiring the device is the way."""
        return False

    @admin.display(description="Values")
    def start_of_values(self, last: LastValues) -> str:
        return code(last.values, 120)

    @admin.display(description="Values")
    def all_values(self, last: LastValues) -> str:
        return code(last.values)


_received = moment_of("received", "received")


@admin.register(RejectedMessage)
class RejectedMessageAdmin(ReadOnlyAdmin):
    list_display = [_received, "topic", "reason", "start_of_payload"]
    list_filter = ["topic"]
    search_fields = ["reason", "payload"]
    fields = readonly_fields = ["topic", _received, "reason", "whole_payload"]

    @admin.display(description="Payload")
    def start_of_payload(self, rejected: RejectedMessage) -> str:
        return code(rejected.payload, 80)

    @admin.display(description="Payload")
    def whole_payload(self, rejected: RejectedMessage) -> str:
        return code(rejected.payload)


_SETTINGS = [
    "name",
    "device_field",
    "time_field",
    "time_unit",
    "timezone",
    "each",
    "max_delay",
    "retention",
    "fields",
]
_last_received = moment_of("last_received", "last message")


@admin.register(Topic)
class TopicAdmin(ValidatedAdmin):
    list_display = [
        "topic",
        "device_field",
        "time_field",
        "messages",
        "late",
        "ahead",
        "rejections",
        _last_received,
        "settings",
    ]
    list_display_links = ["settings"]
    search_fields = ["name"]
    actions = ["reset_counts"]
    readonly_fields = [
        "on_pulsar",
        "messages",
        _last_received,
        "late",
        "ahead",
        "untimed",
        "corrected",
        "uncomputed",
        "rejections",
        "lag",
        "fields_and_values",
    ]
    add_fieldsets = [(None, {"fields": _SETTINGS})]
    fieldsets = [*add_fieldsets, ("Traffic", {"fields": readonly_fields})]

    @admin.display(description="Pulsar topic")
    def on_pulsar(self, topic: Topic) -> str:
        return PULSAR_PREFIX + topic.pulsar_name

    @admin.display(description="Rejected", ordering="rejected")
    def rejections(self, topic: Topic) -> str:
        return (
            link_to_list("telemetry_rejectedmessage", topic.rejected, topic=topic.name)
            if topic.rejected
            else "0"
        )

    @admin.display(description="Longest lag")
    def lag(self, topic: Topic) -> str:
        if topic.longest_lag <= 0:
            return NOTHING
        unit = SECOND if topic.longest_lag > SECOND else MILLISECOND
        seen = format_duration(topic.longest_lag // unit * unit)
        if suggested := topic.suggested_max_delay:
            return f"{seen}. If its devices upload in batches, set max delay to {suggested}."
        return seen

    @admin.display(ordering="name")
    def topic(self, topic: Topic) -> str:
        return link(topic_url(topic.name), topic.name)

    @admin.display(description="")
    def settings(self, topic: Topic) -> str:
        return "Settings"

    def fields_and_values(self, topic: Topic) -> str:
        return link(topic_url(topic.name), "Show them")

    @admin.action(description="Reset counts and longest lag", permissions=["change"])
    def reset_counts(self, request: HttpRequest, topics: QuerySet[Topic]) -> None:
        topics.update(messages=0, longest_lag=0, examples={}, **dict.fromkeys(ODDITIES, 0))
