import io

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from data_collection.factories.factories import ConditionVariableFactory, DeviceFactory
from infrastructure.errors import InputError
from infrastructure.models.counters import RULES_REVISION
from telemetry.device_import import Imported, import_devices
from telemetry.devices import DeviceSettings
from telemetry.models import Counter, Device
from tests.telemetry.files.support import xlsx

pytestmark = pytest.mark.django_db
PAGE = "/admin/telemetry/device/import/"


def load(text):
    done = import_devices(io.BytesIO(text.encode()), "devices.csv")
    return Imported(done.added, done.changed, done.unchanged)


def stored():
    return [device.to_settings() for device in Device.objects.all()]


@pytest.mark.parametrize(
    "text",
    [
        "name,max_temp,expected_on,retired\n007,4.5,/temp /door,\ntruck8,-18,,true\n",
        "\ufeffOur fleet\r\n\r\nName;MAX_TEMP;Expected_On;Retired\r\n"
        '007;4,5;"/temp; /door";No\r\n;;;\r\ntruck8;-18;;YES\r\n',
    ],
    ids=["clean", "spreadsheet"],
)
def test_a_table_becomes_devices(text):
    ConditionVariableFactory(variable="limit : $DEVICE$.max_temp")
    before = Counter.read(RULES_REVISION)
    assert load(text) == Imported(added=2, changed=0, unchanged=0)
    assert stored() == [
        DeviceSettings("007", {"max_temp": 4.5}, ("/temp", "/door")),
        DeviceSettings("truck8", {"max_temp": -18}, retired=True),
    ]
    assert Counter.read(RULES_REVISION) > before


def test_an_import_changes_only_the_cells_that_it_fills():
    DeviceFactory(name="a", attributes={"max_temp": 4, "depot": "north"}, expected_on=["/temp"], retired=True)
    DeviceFactory(name="b", attributes={"max_temp": 4})
    assert load("name,max_temp,depot\na,5,\nb,n/a,\n") == Imported(added=0, changed=1, unchanged=1)
    assert stored()[0] == DeviceSettings("a", {"max_temp": 5, "depot": "north"}, ("/temp",), retired=True)


def test_a_column_of_codes_may_mix_numbers_and_text():
    load("name,model\na,400\nb,FH16\nc,400-B\nd,500\n")
    assert [device.attributes["model"] for device in stored()] == [400, "FH16", "400-B", 500]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("truck,max_temp\na,4\n", 'devices.csv:1: There is no column "name"'),
        ("name,max_temp\na,4\n,5\n", "devices.csv:3: This row has no name"),
        ("name,max_temp\na,4\na,5\n", 'devices.csv:3: "a" is also at devices.csv:2'),
        ("name,max_temp\na,4\nb,(18)\n", 'devices.csv:3: "max_temp" holds numbers'),
        ("name,max_temp\na,4 °C\nb,5\n", 'devices.csv:2: "max_temp" holds numbers'),
        ("name,max_temp\na,4\nb,inf\n", 'devices.csv:3: In "max_temp", "inf" cannot be stored'),
        ("name,max_temp\na,4\nTotal,4\n", 'devices.csv:3: The last row, "Total"'),
        ("name,retired\na,no\nb,soon\n", 'devices.csv:3: In "retired"'),
        ("name,expected_on\na,/t\nb,ftp://t\n", 'devices.csv:3: In "expected_on"'),
    ],
)
def test_a_mistake_names_its_line_and_imports_nothing(text, message):
    with pytest.raises(InputError) as mistake:
        load(text)
    assert str(mistake.value).startswith(message)
    assert stored() == []


def test_the_admin_imports_for_an_editor_only(client, user_with):
    def upload(text):
        return client.post(PAGE, {"file": SimpleUploadedFile("devices.csv", text)}, follow=True)

    client.force_login(user_with("viewer"))
    assert upload(b"name,n\na,1\n").status_code == 403
    client.force_login(user_with("editor"))
    assert "devices.csv:3" in upload(b"name,n\na,1\na,2\n").text
    assert "1 added" in upload(b"name,n\na,1\n").text


@pytest.mark.parametrize(
    "text",
    [
        "name,site,max_temp\nt1,Bergen, Norway,4\nt2,Oslo, Norway,5\n",
        "name,site,max_temp\nt1,Bergen, Norway,\nt2,Oslo,5\n",
        "name,site,max_temp,\nt1,Bergen, Norway,4\nt2,Oslo,5\n",
        "name,max_temp\n1,4,5\n2,3,5\n",
        '"name","max_temp"\n"1",4,5\n"2",3,5\n',
        "name,max_temp,site\n1,4,5,\n2,3,5,\n",
    ],
)
def test_a_row_with_a_cell_too_many_is_refused_and_overwrites_nothing(text):
    DeviceFactory(name="4", attributes={"max_temp": 8})
    with pytest.raises(InputError, match=r"devices.csv:2: This row has \d cells"):
        load(text)
    assert stored() == [DeviceSettings("4", {"max_temp": 8})]


@pytest.mark.parametrize("column", ["firmware", "FW version", "software"])
def test_a_version_keeps_its_digits(column):
    load(f"name,{column},max_temp\na,1.10,4.50\nb,1.1,5\nc,n/a,6\n")
    assert [device.attributes for device in stored()] == [
        {column: "1.10", "max_temp": 4.5},
        {column: "1.1", "max_temp": 5},
        {"max_temp": 6},
    ]


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#REF!"])
def test_a_spreadsheets_error_is_refused(error):
    for content in (
        f"name,max_temp\na,4\nb,{error}\n".encode(),
        xlsx(Fleet=[["name", "max_temp"], ["a", 4], ["b", error]]),
    ):
        with pytest.raises(
            InputError, match=f'devices:3: In "max_temp", "{error}" is a spreadsheet\'s error'
        ):
            import_devices(io.BytesIO(content), "devices")


def test_units_and_a_repeated_header_are_no_devices():
    load("name,max_temp\n,°C\na,4 °C\nname,max_temp\nb,5 °C\n")
    assert stored() == [DeviceSettings("a", {"max_temp": 4}), DeviceSettings("b", {"max_temp": 5})]
