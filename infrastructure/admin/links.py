"""Where the pages are. A name goes in the query, since it may hold slashes, dots or anything else."""

from urllib.parse import urlencode

from django.urls import reverse


def page_url(view: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{reverse(view)}?{urlencode(given)}" if given else reverse(view)


def topic_url(topic: str) -> str:
    return page_url("topic-page", name=topic)


def device_url(device: str) -> str:
    return page_url("device-page", name=device)
