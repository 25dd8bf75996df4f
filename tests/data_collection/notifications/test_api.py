from data_collection.factories import factories
from data_collection.notifications.models import Mute, Notification


def test_a_notification_is_made_changed_and_tested_without_showing_its_url(api, receiver):
    hot = api.post("/api/event_types/", {"name": "Hot"}).json()["url"]
    url = f"json://127.0.0.1:{receiver.port}/hunter2"
    made = api.post("/api/notifications/", {"name": "Night", "service_url": url, "event_types": [hot]})
    assert (made.status_code, made.json()["service"], made.json()["event_types"]) == (201, "JSON", [hot])
    address = made.json()["url"]
    changed = api.patch(address, {"title": "Hello {device}"})
    assert api.post(f"{address}test/").status_code == 200
    assert (receiver.posts[0].path, receiver.posts[0].json["title"]) == ("/hunter2", "Hello test-device")

    receiver.answer = lambda post: 401
    failed = api.post(f"{address}test/")
    assert (failed.status_code, "HTTP 401" in failed.json()["detail"]) == (424, True)
    for answer in (
        made,
        changed,
        failed,
        api.get(address),
        api.get("/api/notifications/"),
        api.options(address),
    ):
        assert "hunter2" not in answer.text


def test_a_wrong_template_is_a_400_on_its_field(api):
    answer = api.post(
        "/api/notifications/", {"name": "a", "service_url": "json://localhost", "body": "{devise}"}
    )
    assert answer.status_code == 400
    assert 'Did you mean "device"?' in answer.json()["body"][0]
    assert not Notification.objects.exists()


def test_a_read_token_cannot_send_a_test(api_with, notify, receiver):
    assert api_with("read").post(f"/api/notifications/{notify().pk}/test/").status_code == 403
    assert receiver.posts == []


def test_an_operator_mutes_by_key_and_a_new_mute_replaces_the_old(client, user_with):
    factories.TriggerFactory(key="hot")
    client.force_login(user_with("operator"))

    def mute(**settings):
        return client.post("/api/mutes/", settings, content_type="application/json").status_code

    assert mute(trigger="hot", until="2030-01-01T00:00:00Z") == 201
    assert mute(trigger="hot", until="2031-01-01T00:00:00Z") == 201
    assert mute(until="2031-01-01T00:00:00Z") == 400
    assert (str(Mute.objects.get()), Mute.objects.get().until.year) == ("hot", 2031)
