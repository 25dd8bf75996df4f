"""The sidebar, in the order in which a user meets things. It shows only what the user may open."""

from typing import Any, NamedTuple

from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse


class Page(NamedTuple):
    """A page that is no model's list."""

    view: str
    permission: str


class Item(NamedTuple):
    title: str
    icon: str
    target: Page | str  # a model, as `app.model`
    also_active_under: tuple[str, ...] = ()


_READ = "access.read_data"
_OTHERS = "Building blocks"  # takes the models that are named nowhere
_FOLDED = {"Logs", _OTHERS, "System"}
GROUPS = {
    "": [
        Item("Home", "home", Page("home", "")),
        Item("Events", "notifications_active", "data_collection.event", ("events/",)),
        Item(
            "Devices",
            "precision_manufacturing",
            Page("devices-page", _READ),
            ("device/", "telemetry/device/"),
        ),
        Item("Topics", "rss_feed", "telemetry.topic", ("topic/",)),
        Item("Charts", "show_chart", Page("charts-page", _READ)),
        Item("Boards", "dashboard", "boards.board", ("board/",)),
        Item("Weekly look", "date_range", Page("weekly-page", _READ)),
        Item("Why didn't it fire?", "troubleshoot", Page("explain", _READ)),
    ],
    "Field tests": [
        Item("Campaigns", "flag", "data_collection.campaign", ("campaigns/",)),
        Item("Trials", "timer", "data_collection.trial", ("trials/",)),
        Item("Requirements", "checklist", "verify.requirement"),
    ],
    "Rules": [
        Item("Triggers", "bolt", "data_collection.trigger"),
        Item("Streams", "stacked_line_chart", "streams.stream"),
        Item("Generators", "science", "generators.generator"),
        Item("Notifications", "campaign", "notifications.notification"),
        Item("Mutes", "notifications_off", "notifications.mute"),
        Item("Schedules", "schedule", "telemetry.schedule"),
        Item("Zones", "pentagon", "telemetry.zone"),
        Item("MQTT brokers", "hub", "mqtt.broker"),
    ],
    "Logs": [
        Item("Rule changes", "history", "changes.rulechange", ("data_collection/triggerversion/",)),
        Item("Deliveries", "outbox", "outbox.delivery"),
        Item("Rejected messages", "block", "telemetry.rejectedmessage"),
        Item("Event deletions", "delete_sweep", "data_collection.eventdeletion"),
        Item("Poses", "location_on", "data_collection.pose"),
        Item("Generator runs", "play_circle", "generators.run", ("generators/logentry/",)),
    ],
    _OTHERS: [
        Item("Event types", "label", "data_collection.eventtype"),
        Item("Variables", "variables", "data_collection.conditionvariable"),
        Item("Requested data", "webhook", "data_collection.requesteddata"),
        Item("Scenarios", "route", "data_collection.scenario"),
        Item("Pose sources", "satellite_alt", "data_collection.posesource"),
        Item("Assets", "inventory_2", "assets.asset"),
        Item("Asset models", "category", "assets.assetmodel"),
        Item("Asset trees", "account_tree", "assets.assettree"),
    ],
    "System": [
        Item("Health", "monitor_heart", Page("system-page", _READ)),
        Item("API", "api", Page("api-docs", _READ)),
        Item("Tokens", "key", "access.token"),
        Item("Users", "person", "auth.user"),
        Item("Roles", "group", "auth.group"),
    ],
}
# Reached from other pages.
_UNLISTED = {
    "telemetry.device",
    "telemetry.lastvalues",
    "data_collection.triggerversion",
    "generators.logentry",
}


def navigation(request: HttpRequest) -> list[dict[str, Any]]:
    models = {
        model["model"]._meta.label_lower: model
        for app in admin.site.get_app_list(request)
        for model in app["models"]
        if model["admin_url"]
    }
    named = _UNLISTED | {item.target for items in GROUPS.values() for item in items}
    others = [Item(model["name"], "widgets", label) for label, model in models.items() if label not in named]
    return [
        {
            "title": title,
            "collapsible": title in _FOLDED,
            "items": [
                _entry(request, item, link)
                for item in (items + others if title == _OTHERS else items)
                if (link := _link(request, item.target, models))
            ],
        }
        for title, items in GROUPS.items()
    ]


def _link(request: HttpRequest, target: Page | str, models: dict[str, Any]) -> str:
    if isinstance(target, str):
        return models[target]["admin_url"] if target in models else ""
    return reverse(target.view) if not target.permission or request.user.has_perm(target.permission) else ""


def _entry(request: HttpRequest, item: Item, link: str) -> dict[str, Any]:
    root = reverse("home")
    within = (link, *(root + path for path in item.also_active_under))
    is_active = request.path == root if link == root else request.path.startswith(within)
    return {"title": item.title, "icon": item.icon, "link": link, "active": is_active}
