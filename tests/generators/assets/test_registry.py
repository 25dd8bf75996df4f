"""The registry through the models, the API, rules files and the admin."""

import pytest
from django.core.exceptions import ValidationError
from playwright.sync_api import expect

from generators.assets.factories import AssetFactory, AssetModelFactory, AssetTreeFactory
from generators.assets.models import Asset, AssetModel, AssetTree, stored_registry
from infrastructure.errors import InputError
from telemetry.models import Device
from tests.generators.records.support import ASSETS, read, simulate
from workbench.rules.applying import apply_rules
from workbench.rules.exporting import export_rules

pytestmark = pytest.mark.django_db


def test_an_asset_is_a_device_which_outlives_it():
    known = Device.objects.create(name="t1", attributes={"max": 4})
    old, new = AssetFactory(name="t1", tags={"floor": 2, "spare": True}), AssetFactory(name="t2")
    AssetTreeFactory(name="farm", assets=[old, new])
    assert (old.device, old.tags) == (known, {"floor": "2", "spare": "true"})
    assert stored_registry().trees["farm"].assets == ("t1", "t2")
    old.delete()
    new.device.delete()
    assert (Device.objects.get(), Asset.objects.count()) == (known, 0)


def test_a_refused_asset_leaves_no_device_and_a_model_in_use_stays():
    model = AssetFactory(name="t1").model
    for wrong in ({"name": "t1"}, {"name": ""}, {"name": "a\0"}, {"tags": {"a": []}}, {"tags": ["a"]}):
        with pytest.raises(ValidationError):
            AssetFactory(model=model, **wrong)
    with pytest.raises(ValidationError, match='The asset "t1" is of the model'):
        model.delete()
    assert Device.objects.count() == 1


def test_the_api_creates_changes_filters_and_deletes(api):
    points = [{"name": "temp", "source": ""}, {"name": "rpm", "source": "/turbine.rpm"}]
    model = api.post("/api/asset_models/", {"name": "Turbine", "points": points}).json()
    assert model["points"] == points
    asset = api.post("/api/assets/", {"name": "t1", "model": "Turbine", "tags": {"site": "north"}}).json()
    api.post("/api/assets/", {"name": "t2", "model": "Turbine"})
    assert api.get(asset["device"]).json()["name"] == "t1"
    assert api.post("/api/asset_trees/", {"name": "farm", "assets": ["t1"]}).json()["assets"] == ["t1"]
    assert api.get("/api/assets/?tree=farm&model=Turbine").json()["results"] == [asset | {"trees": ["farm"]}]
    assert api.patch(model["url"], {"points": points[1:]}).json()["points"] == points[1:]
    changed = api.patch(asset["url"], {"name": "t3", "tags": {}, "trees": []}).json()
    assert (changed["name"], changed["tags"], changed["trees"]) == ("t3", {}, [])
    assert (api.delete(model["url"]).status_code, api.delete(asset["url"]).status_code) == (400, 204)


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("assets", {"name": "t1", "model": "Nothing"}, "model"),
        ("assets", {"name": "t1", "model": "a\0"}, "model"),
        ("assets", {"name": "t1", "model": "Turbine", "tags": {"a": {}}}, "tags"),
        ("asset_models", {"name": "A::B"}, "name"),
        ("asset_models", {"name": "A", "points": [{"name": "a/b"}]}, "points"),
        ("asset_models", {"name": "A", "points": [{"name": "a", "source": "nothing"}]}, "points"),
        ("asset_models", {"name": "A", "points": [{"name": "a"}, {"name": "a"}]}, "points"),
        ("asset_trees", {"name": "farm", "assets": ["t9"]}, "assets"),
    ],
)
def test_the_api_refuses_a_mistake_and_stores_nothing(api, path, body, field):
    AssetModelFactory(name="Turbine")
    answer = api.post(f"/api/{path}/", body)
    assert (answer.status_code, list(answer.json())) == (400, [field])
    assert (AssetModel.objects.count(), Device.objects.count(), AssetTree.objects.count()) == (1, 0, 0)


def test_a_rules_file_applies_once_exports_and_prunes():
    assert apply_rules(read(ASSETS), prune=True).changes
    registry = stored_registry()
    assert registry.assets["t1"].tags == {"site": "north", "size": "1.10"}
    assert registry.models["Meter"].points[1].topic == "/meter"
    assert apply_rules(read(ASSETS), prune=True).changes == apply_rules(read(export_rules())).changes == []
    apply_rules(read("asset_models: {Pump: {points: flow}}\nassets: {t1: {model: Pump}}"), prune=True)
    registry = stored_registry()
    assert (list(registry.models), list(registry.assets), registry.trees) == (["Pump"], ["t1"], {})
    assert Device.objects.get().name == "t1"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "t2: {model: Turbine",
            "t2: {model: Turbin",
            ':6: asset "t2": There is no asset model "Turbin". Did you',
        ),
        ("[t2, m1]", "[t2, m2]", ':9: asset tree "farm": There is no asset "m2"'),
        ("/meter.power.volts", "volts", ':3: "volts" names no field'),
        ("rpm, tick", "rpm, rpm", ':2: The point "rpm" is given twice'),
    ],
)
def test_a_mistake_in_a_rules_file_has_its_line(old, new, message):
    with pytest.raises(InputError) as refused:
        apply_rules(read(ASSETS.replace(old, new)))
    assert message in str(refused.value)


def test_on_the_simulated_clock_a_file_must_hold_all_that_it_names():
    with pytest.raises(InputError, match='asset tree "shed": There is no asset "t9"'):
        simulate({}, more="  shed: {assets: [t9]}")


@pytest.mark.long
@pytest.mark.django_db(transaction=True)
def test_the_admin_adds_a_model_and_assets_by_hand_and_from_a_file(admin_page, live_server, tmp_path):
    page = admin_page

    def save():
        with page.expect_navigation():
            page.get_by_role("button", name="Save and continue editing").click()

    page.goto(f"{live_server.url}/admin/assets/assetmodel/add/")
    page.fill("#id_name", "Turbine")
    page.get_by_text("Add another Point").click()
    page.fill("#id_points-0-name", "temp")
    save()
    page.goto(f"{live_server.url}/admin/assets/asset/add/")
    page.fill("#id_name", "t1")
    page.select_option("#id_model", label="Turbine")
    page.fill("#id_tags", "site = north\n\nnote=a=b")
    save()
    assert Asset.objects.get().tags == {"site": "north", "note": "a=b"}
    page.fill("#id_tags", "")
    save()
    (tmp_path / "assets.csv").write_text("name,model,trees,site\nt2,Turbine,farm,<b>south</b>\n")
    page.goto(f"{live_server.url}/admin/assets/asset/import/")
    page.set_input_files("#id_file", tmp_path / "assets.csv")
    page.get_by_role("button", name="Import").click()
    expect(page.locator("#result_list")).to_contain_text("site=<b>south</b>")
    registry = stored_registry()
    assert (registry.assets["t1"].tags, registry.models["Turbine"].points[0].name) == ({}, "temp")
