import io

import pytest

from generators.assets.factories import AssetFactory, AssetModelFactory
from generators.assets.importing import import_assets
from generators.assets.models import Asset, stored_registry
from infrastructure.errors import InputError
from telemetry.device_import import Imported
from telemetry.models import Device


@pytest.fixture(autouse=True)
def turbine(db):
    return AssetModelFactory(name="Turbine")


def imported(text):
    return import_assets(io.BytesIO(text.encode()), "assets.csv")


@pytest.mark.parametrize(
    "text",
    [
        "name,model,trees,site\n007,Turbine,farm; coast,1.10\nt2,Turbine,,\n",
        '\ufeffAssets\r\n\r\nAsset ID;MODEL ID;Tree;site\r\n007;turbine;"farm, coast"; 1.10\r\n;;;\r\nt2;Turbine\r\n',
    ],
)
def test_names_and_tags_stay_text_however_the_file_is_saved(text):
    assert imported(text) == Imported(2, 0, 0)
    registry = stored_registry()
    assert [(one.name, one.model, one.tags) for one in registry.assets.values()] == [
        ("007", "Turbine", {"site": "1.10"}),
        ("t2", "Turbine", {}),
    ]
    assert {name: tree.assets for name, tree in registry.trees.items()} == {
        "coast": ("007",),
        "farm": ("007",),
    }
    assert imported(text) == Imported(0, 0, 2)


def test_it_merges_into_what_is_stored(turbine):
    AssetFactory(name="t1", model=turbine, tags={"site": "north", "floor": "1"})
    Device.objects.create(name="t2", attributes={"max": 4})
    assert imported("name,model,SITE,floor\nt1,,south,\nt2,Turbine,,2\n") == Imported(1, 1, 0)
    assert Asset.objects.first().tags == {"site": "south", "floor": "1"}
    assert Asset.objects.last().device.attributes == {"max": 4}


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("t2,Turbin", 'assets.csv:3: There is no asset model "Turbin". Did you mean "Turbine"?'),
        ("t2,", 'assets.csv:3: "t2" has no model'),
        (",Turbine", "assets.csv:3: This row has no name"),
        ("t2,Turbine,", "assets.csv:3: This row has 3 cells"),
        ("#REF!,Turbine", 'assets.csv:3: In "name", "#REF!" is a spreadsheet'),
        ("8.90141E+19,Turbine", 'assets.csv:3: In "name", "8.90141E+19" is a long number'),
        ("t1,Turbine", 'assets.csv:3: "t1" is also at assets.csv:2'),
    ],
)
def test_a_wrong_row_is_named_and_nothing_is_imported(rest, message):
    with pytest.raises(InputError) as refused:
        imported(f"name,model\nt1,Turbine\n{rest}\n")
    assert str(refused.value).startswith(message)
    assert not Device.objects.exists()


def test_the_api_imports_a_file_for_those_who_may(api, api_with):
    def post(client, text):
        return client.post("/api/assets/import/", {"file": io.BytesIO(text.encode())}, format="multipart")

    assert post(api_with("read"), "name,model\nt1,Turbine\n").status_code == 403
    assert 'There is no column "model"' in post(api, "name,kind\nt1,Turbine\n").json()["file"][0]
    assert post(api, "name,model\nt1,Turbine\n").json() == {"added": 1, "changed": 0, "unchanged": 0}
