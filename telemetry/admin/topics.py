from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from infrastructure.admin.display import NOTHING, link, link_to_list, moment_of
from infrastructure.admin.validated import ValidatedAdmin
from infrastructure.times import MILLISECOND, SECOND, format_duration
from telemetry.admin.links import topic_url
from telemetry.models import Topic
from telemetry.topic_names import PULSAR_PREFIX
from telemetry.topics import ODDITIES

_SETTINGS = ["name", "device_field", "time_field", "time_unit", "timezone", "each", "max_delay", "retention"]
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
