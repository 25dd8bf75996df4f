from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from data_collection.factories import factories
from streams.factories import StreamFactory
from telemetry.models import Topic
from workbench.changes.models import RuleChange


def changes(model):
    return list(
        RuleChange.objects.filter(model=model).order_by("id").values_list("author", "action", "details")
    )


def test_a_change_keeps_who_made_it_however_it_was_made(admin_client, client, user_with, tmp_path):
    client.force_login(user_with("editor"))
    rules = tmp_path / "rules.yaml"
    rules.write_text("triggers:\n  - {key: hot, variables: {t: /m.t}, condition: t > 90}\n")
    call_command("apply", str(rules))
    (trigger,) = client.get("/api/triggers/").json()["results"]
    client.patch(trigger["url"], {"condition": "t > 80"}, content_type="application/json")
    assert "by editor" in admin_client.get(f"/admin/data_collection/trigger/{trigger['id']}/change/").text
    client.delete(trigger["url"])
    assert changes("data_collection.trigger") == [
        ("tidegate apply", "added", ""),
        ("editor", "changed", "condition: t > 90 → t > 80\nnow version 2"),
        ("editor", "deleted", ""),
    ]


def test_an_action_on_a_list_and_an_import_are_changes_too(admin_client):
    stream = StreamFactory()
    admin_client.post("/admin/streams/stream/", {"action": "switch_off", "_selected_action": [stream.pk]})
    assert changes("streams.stream")[1:] == [("admin", "changed", "is_active: true → false")]
    assert "Changed by admin" in admin_client.get(f"/admin/streams/stream/{stream.pk}/change/").text
    admin_client.post(
        "/admin/telemetry/device/import/", {"file": SimpleUploadedFile("a.csv", b"name\nr1\nr2\n")}
    )
    assert changes("telemetry.device") == [("admin", "changed", "2 added, 0 changed")]


def test_counts_and_a_save_that_changes_nothing_are_no_change(db):
    factories.TopicFactory().save()
    Topic.objects.update(messages=5)
    assert changes("telemetry.topic") == [("", "added", "")]


def test_a_secret_is_named_and_never_kept(db):
    hook = factories.RequestedDataFactory(destination_url="https://example.org/")
    hook.secret_headers = {"X-Key": "hush"}
    hook.save()
    notification = factories.NotificationFactory()
    notification.service_url = "ntfys://ntfy.example.org/hush"
    notification.save()
    kept = str(list(RuleChange.objects.values()))
    assert "secret_headers changed" in kept and "service_url changed" in kept and "hush" not in kept


def test_not_even_a_superuser_edits_the_record(admin_client):
    factories.TopicFactory()
    for page in ("delete", "change"):
        url = f"/admin/changes/rulechange/{RuleChange.objects.get().pk}/{page}/"
        assert admin_client.post(url, {"post": "yes"}).status_code == 403


def test_what_goes_with_a_deleted_trigger_is_recorded_by_its_name(db):
    trigger = factories.TriggerFactory(key="hot")
    factories.MuteFactory(trigger=trigger)
    trigger.delete()
    assert "hot" in RuleChange.objects.get(model="notifications.mute", action="deleted").name
