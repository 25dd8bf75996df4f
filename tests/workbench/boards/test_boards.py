"""Boards by each way in, and what their pages and the Charts page show."""

import re
from pathlib import Path

import pytest
from django.core.exceptions import ValidationError

from data_collection.factories import factories
from infrastructure.errors import InputError
from tests.workbench.rules.test_applying import apply
from workbench.boards.factories import BoardFactory
from workbench.boards.models import Board
from workbench.rules.exporting import export_rules

pytestmark = pytest.mark.django_db

(MANUAL,) = re.findall(r"```yaml\n(.*?)```", Path("docs/charts.md").read_text(), re.DOTALL)
FORM = {"name": "b", "period": "1h", "events": "on", "map": "on"}


def lines(page):
    return [
        {one.name: [value for part in one.stretches() for _, value in part] for one in panel.signals}
        for chart in page.context["charts"]
        for panel in chart.panels
    ]


@pytest.fixture
def fleet(send):
    hot = factories.EventTypeFactory(name="Hot")
    for number, site in enumerate(["north", "north", "south"], 1):
        factories.DeviceFactory(name=f"r{number}", attributes={"site": site})
        factories.EventFactory(device=f"r{number}", is_open=True, event_type=hot)
        readings = {"battery": {"volts": 10 + number}, "motor_temp": 50 + number, "lat": 60, "lon": number}
        send("/robot/status", {"robot": f"r{number}", **readings})
    send("/weather", {"temp": 7})


def test_the_manuals_board_shows_its_devices_and_what_they_share(fleet, admin_client):
    assert apply(MANUAL) == ['+ board "North yard"']
    page = admin_client.get("/admin/board/?name=North yard")
    assert lines(page) == [
        {"r1": [11], "r2": [12]},
        {"r1 motor_temp": [51], "r2 motor_temp": [52], "temp": [7]},
    ]
    assert {event.device for event in page.context["open_events"]} == {"r1", "r2"}
    volts, temperatures = page.context["charts"][0].panels
    assert {shade.label for shade in volts.shades} == {"Hot on r1 (open)", "Hot on r2 (open)"}
    colours = [one.colour for one in volts.signals]
    assert colours == [one.colour for one in temperatures.signals[:2]] == [0, 1]
    assert [one["track"].colour for one in page.context["map"]["tracks"]] == colours
    assert page.context["period"].choice == "8h" and "8h" in page.context["period"].choices


@pytest.mark.parametrize(
    ("chosen", "drawn", "listed"),
    [
        ({}, "r1 r2 r3", "r1 r2 r3"),
        ({"devices": ["r3", "r1"]}, "r1 r3", "r1 r3"),
        ({"devices": ["r1"], "where": {"site": "south"}}, "r1 r3", "r1 r3"),
        ({"where": "site:moon"}, "", ""),
        (
            {"where": "site:north", "charts": [{"fields": "/robot/status.lon", "devices": "r3"}]},
            "r3",
            "r1 r2",
        ),
        ({"events": False}, "r1 r2 r3", ""),
    ],
)
def test_choosing_devices(fleet, admin_client, chosen, drawn, listed):
    board = BoardFactory(**{"charts": ["/robot/status.lon"]} | chosen)
    page = admin_client.get(board.get_absolute_url())
    assert list(lines(page)[0]) == drawn.split()
    assert sorted(event.device for event in page.context.get("open_events", [])) == listed.split()


def test_an_export_reads_back_as_it_was_and_names_keep_their_spelling():
    apply(
        MANUAL
        + "      - {fields: /m.v, title: 1.10, devices: [007], where: {hall: 1.10}}\n  - {name: 2026, map: no}"
    )
    expected = {"title": "1.10", "fields": ["/m.v"], "devices": ["007"], "where": "hall:1.10"}
    assert Board.objects.get(name="North yard").charts[2] == expected
    assert apply(export_rules(), prune=True) == []


