import pytest
from django.http import HttpResponse
from playwright.sync_api import expect

from data_collection.factories import factories
from data_collection.models import Event, Trigger
from generators.factories import GeneratorFactory
from infrastructure.access.models import Token
from infrastructure.admin.safe_form import SafeFormAdmin
from infrastructure.admin.saving import Stamp
from tests.infrastructure.admin.test_every_form import MODELS, made, url_of

pytestmark = pytest.mark.long
SAVE = "button[name=_continue]"


@pytest.fixture
def trigger(db):
    variables = {"volts": "/fleet/robots/status.battery.voltage"}
    return factories.TriggerFactory(key="low", variables=variables, condition="volts < 11")


def log_in(page, url):
    page.goto(f"{url}/admin/login/")
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", "password")
    page.keyboard.press("Enter")
    page.wait_for_url(f"{url}/admin/")


def test_what_a_browser_posts_from_any_form_undoes_nothing(admin_page, live_server):
    """A setting that is left alone must read the same from the page as from the database."""

    merges, merge = [], Stamp.merge
    with pytest.MonkeyPatch.context() as patch:
        # Against a row whose every setting has changed, an input that seems changed is a clash.
        patch.setattr(
            Stamp,
            "merge",
            lambda stamp, typed, stored: (
                merges.append(merge(stamp, typed, dict.fromkeys(stored, "other")))
                or merge(stamp, typed, stored)
            ),
        )
        patch.setattr(SafeFormAdmin, "response_change", lambda *_: HttpResponse("Saved."))  # a quick page
        for model in MODELS:
            admin_page.goto(live_server.url + url_of(made(model)))
            admin_page.click(SAVE)
            expect(admin_page.get_by_text("Saved.", exact=True)).to_be_visible()
            assert (model, merges.pop().clashes) == (model, [])


def test_a_draft_outlives_a_clash_a_login_and_its_trigger(admin_page, live_server, trigger):
    page = admin_page
    page.goto(live_server.url + url_of(trigger))
    source = page.locator("[name=variable-source]")
    assert source.evaluate("box => box.scrollWidth <= box.clientWidth")
    page.fill("#id_condition", "volts < 10")
    Trigger.objects.update(condition="volts < 9", hold="5s")
    page.click(SAVE)
    expect(page.get_by_text('Condition was set to "volts < 9" meanwhile')).to_be_visible()
    expect(page.locator("#id_hold")).to_have_value("5s")

    page.context.clear_cookies()
    page.click(SAVE)
    expect(page.locator("#not-sent")).to_contain_text("no longer logged in")
    log_in(page.context.new_page(), live_server.url)
    Trigger.objects.all().delete()
    page.click(SAVE)
    expect(page.get_by_text("was deleted while you were editing")).to_be_visible()
    page.dblclick(SAVE)
    expect(page.get_by_text("was added successfully")).to_be_visible()
    assert Trigger.objects.values_list("condition", "hold").get() == ("volts < 10", "5s")
    page.problems[:] = [one for one in page.problems if "/admin/editor/" not in one]  # asked while logged out


def test_a_note_outlives_a_login_and_its_event(admin_page, live_server):
    page, event = admin_page, factories.EventFactory()
    page.goto(f"{live_server.url}/admin/events/{event.pk}/")
    page.fill("#note", "Fuse.")
    page.context.set_offline(True)
    page.get_by_role("button", name="Save note").click()
    expect(page.locator("#not-sent")).to_contain_text("did not answer")
    page.context.set_offline(False)
    page.context.clear_cookies()
    log_in(page.context.new_page(), live_server.url)
    page.get_by_role("button", name="Save note").click()
    expect(page.get_by_text("The note is saved.")).to_be_visible()
    page.fill("#note", "Cable.")
    Event.objects.all().delete()
    page.evaluate("import('/static/pages/refresh.js').then((page) => page.refreshAll())")
    expect(page.locator(".tg-stale")).to_contain_text("what it shows was deleted")
    page.get_by_role("button", name="Save note").click()
    expect(page.get_by_text("This event was deleted while you were editing")).to_be_visible()
    expect(page.locator("#id_note")).to_have_value("Cable.")
    page.click(SAVE)
    expect(page.get_by_text("was added successfully")).to_be_visible()
    assert Event.objects.values_list("event_type", "note").get() == (event.event_type_id, "Cable.")
    page.problems[:] = [one for one in page.problems if not one.startswith("Failed to load")]


def test_the_page_works_during_a_slow_check_and_a_form_that_is_replaced_still_goes(admin_page, live_server):
    page, event, checks = admin_page, factories.EventFactory(), []
    page.goto(url := f"{live_server.url}/admin/events/{event.pk}/")
    page.route(
        url, lambda route: checks.append(route) if route.request.method == "HEAD" else route.fallback()
    )
    page.fill("#note", "Fuse.")
    with page.expect_request(url):
        page.get_by_role("button", name="Save note").dblclick()
    page.evaluate("const { form } = document.getElementById('note'); form.replaceWith(form.cloneNode(true))")
    (check,) = checks
    check.fallback()
    expect(page.get_by_text("The note is saved.")).to_be_visible()
    assert Event.objects.get().note == "Fuse."


def test_a_double_click_and_a_reload_make_one_token(admin_page, live_server):
    page = admin_page
    page.goto(f"{live_server.url}/admin/access/token/add/")
    page.fill("#id_name", "gateway")
    page.dblclick("button[name=_save]")
    assert page.inner_text("#secret").startswith(Token.objects.get().starts_with)
    page.reload()
    expect(page.get_by_text("was already saved")).to_be_visible()
    assert Token.objects.count() == 1


def test_a_secret_is_asked_for_again(admin_page, live_server):
    page, row = admin_page, factories.NotificationFactory()
    page.goto(live_server.url + url_of(row))
    page.fill("#id_new_service_url", "json://localhost/new")
    page.fill("#id_name", "mine")
    type(row).objects.update(name="theirs")
    page.click(SAVE)
    expect(page.get_by_text("until you give this again")).to_be_visible()
    page.fill("#id_new_service_url", "json://localhost/new")
    page.click(SAVE)
    expect(page.get_by_text("was changed successfully")).to_be_visible()
    assert type(row).objects.values_list("name", "service_url").get() == ("mine", "json://localhost/new")


def test_a_generator_asks_before_its_run_is_ended(admin_page, live_server):
    page, generator, asked = admin_page, GeneratorFactory(), []
    run = generator.start()
    page.on("dialog", lambda dialog: asked.append(dialog.message) or dialog.dismiss())
    page.goto(live_server.url + url_of(generator))
    with page.expect_event("dialog"):
        page.get_by_role("button", name="Start afresh").click()
    page.check("#id_deliver")
    with page.expect_event("dialog"):
        page.click(SAVE)
    assert ["ends the current run" in question for question in asked] == [True, True]
    expect(page.get_by_text("With no seed")).to_be_visible()
    page.uncheck("#id_deliver")
    page.check("#id_autostart")
    page.click(SAVE)
    expect(page.get_by_text("was changed successfully")).to_be_visible()
    assert (len(asked), generator.run) == (2, run)
