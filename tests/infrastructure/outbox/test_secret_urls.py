"""Many receivers, such as Slack and Home Assistant, put their key in the URL."""

import logging

import pytest
from django.db import transaction
from django.utils import timezone

from data_collection.effects import PostRequested, TriggerEffects
from data_collection.factories import factories
from data_collection.models import RequestedData, TriggerVersion
from data_collection.storing import record
from infrastructure.errors import InputError
from infrastructure.outbox import sending
from infrastructure.outbox.models import Delivery, Lane
from tests.workbench.rules.test_applying import apply
from tests.workbench.rules.test_reader import HOT
from workbench.rules.exporting import export_rules

pytestmark = pytest.mark.django_db
PATH = "/hooks/hunter2?key=hunter2"


@pytest.fixture
def hook(receiver):
    data = factories.RequestedDataFactory(name="hook", destination_url=receiver.url + PATH, payload={})
    factories.TriggerFactory(key="hot", requested_dataset=[data])
    return data


def owe(hook, event_id=None):
    post = PostRequested("hot", hook.name, hook.destination_url, {}, "r7", 0, event_id, None)
    with transaction.atomic():
        record(TriggerEffects(posts=[post]))


def send():
    Delivery.objects.update(due=timezone.now())
    Lane.objects.update(paused_until=timezone.now())
    for lane in sending.due_lanes():
        sending.send_due(lane)


def with_hooks(*urls):
    return HOT + "    requested_data:\n" + "".join(f"      - destination_url: {url}\n" for url in urls)


def test_readers_see_the_host_and_no_more(hook, receiver, api_with, client, user_with, caplog):
    caplog.set_level(logging.DEBUG)
    trigger = hook.triggers.get()
    hook.destination_url += "x"
    hook.save()
    event = factories.EventFactory(trigger=trigger)
    receiver.answer = lambda post: 500
    owe(hook, event.pk)
    send()
    assert receiver.posts[0].path == f"{PATH}x"

    reader = api_with("read")
    client.force_login(user_with("operator"))
    answers = [reader.get(f"/api/{name}/") for name in ("deliveries", "requested_data", "trigger_versions")]
    answers += map(
        client.get,
        [
            "/admin/",
            f"/admin/events/{event.pk}/",
            "/admin/outbox/delivery/",
            f"/admin/outbox/delivery/{Delivery.objects.get().pk}/change/",
            "/admin/data_collection/requesteddata/",
            f"/admin/data_collection/requesteddata/{hook.pk}/change/",
            f"/admin/data_collection/trigger/{trigger.pk}/change/",
            f"/admin/data_collection/triggerversion/{TriggerVersion.objects.first().pk}/change/",
        ],
    )
    texts = {answer.request["PATH_INFO"]: answer.text for answer in answers}
    assert [page for page, text in texts.items() if "hunter2" in text or receiver.url not in text] == []
    assert "hunter2" not in caplog.text + export_rules()


@pytest.mark.parametrize(
    "question",
    [
        "data_collection/requesteddata/?q={}",
        "data_collection/requesteddata/?destination_url__contains={}",
        "data_collection/triggerversion/?definition__icontains={}",
        "outbox/delivery/?q={}",
        "outbox/delivery/?address__contains={}",
    ],
)
def test_no_filter_tells_a_right_guess_from_a_wrong_one(hook, client, user_with, question):
    owe(hook)
    client.force_login(user_with("viewer"))
    answer = client.get(f"/admin/{question.format('hunter2')}")
    assert answer.status_code == 400 or answer.context["cl"].result_count == 0


def test_whoever_may_edit_it_sees_it_whole(hook, api, client, user_with):
    assert api.get(f"/api/requested_data/{hook.pk}/").json()["destination_url"].endswith(PATH)
    client.force_login(user_with("editor"))
    assert PATH in client.get(f"/admin/data_collection/requesteddata/{hook.pk}/change/").text
    assert PATH in client.get(f"/admin/data_collection/trigger/{hook.triggers.get().pk}/change/").text


def test_what_a_reader_saw_keeps_the_url_but_not_on_another_host(hook, api, api_with):
    url = f"/api/requested_data/{hook.pk}/"
    seen = api_with("read").get(url).json()["destination_url"]
    assert api.patch(url, {"destination_url": seen}).json()["destination_url"].endswith(PATH)
    assert api.patch(url, {"destination_url": "http://localhost/<hidden>"}).status_code == 400


def test_an_export_applies_again_and_each_entry_keeps_its_own_url():
    first, second = "http://127.0.0.1/hunter1", "http://127.0.0.1/?k=hunter2"
    apply(with_hooks(first, second))
    exported = export_rules()
    assert "hunter" not in exported
    assert apply(exported) == []
    with pytest.raises(InputError, match="no URL is stored"):
        apply(exported.replace("127.0.0.1", "localhost"))

    before, _, after = exported.split("  - name: ")
    apply(f"{before}  - name: {after}")
    assert RequestedData.objects.get().destination_url == second


def test_a_diff_says_that_the_url_changed_and_not_how():
    apply(with_hooks("http://127.0.0.1/hunter1"))
    (change,) = apply(with_hooks("http://127.0.0.1/hunter2"))
    assert "destination_url" in change and "hunter" not in change


@pytest.mark.parametrize(
    "url", ["htp://127.0.0.1/hunter2", "http://127.0.0.1/a hunter2", "127.0.0.1/hunter2"]
)
def test_a_refusal_does_not_repeat_it(url):
    with pytest.raises(InputError) as refusal:
        apply(with_hooks(url))
    assert "hunter2" not in str(refusal.value)


def test_the_path_may_come_from_the_environment_and_is_then_exported(hook, receiver, monkeypatch):
    hook.destination_url = f"{receiver.url}/${{TIDEGATE_SECRET_HOOK}}"
    hook.save()
    assert hook.destination_url in export_rules()
    owe(hook)
    send()
    assert "TIDEGATE_SECRET_HOOK is not set" in Delivery.objects.get(state="pending").last_error
    monkeypatch.setenv("TIDEGATE_SECRET_HOOK", PATH[1:])
    send()
    assert receiver.posts[0].path == PATH


@pytest.mark.parametrize("url", ["http://${TIDEGATE_SECRET_HOST}/a", "http://127.0.0.1/${DATABASE_URL}"])
def test_no_variable_stands_for_the_host_and_no_other_is_read(url):
    with pytest.raises(InputError, match="variable"):
        apply(with_hooks(url))


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_webhook_outlasts_its_receivers_deploy(hook, receiver, status):
    receiver.answer = lambda post: status
    owe(hook)
    send()
    receiver.answer = lambda post: 200
    send()
    assert Delivery.objects.values_list("state", "attempts").get() == ("delivered", 2)


def test_what_waits_on_a_mistyped_url_goes_to_the_corrected_one(hook, receiver):
    receiver.answer = lambda post: 200 if post.path == "/" else 404
    owe(hook)
    send()
    hook.destination_url = receiver.url
    hook.save()
    send()
    assert Delivery.objects.values_list("state", "destination").get() == ("delivered", receiver.url)


def test_what_waits_for_a_removed_entry_does_not_go_to_the_one_that_took_its_place(receiver):
    apply(with_hooks(f"{receiver.url}/first", f"{receiver.url}/second"))
    owe(RequestedData.objects.earliest("pk"))
    apply(with_hooks(f"{receiver.url}/second"))
    send()
    assert [post.path for post in receiver.posts] == ["/first"]
