import pytest
from playwright.sync_api import expect

from infrastructure.times import SECOND
from streams.factories import StreamFactory
from streams.models import OwedCorrection, Stream


@pytest.mark.long
def test_a_stream_is_typed_corrected_and_watched_in_a_browser(admin_page, live_server):
    page = admin_page
    statement = 'CREATE STREAM "<b>volts" INTO "/volts"\nON SELECT {}(volts) FROM "/power"\nGROUP BY time(1m)'
    page.goto(f"{live_server.url}/admin/streams/stream/add/")
    page.fill("#id_statement", statement.format("meen"))
    page.click("[name=_save]")
    expect(page.get_by_text("undefined function meen() at line 2, char 11")).to_be_visible()

    page.fill("#id_statement", statement.format("mean"))
    page.click("[name=_save]")
    expect(page.locator("#result_list")).to_contain_text("no points yet")
    Stream.objects.update(points=1234, rows=56, late_points=7, lag=12 * SECOND + 5)
    page.reload()
    expect(page.locator("#result_list")).to_contain_text("1234 56 7 12s", use_inner_text=True)
    page.locator("#result_list").get_by_text("<b>volts").click()
    expect(page.locator("#id_statement")).to_have_value(statement.format("mean"))


def test_an_editor_can_delete_a_stream_that_owes_corrections(client, user_with):
    stream = StreamFactory()
    OwedCorrection.objects.create(stream=stream, start=0, keys="null")
    client.force_login(user_with("editor"))
    client.post(f"/admin/streams/stream/{stream.pk}/delete/", {"post": "yes"})
    assert not Stream.objects.exists()


def test_a_viewer_sees_a_stream_but_cannot_change_it(client, user_with):
    stream = StreamFactory(forward_url="http://127.0.0.1:8086", forward_credentials="hunter2")
    client.force_login(user_with("viewer"))
    page = client.get(f"/admin/streams/stream/{stream.pk}/change/").content.decode()
    assert stream.name in page
    assert "hunter2" not in page
    assert client.post(f"/admin/streams/stream/{stream.pk}/delete/", {"post": "yes"}).status_code == 403
