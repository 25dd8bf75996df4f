from data_collection.models import Pose


def test_a_poses_form_takes_a_velocity_or_none(admin_client):
    form = {"lat": 1, "lon": 2, "timestamp_0": "2026-01-01", "timestamp_1": "12:00"}
    for velocity in ("[1.5, 0, 0]", "", '["fast"]'):
        answer = admin_client.post("/admin/data_collection/pose/add/", form | {"velocity": velocity})
    assert "A velocity is a list" in answer.text
    assert [pose.velocity for pose in Pose.objects.all()] == [[], [1.5, 0, 0]]
