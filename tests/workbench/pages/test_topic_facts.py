from telemetry.models import Topic


def test_a_device_field_that_was_just_chosen_is_shown_before_its_devices_are_counted(admin_client):
    Topic.objects.create(name="/fridges", device_field="fridge", messages=36)
    page = admin_client.get("/admin/topic/", {"name": "/fridges"}).text
    assert "by <code>fridge</code>" in page and "none found so far" not in page
