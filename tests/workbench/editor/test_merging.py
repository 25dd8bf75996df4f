import html

import pytest

from data_collection.factories.factories import RequestedDataFactory, TriggerFactory
from data_collection.models import RequestedData, Trigger
from tests.support.forms import form_on
from tests.workbench.editor.forms import change_url


@pytest.fixture
def save(admin_client):
    """Each call saves from a page that was opened before any of them."""
    hook = RequestedDataFactory(name="hook", destination_url="https://example.org/", payload={})
    variables = {"v": "/m.v", "w": "/m.w"}
    url = change_url(TriggerFactory(variables=variables, condition="v > 1", requested_dataset=[hook]))
    opened = form_on(admin_client.get(url))

    def save(changes, form=opened, without=()):
        kept = {name: form[name] for name in form if not name.startswith(without)}
        page = admin_client.post(url, kept | changes | {"_continue": ""}, follow=True)
        page.said = html.unescape(page.text)
        return page

    return save


def test_a_level_and_a_secret_outlive_anothers_threshold(save):
    save({"level": "critical", "data-headers": "X-Key: hush"})
    page = save({"condition": "v > 2"})
    assert 'kept beside yours: Level, Secret headers of "hook".' in page.said and "hush" not in page.text
    trigger = Trigger.objects.get()
    assert (trigger.condition, trigger.event_type.level) == ("v > 2", "critical")
    assert trigger.requested_dataset.get().secret_headers == {"X-Key": "hush"}


@pytest.mark.parametrize(
    ("name", "first", "second", "words"),
    [
        ("level", "critical", "error", 'Level was set to "critical"'),
        ("data-headers", "X-Key: hush", "X-Key: b", 'Secret headers of "hook" was changed'),
        ("variable-source", ["/m.a", "/m.w"], ["/m.b", "/m.w"], 'Variable v was set to "/m.a"'),
    ],
)
def test_a_clash_waits_for_a_second_save(save, name, first, second, words):
    save({name: first, "hold": "5s"})
    clash = save({name: second, "cooldown": "1m"})
    assert words in clash.said and "hush" not in clash.text and not Trigger.objects.get().cooldown
    save({name: second}, form_on(clash))
    assert Trigger.objects.values_list("hold", "cooldown").get() == ("5s", "1m")


def test_rows_that_each_added_or_removed_are_merged(save):
    save({"variable-name": ["v", "x"], "variable-source": ["/m.v", "/m.x"]}, without=("data-", "is_active"))
    save({"variable-name": ["v", "w", "y"], "variable-source": ["/m.v", "/m.w", "/m.y"]})
    trigger = Trigger.objects.get()
    assert set(trigger.definition()["variables"]) == {"v", "x", "y"}
    assert not (trigger.is_active or trigger.requested_dataset.exists())


def test_requested_data_is_merged_by_its_inputs_and_its_removal_is_a_clash(save):
    save({"data-payload": '{"a": 1}'})
    save({"data-name": "renamed"})
    assert RequestedData.objects.values_list("name", "payload").get() == ("renamed", {"a": 1})
    assert "You both changed" in save({}, without=("data-",)).said
    assert Trigger.objects.get().requested_dataset.exists()


def test_requested_data_that_another_added_is_kept(save):
    urls = {"data-destination_url": ["https://example.org/", "https://example.net/"]}
    save(urls | {"data-headers": ["", "X-Key: hush"]})
    save({"condition": "v > 2"})
    assert [data.secret_headers for data in Trigger.objects.get().requested_dataset.order_by("id")] == [
        {},
        {"X-Key": "hush"},
    ]
