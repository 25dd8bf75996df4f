import shutil
import tracemalloc
from datetime import timedelta
from random import Random

import pytest
from django.db.models import F

from data_collection.models import Trial
from tests.workbench.trials.conftest import FLIGHTS, put
from workbench.trials import uploads
from workbench.trials.models import Upload, UploadPart

CALM = (FLIGHTS / "calm.ulg").read_bytes()
PARTS = [CALM[start : start + 10_000] for start in range(0, len(CALM), 10_000)]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(uploads, "PART_SIZE", 10_000)


@pytest.fixture
def begun(api, campaign):
    given = {"name": "calm.ulg", "size": len(CALM), "campaign": f"/api/campaigns/{campaign.pk}/"}
    return api.post("/api/uploads/", given).data["url"]


def sweep():
    while uploads.sweep():
        pass


def test_parts_may_come_in_any_order_and_twice(api, begun):
    for number in (2, 0, 2, 1):
        assert api.post(f"{begun}finish/").status_code == 400 and not Trial.objects.exists()
        assert put(api, begun, number, PARTS[number]).status_code == 204
    first, again = (api.post(f"{begun}finish/").data for _ in range(2))
    assert first == again and first["is_new"] and first["trial"]["name"] == "1.0.0 calm.ulg"
    assert api.get(begun).data["received"] == len(CALM)
    assert b"".join(api.get(f"{first['trial']['url']}log/").streaming_content) == CALM


@pytest.mark.parametrize(
    ("number", "content", "cause"),
    [(1, PARTS[1][:-1], "9,999 came"), (3, b"x", "parts 0 to 2"), (0, PARTS[0][:-1] + b"?", "other bytes")],
    ids=["short", "past the end", "changed"],
)
def test_a_wrong_part_is_refused(api, begun, number, content, cause):
    put(api, begun, 0, PARTS[0])
    assert cause in put(api, begun, number, content).data["detail"]


def test_the_same_log_twice_is_one_trial(upload):
    first, second = upload("calm.ulg").data, upload("copy of calm.ulg", CALM).data
    assert (second["is_new"], second["trial"]["id"]) == (False, first["trial"]["id"])
    assert upload("gusty.ulg").data["is_new"]
    sweep()
    assert (Trial.objects.count(), UploadPart.objects.count()) == (2, 6)


def test_deleting_a_trial_deletes_its_log(api, upload):
    trial = upload("calm.ulg").data["trial"]["url"]
    assert api.delete(f"/api/uploads/{Upload.objects.get().pk}/").status_code == 400
    api.delete(trial)
    assert upload("calm.ulg").data["is_new"]
    sweep()
    assert list(UploadPart.objects.values_list("upload__trial", flat=True)) == [Trial.objects.get().pk] * 3


def test_an_interrupted_upload_is_shown_and_leaves_nothing(api, admin_client, campaign, begun):
    put(api, begun, 0, PARTS[0])
    sweep()
    assert UploadPart.objects.exists()
    Upload.objects.update(touched=F("touched") - timedelta(minutes=16))
    sweep()
    assert not UploadPart.objects.exists() and not Trial.objects.exists()
    assert "<b>calm.ulg</b> stopped arriving" in admin_client.get(campaign.get_absolute_url()).text
    for answer in (put(api, begun, 1, PARTS[1]), api.post(f"{begun}finish/")):
        assert "Start it again" in answer.data["detail"]
    Upload.objects.update(touched=F("touched") - timedelta(days=1))
    sweep()
    assert not Upload.objects.exists()


@pytest.mark.parametrize(
    ("name", "content", "fields", "cause"),
    [
        ("a.ulg", b"", {}, "is empty"),
        ("a.ulg", b"x", {"size": 4 * 2**30 + 1}, "at most 4 GB"),
        ("../a.ulg", CALM, {}, "no folder"),
        ("-", CALM, {}, "no folder"),
        ("é" * 101, CALM, {}, "200 printable bytes"),
        ("a.ulg", b"<html>Sign in</html>", {}, "no PX4 ULog"),
        ("photo.jpg", Random(1).randbytes(30_000), {}, "no kind of file that Tidegate reads"),
        ("a.csv", b"a,b", {"options": {"encoding": "morse"}}, "not an encoding"),
        ("a.csv", b"a,b", {"options": {"colour": "red"}}, "their names are"),
    ],
    ids=range(9),
)
def test_a_refusal_says_why_and_keeps_nothing(upload, name, content, fields, cause):
    answer = upload(name, content, **fields)
    assert answer.status_code == 400 and cause in answer.content.decode()
    assert not Trial.objects.exists() and not UploadPart.objects.exists()


def test_a_log_leaves_room_for_publishing(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=600 * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    uploads.check_room(tmp_path, 88 * 2**20)
    with pytest.raises(uploads.InputError, match="Free 12 MB more"):
        uploads.check_room(tmp_path, 100 * 2**20)


def test_memory_does_not_grow_with_the_log(client, make_token, tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "PART_SIZE", size := 2**19)
    (part := tmp_path / "part").write_bytes(CALM + Random(1).randbytes(size - len(CALM)))
    upload, token = uploads.begin("big.ulg", 30 * size), make_token()
    tracemalloc.start()
    for number in range(30):  # from a file, as the web server gives it; the test client would keep each body
        url = f"/api/uploads/{upload.pk}/parts/{number}/"
        with part.open("rb") as body:
            environ = {"wsgi.input": body, "CONTENT_LENGTH": size, "HTTP_AUTHORIZATION": f"Token {token}"}
            assert client.generic("PUT", url, **environ).status_code == 204
        if number == 0:
            before = tracemalloc.reset_peak() or tracemalloc.get_traced_memory()[0]
    uploads.finish(upload)
    assert sum(map(len, uploads.content_of(upload))) == 30 * size
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - before < 12 * size


def test_a_viewer_uploads_nothing(client, user_with, begun):
    client.force_login(user_with("viewer"))
    assert client.post("/api/uploads/", {"name": "a.ulg", "size": 1}).status_code == 403
    assert put(client, begun, 0, PARTS[0]).status_code == client.delete(begun).status_code == 403