def test_pruning_leaves_boards_alone_unless_the_file_lists_boards():
    BoardFactory(name="mine")
    assert apply("topics: {/m: {}}", prune=True) == ['+ topic "/m"'] and Board.objects.count() == 1
    apply(MANUAL, prune=True)
    assert [board.name for board in Board.objects.all()] == ["North yard"]


@pytest.mark.parametrize(
    ("charts", "words"),
    [
        (["volts"], "names no field"),
        (["$DEVICE$.site"], "has no history"),
        ([{"feilds": ["/m.v"]}], 'Did you mean "fields"'),
        ([{"fields": []}], "from 1 to 4 fields"),
        ([{"fields": "/m.v", "min": 5, "max": 5}], '"max" must be above'),
        ([{"fields": "/m.v", "min": "low"}], "is not a number"),
        ([{"fields": "/m.v", "where": "north"}], "does not choose devices"),
        (["/m.v"] * 13, "at most 12 charts"),
    ],
)
def test_every_way_in_refuses_the_same(api, admin_client, charts, words):
    with pytest.raises(ValidationError, match=words):
        BoardFactory(charts=charts)
    with pytest.raises(InputError, match=f":3: .*{words}"):
        apply(f"boards:\n  - name: b\n    charts: {charts}")
    assert words in api.post("/api/boards/", {"name": "b", "charts": charts}).json()["charts"][0]
    form = (
        admin_client.post("/admin/boards/board/add/", FORM | {"charts": str(charts)})
        .context["adminform"]
        .form
    )
    assert words in form.errors["charts"][0] and not Board.objects.exists()


def test_the_api_gives_back_what_it_takes(api, api_with):
    made = api.post(
        "/api/boards/", {"name": "b", "charts": [["/m.a", "/n.b"]], "where": {"site": "north"}}
    ).json()
    assert (made["charts"], made["where"], made["period"]) == (
        [{"fields": ["/m.a", "/n.b"]}],
        "site:north",
        "1h",
    )
    assert api.put(made["url"], made).json() == api_with("read").get(made["url"]).json() == made
    assert api_with("read").delete(made["url"]).status_code == 403


def test_charts_are_built_in_the_address_and_saved_as_a_board(fleet, admin_client):
    page = admin_client.get("/admin/charts/?add=/weather.temp&last=6h", follow=True)
    address = page.redirect_chain[-1][0] + "&add=/robot/status.motor_temp&into=chart1&device=r2&device="
    page = admin_client.get(address, follow=True)
    assert lines(page) == [{"temp": [7], "motor_temp": [52]}]

    form = admin_client.get(f"/admin/boards/board/add/{page.context['query']}").context["adminform"].form
    typed = {field.name: field.value() for field in form}
    page = admin_client.post("/admin/boards/board/add/", typed | {"name": "saved"}, follow=True)
    assert lines(page) == [{"temp": [7], "motor_temp": [52]}] and page.context["period"].choice == "6h"


@pytest.mark.parametrize("slip", ["add=temp", "where=north", "device=%00", "add=/m.%00"])
def test_a_slip_says_why_and_costs_no_chart(fleet, admin_client, slip):
    page = admin_client.get(f"/admin/charts/?chart1=/weather.temp&{slip}")
    assert page.context["mistake"] and lines(page) == [{"temp": [7]}]


def test_markup_stays_text_and_a_viewer_may_only_look(client, user_with, send):
    markup = "'\"><img src=x>"
    send("/m", {"device": markup, markup: 1, "lat": 1, "lon": 1})
    factories.EventFactory(device=markup, event_type__name=markup)
    charts = [{"title": markup, "fields": [f"/m.{markup}"]}, f"/m.{markup}"]
    board = BoardFactory(name=markup, description=markup, devices=[markup], charts=charts)
    client.force_login(user_with("viewer"))
    page = client.get(board.get_absolute_url())
    for text in (page.text, client.get(f"/admin/charts/{page.context['query']}").text):
        assert "&lt;img src=x&gt;" in text and "<img src=x>" not in text and "Save as a board" not in text
    assert client.post(f"/admin/boards/board/{board.pk}/change/", FORM).status_code == 403
