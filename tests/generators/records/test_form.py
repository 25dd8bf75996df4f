import pytest
from playwright.sync_api import expect

from generators.models import Generator
from generators.records.form import RecordsForm
from tests.generators.records.support import HISTORY, LAST_VALUE, ON_TEMP, store
from tests.generators.test_admin import PAGES, save


@pytest.mark.long
def test_the_form_shows_what_applies_and_puts_a_mistake_on_its_field(admin_page, live_server):
    store()
    page = admin_page
    page.goto(f"{live_server.url}{PAGES}add/")
    page.get_by_role("link", name="Asset records").click()
    expect(page.locator("#preview")).to_contain_text("Turbine", timeout=20_000)
    for hidden in ("#id_input_point", "#id_min", "#id_end", "[data-inline=tags]"):
        expect(page.locator(hidden)).to_be_hidden()
    page.fill("#id_key", "north")
    page.select_option("#id_select", "asset_tags")
    page.get_by_role("button", name="Add a tag").click()
    page.fill("#id_tags-0-name", "site")
    page.fill("#id_tags-0-values", "north")
    page.select_option("#id_value", "range")
    page.fill("#id_min", "5")
    page.fill("#id_max", "4")
    save(page)
    expect(page.locator(".field-max")).to_contain_text("No number with 2 decimals lies from 5 to 4")
    page.fill("#id_max", "6")
    save(page)
    assert Generator.objects.get().config == {
        "every": "5s",
        "asset_tags": {"site": ["north"]},
        "points": ["Turbine::temp"],
        "method": "new_point",
        "value": {"kind": "range", "min": 5, "max": 6},
    }


@pytest.mark.long
def test_a_script_is_written_previewed_and_refused_with_its_line(admin_page, live_server):
    page = admin_page
    page.goto(f"{live_server.url}{PAGES}add/?kind=script")
    expect(page.locator("#preview")).to_contain_text("beat 10", timeout=20_000)
    page.fill("#id_key", "beats")
    script = page.input_value("#id_script")
    page.fill("#id_script", f"\nimport numpy\n{script}")
    save(page)
    expect(page.locator(".field-script")).to_contain_text("Line 2: ModuleNotFoundError")
    page.fill("#id_script", script)
    page.get_by_role("button", name="Add a channel").click()
    page.fill("#id_channels-1-name", "error")
    save(page)
    expect(page.locator("[data-inline=channels] .generator-mistake")).to_contain_text("This is missing")
    page.fill("#id_channels-1-topic", "/oops")
    save(page)
    assert Generator.objects.get().config == {
        "script": script,
        "channels": {"output": "/heartbeat", "error": "/oops"},
    }


@pytest.mark.parametrize(
    "given",
    [
        {
            "assets": None,
            "asset_tags": {"size": ["1.10"], "site": ["north", "a, b"]},
            "value": {"kind": "now"},
        },
        {"value": {"kind": "fixed", "input": "7", "data_type": "int"}, "topic": "/t", "description": "Seven"},
        {
            "assets": None,
            "points": ["Turbine::temp"],
            "value": {"kind": "increment", "begin": 0, "step": 0.5},
        },
        ON_TEMP
        | LAST_VALUE
        | {"interval": None, "preconditions": ["value > 0", "value < 9"], "on_error": "stop"},
        LAST_VALUE
        | {"assets": None, "tree_tags": {"region": ["coast"]}, "max_age": "5m", "if_missing": "mock"},
        HISTORY | {"assets": None, "trees": ["farm"], "if_missing": "error", "error_topic": "/e", "limit": 4},
    ],
)
def test_a_change_to_one_field_keeps_the_others(db, given):
    store(given)
    generator = Generator.objects.get()
    before, form = generator.config, type("Form", (RecordsForm,), {"kind": "records"})
    shown = form(instance=generator)
    tags = shown.formsets["tags"]
    fields = [field for part in (shown, tags.management_form, *tags) for field in part]
    posted = {field.html_name: str(field.value()) for field in fields if field.value() not in (None, "")}
    edited = form(posted | {"seed": "2", "deliver": ""}, instance=generator)
    assert edited.is_valid(), edited.messages()
    assert generator.config == before | {"seed": 2}
