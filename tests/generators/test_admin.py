import pytest
from playwright.sync_api import expect

from generators.factories import FleetFactory, GeneratorFactory
from generators.models import Generator
from tests.generators.support import feldera_sql, rows

PAGES = "/admin/generators/generator/"
MARKUP = "<img src=x onerror=alert(1)>"
INVOLVED = {
    "topic": "/t",
    "seed": 3,
    "columns": {"id": "INT", "word": "TEXT", "at": "ROW(lat DOUBLE)", "tags": "TEXT ARRAY", "on": "BOOLEAN"},
    "primary_key": ["device", "id"],
    "plan": [
        {"devices": [7], "rate": 1, "limit": 2, "fields": {"ID": {"range": [0, 9], "scale": 2}}},
        {
            "devices": 2,
            "rate": 0.5,
            "limit": 8,
            "fields": {
                "word": {"values": ["a, b", "1", "", MARKUP, None]},
                "at": {"strategy": "route", "waypoints": [[1, 2], [3, 4]], "speed": 0},
                "tags": {"strategy": "uniform", "value": {"strategy": "word"}},
                "on": {"strategy": "states", "transitions": {"true": {"false": 0.5}, "false": None}},
            },
        },
    ],
    "faults": [
        {"kind": "stuck", "field": "on", "value": False, "devices": ["sim-1"], "start": 4, "length": "2s"}
    ],
}


def save(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Save and continue editing").click()


def test_a_fleet_with_a_fault_is_made_previewed_and_started_in_the_form(admin_page, live_server):
    page = admin_page
    page.goto(f"{live_server.url}{PAGES}add/")
    page.get_by_role("link", name="Table or fleet").click()
    page.fill("#id_key", "fridges")
    page.fill("#id_topic", "/fridge")
    page.get_by_role("button", name="Add a column").click()
    page.fill("#id_columns-1-name", "door")
    page.fill("#id_columns-1-type", "VARCHAR")
    page.fill("#id_columns-1-values", "open, shut")
    expect(page.locator("#id_columns-1-mean")).to_be_hidden()
    page.get_by_role("button", name="Add a fault").click()
    page.select_option("#id_faults-0-kind", "spike")
    page.fill("#id_faults-0-field", "temps")
    page.fill("#id_faults-0-size", "500")
    expect(page.locator("#preview")).to_contain_text('Did you mean "temp"?', timeout=20_000)
    save(page)
    expect(page.locator("[data-inline=faults] .generator-mistake")).to_contain_text("is not a column")
    page.fill("#id_faults-0-field", "temp")
    expect(page.locator("#preview tbody tr").first).to_contain_text("520.0", timeout=20_000)
    save(page)
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    generator = Generator.objects.get()
    assert generator.status == "running"
    assert generator.config["plan"][0]["fields"]["door"] == {"values": ["open", "shut"]}
    assert generator.config["faults"] == [{"kind": "spike", "field": "temp", "size": 500}]


@pytest.mark.long
def test_the_form_keeps_a_config_and_removes_only_the_row_that_is_removed(admin_page, live_server):
    page, generator = admin_page, GeneratorFactory(config=INVOLVED)
    expected = rows(generator.definition())
    page.goto(f"{live_server.url}{PAGES}{generator.pk}/change/")
    expect(page.locator("#preview")).to_contain_text(MARKUP, timeout=20_000)
    save(page)
    assert Generator.objects.get().version == 1
    page.fill("#id_plan-1-limit", "8.0")
    save(page)
    saved = Generator.objects.get()
    assert (saved.version, rows(saved.definition())) == (2, expected)
    assert set(saved.definition().config.tables[0].primary_key) == {"device", "id"}
    page.locator("[data-inline=faults] [data-remove]").click()
    save(page)
    assert Generator.objects.get().config == {k: v for k, v in saved.config.items() if k != "faults"}


def test_a_plan_with_nothing_filled_in_can_be_removed(admin_client):
    config = {"topic": "/t", "columns": {"n": "INT"}, "plan": [{"limit": 5}, {}]}
    generator = GeneratorFactory(config=config)
    counts = {"columns": 1, "plan": 2, "faults": 0}
    form = {
        f"{name}-{total}_FORMS": count for name, count in counts.items() for total in ("TOTAL", "INITIAL")
    }
    form |= {"key": generator.key, "topic": "/t", "columns-0-name": "n", "columns-0-type": "INT"}
    admin_client.post(f"{PAGES}{generator.pk}/change/", form | {"plan-0-limit": 5})
    assert Generator.objects.get().config["plan"] == [{"limit": 5}]


@pytest.mark.long
def test_a_file_is_uploaded_to_be_replayed(admin_page, live_server, tmp_path):
    page = admin_page
    (tmp_path / "day.csv").write_text("time,temp\n2020-01-01T00:00:00Z,4.25\n")
    page.goto(f"{live_server.url}{PAGES}add/?kind=replay")
    page.fill("#id_key", "again")
    page.fill("#id_topic", "/again")
    page.set_input_files("#id_upload", tmp_path / "day.csv")
    expect(page.locator("#preview")).to_contain_text("4.25", timeout=20_000)
    save(page)
    page.fill("#id_speed", "10")
    save(page)
    config = Generator.objects.get().config
    assert (config["file"], config["speed"]) == ("day.csv", 10)


def test_pasted_sql_is_saved_and_its_page_shows_the_table_and_its_changes(admin_client, live, shared):
    empty = {
        f"{name}-{count}_FORMS": 0 for name in ("columns", "plan", "faults") for count in ("TOTAL", "INITIAL")
    }
    form = {"key": "shop", "sql": feldera_sql(shared).replace("\n", "\r\n"), "autostart": "on", **empty}
    assert admin_client.post(f"{PAGES}add/?kind=datagen", form).status_code == 302
    live.settle()
    generator = Generator.objects.get()
    assert generator.config == {"sql": feldera_sql(shared)}
    page = admin_client.get(f"{PAGES}{generator.pk}/change/run/").text
    assert "Table VENDOR" in page and "&quot;456 Warp Way&quot;" in page and "insert" in page
    assert "materialized" in admin_client.get(f"/admin/generators/run/{generator.run.pk}/change/").text
    assert admin_client.post(f"{PAGES}{generator.pk}/delete/", {"post": "yes"}).status_code == 302
    assert "shop" in admin_client.get("/admin/generators/run/").text


@pytest.mark.parametrize("role", ["viewer", "operator"])
def test_only_an_editor_runs_a_generator_or_previews_a_draft(client, user_with, role):
    client.force_login(user_with(role))
    generator = FleetFactory()
    url = f"{PAGES}{generator.pk}/"
    page = client.get(f"{url}change/").text
    assert "strategy: walk" in page and "control/" not in page
    assert "sim-1" in client.get(f"{url}change/preview/").text
    for refused in (f"{url}control/", f"{url}change/preview/", f"{PAGES}add/preview/?kind=datagen"):
        assert client.post(refused).status_code == 403
