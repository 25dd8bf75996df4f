"""Follows every link from the home page, so that a new page is covered without anyone remembering to."""

import html
import re
from urllib.parse import parse_qsl, urljoin, urlsplit

import pytest
from django.contrib import admin
from django.urls import reverse

from data_collection.factories import factories
from data_collection.models import Event, Trigger
from generators.factories import GeneratorFactory
from infrastructure.models.validated import changes_by
from infrastructure.outbox.models import Delivery
from streams.factories import StreamFactory
from streams.models import Stream
from telemetry.messages import Origin

TAG = "<img src=x>"
MARKUP = f"'\">{TAG}"
TOPIC = f"/{MARKUP}"
LINK = re.compile(r'(?:href|data-source)="([^"#]+)')
NO_PAGES = re.compile(r"/admin/(logout|jsi18n)|/live/|/export\.")


@pytest.fixture
def markup_everywhere(send):
    with changes_by(MARKUP):
        factories.TriggerFactory(
            name=MARKUP,
            variables={"a": f"{TOPIC}.{MARKUP}"},
            condition="a != ''",
            fire="once",
            event_type=MARKUP,
            requested_dataset=[factories.RequestedDataFactory(name=MARKUP, payload={MARKUP: f"[{MARKUP}]"})],
        )
        factories.DeviceFactory(name=MARKUP, attributes={MARKUP: MARKUP}, expected_on=[TOPIC])
        factories.ZoneFactory(name=MARKUP, lat=1, lon=1)
        factories.NotificationFactory(name=MARKUP)
        factories.MuteFactory(device=MARKUP, reason=MARKUP)
        StreamFactory(description=MARKUP, target="/rows")
        generator = GeneratorFactory()
    generator.start()
    values = {"device": MARKUP, MARKUP: MARKUP, "lat": 1, "lon": 1}
    send(TOPIC, values, MARKUP)
    send("/rows", values)
    send(
        generator.definition().config.topics[0].name,
        values,
        origin=Origin(generator.key, 1, generator.run.pk),
    )
    factories.PoseFactory(entity=MARKUP, pose_source__name=MARKUP, lat=1, lon=1)
    factories.EventFactory(device=MARKUP, metadata={MARKUP: MARKUP}, origin_generator=MARKUP)
    Event.objects.update(note=MARKUP)
    Event.objects.filter(is_open=False).acknowledge(MARKUP)
    Trigger.objects.update(error_count=1, last_error=MARKUP)
    Stream.objects.update(last_error=MARKUP)
    texts = dict.fromkeys(["destination", "source", "device", "last_error"], MARKUP)
    Delivery.objects.create(kind="webhook", body="{}", state="failed", **texts)


def kind_of(url):
    """One page of each kind will do, and a list needs no trying with each of its filters."""
    _, _, path, query, _ = urlsplit(url)
    return re.sub(r"\d+", "1", path), tuple(pair for pair in parse_qsl(query) if pair[0] in ("name", "field"))


def crawl(client):
    pages, waiting, seen = {}, ["/admin/"], {kind_of("/admin/")}
    while waiting:
        url = waiting.pop()
        pages[url] = page = client.get(url, follow=True)
        for link in (urljoin(url, html.unescape(found)) for found in LINK.findall(page.text)):
            if link.startswith("/admin/") and not NO_PAGES.search(link) and kind_of(link) not in seen:
                seen.add(kind_of(link))
                waiting.append(link)
    return pages


@pytest.mark.long
def test_markup_stays_text_on_every_page(admin_client, markup_everywhere):
    pages = crawl(admin_client)
    assert {url: page.status_code for url, page in pages.items() if page.status_code != 200} == {}
    assert [url for url, page in pages.items() if TAG in page.text] == []
    showing_it = {kind_of(url)[0] for url, page in pages.items() if html.escape(TAG) in page.text}
    ours = ["", "topic/", "device/", "devices/", "events/1/", "output/stream/1/", "output/generator/1/"]
    assert {f"/admin/{path}" for path in ours} <= showing_it
    lists = {
        reverse(f"admin:{one._meta.app_label}_{one._meta.model_name}_changelist")
        for one in admin.site._registry
    }
    assert lists - {urlsplit(url).path for url in pages} <= {
        "/admin/telemetry/lastvalues/",
        "/admin/generators/logentry/",
    }


def test_a_viewer_is_offered_only_what_a_viewer_may_open(client, user_with, markup_everywhere):
    client.force_login(user_with("viewer"))
    pages = crawl(client)
    assert {url: page.status_code for url, page in pages.items() if page.status_code != 200} == {}
    assert [url for url, page in pages.items() if TAG in page.text or 'name="acknowledge"' in page.text] == []
