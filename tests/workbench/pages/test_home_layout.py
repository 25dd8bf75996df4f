import pytest


@pytest.mark.long
def test_the_where_box_and_the_start_of_a_trial_share_a_row(admin_page, live_server):
    admin_page.goto(f"{live_server.url}/admin/?where=site:north")

    where = admin_page.get_by_label("Where").bounding_box()
    start = admin_page.get_by_role("button", name="Start a trial").bounding_box()

    assert start["y"] == pytest.approx(where["y"], abs=1)
