"""The lists of topics, last values and rejected messages."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from infrastructure.admin.display import NOTHING, code, link, link_to_list, moment_of
from infrastructure.admin.links import topic_url
from infrastructure.admin.lists import LongListAdmin, exact_filter
from infrastructure.admin.validated import ReadOnlyAdmin, ValidatedAdmin, ValidatedForm
from infrastructure.times import MILLISECOND, SECOND, format_duration
from infrastructure.value_text import value_text
from telemetry.cache.latest import corrected, latest_of
from telemetry.models import LastValues, RejectedMessage, Topic
from telemetry.models.topics import DEFAULT_RETENTION
from telemetry.topic_names import PULSAR_PREFIX
from telemetry.topics import ODDITIES

_received = moment_of("received", "received")


@admin.register(LastValues)
class LastValuesAdmin(LongListAdmin, ReadOnlyAdmin):
    list_display = ["topic", "device", _received, "start_of_values"]
    list_filter = [exact_filter("topic", "topic"), exact_filter("device", "device")]
    search_fields = ["topic", "device", "values"]
    ordering = ["topic", "device"]
    fields = readonly_fields = ["topic", "device", _received, moment_of("time", "time"), "all_values"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """The running cacher would not notice. Retiring the device is the way."""
        return False

    @admin.display(description="Values")
    def start_of_values(self, last: LastValues) -> str:
        return code(_values_of(last), 120)

    @admin.display(description="Values")
    def all_values(self, last: LastValues) -> str:
        return code(_values_of(last))


def _values_of(last: LastValues) -> str:
    found = corrected(last.topic, latest_of(last.topic, [last.device]))
    return value_text(found[0].values) if found else last.values


@admin.register(RejectedMessage)
class RejectedMessageAdmin(ReadOnlyAdmin):
    list_display = [_received, "topic", "reason", "start_of_payload"]
    list_filter = ["topic"]
    list_before_template = "telemetry/rejections_kept.html"
    search_fields = ["topic", "reason", "payload"]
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


_HISTORY_STAYS = (
    "Its history stays under the name {}, and is then kept for "
    + DEFAULT_RETENTION
    + ". Its devices' last values "
    "go. Devices, triggers and streams that use that name go on using it, with default settings."
)


class TopicForm(ValidatedForm):
    def clean_name(self) -> str:
        name, stored = self.cleaned_data["name"], self.instance
        if stored.last_received and name != stored.name and "_rename" not in self.data:
            box = '<label><input type="checkbox" name="_rename"> <b>Rename it all the same</b></label>'
            raise ValidationError(
                format_html(f"This topic has had messages. {_HISTORY_STAYS} {box}", stored.name)
            )
        return name


@admin.register(Topic)
class TopicAdmin(ValidatedAdmin):
    form = TopicForm
    keeps_fresh = True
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

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        heard = [] if request.POST.get("post") else [topic.name for topic in objs if topic.last_received]
        for name in heard[:5]:
            self.message_user(
                request, f"{name} has had messages. {_HISTORY_STAYS.format(name)}", messages.WARNING
            )
        return super().get_deleted_objects(objs, request)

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

    @admin.action(description="Reset the counts of trouble, and longest lag", permissions=["change"])
    def reset_counts(self, request: HttpRequest, topics: QuerySet[Topic]) -> None:
        topics.update(longest_lag=0, examples={}, **dict.fromkeys(ODDITIES, 0))
