import pytest

from telemetry.models import Topic
from tests.telemetry.cache.test_last_values import store


@pytest.fixture
def url(db):
    return f"/api/topics/{Topic.objects.create(name='/robot/status').pk}/latest/"


def test_it_lists_each_device_with_its_cache_time(api_with, url):
    store("/robot/status", "r1", {"volts": 12.5}, received=1_700_000_000_500_000_000)
    store("/other", "r2", {"volts": 1})

    [result] = api_with("read").get(url).json()["results"]

    assert (result["device"], result["values"]) == ("r1", {"volts": 12.5})
    assert result["received"] == "2023-11-14T22:13:20.500000Z"


def test_pages_cover_every_device_once(api, url):
    names = ["", " a", "B", "a&b", "r10", "r2", "é"]
    for name in names:
        store("/robot/status", name, {})
    seen, following = [], f"{url}?page_size=1"
    while following and len(seen) < 20:
        page = api.get(following).json()
        seen += [result["device"] or "" for result in page["results"]]
        following = page["next"]

    assert seen == names


def test_it_can_be_asked_for_one_device(api, url):
    store("/robot/status", "r1", {"v": 1})
    store("/robot/status", "r2", {"v": 2})

    assert [result["values"] for result in api.get(url, {"device": "r2"}).json()["results"]] == [{"v": 2}]


def test_mistakes_are_refused(api, api_with, url):
    assert api.get(url, {"page_size": 0}).status_code == 400
    assert api.get("/api/topics/999999/latest/").status_code == 404
    assert api_with("publish").get(url).status_code == 403
