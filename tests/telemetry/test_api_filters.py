"""No list of the API ignores a part of its query."""

import pytest
from drf_spectacular.generators import SchemaGenerator

from data_collection.factories.factories import EventFactory, TopicFactory
from generators.factories import GeneratorFactory


def test_every_list_refuses_an_unknown_filter_and_takes_those_that_it_describes(api):
    ids = {"topics": TopicFactory().pk, "generators": GeneratorFactory().pk}
    checked = []
    for path, methods in SchemaGenerator().get_schema(public=True)["paths"].items():
        for method, operation in methods.items():
            names = [one["name"] for one in operation.get("parameters", ()) if one["in"] == "query"]
            if not names or not path.startswith("/api/") or path.startswith(("/api/explain", "/api/v2")):
                continue
            if "{" in path:
                path = path.format(id=ids[path.split("/")[2]])
            elif path.endswith("/preview/"):
                continue  # of a draft, which is no list
            refused = api.generic(method, f"{path}?{names[0]}x=1")
            assert refused.status_code == 400, path
            assert f'Did you mean "{names[0]}"?' in refused.json()[f"{names[0]}x"][0], path
            if not path.endswith("/live/"):
                taken = api.generic(method, f"{path}?{'&'.join(f'{name}=' for name in names)}")
                assert b"no such filter" not in taken.getvalue(), path
            checked.append(path)
    assert len(checked) > 25 and "/api/deliveries/resend_failed/" in checked


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("events/?devcie=p1", {"devcie": ['There is no such filter. Did you mean "device"?']}),
        ("events/?device=a&device=b", {"device": ["Give this only once."]}),
        ("events/?ordering=fired", {"ordering": ["Write id or -id."]}),
        ("triggers/?is_active=maybe", {"is_active": ['Write true or false, not "maybe".']}),
        ("zones/?size=1&ordering=id", {"size", "ordering"}),
        ("zones/?page_size=many", {"page_size"}),
    ],
)
def test_what_would_be_ignored_is_named(api, query, expected):
    answer = api.get(f"/api/{query}")
    assert (answer.status_code, type(expected)(answer.json())) == (400, expected)


def test_the_next_page_and_a_format_are_no_filters(api):
    EventFactory.create_batch(2)
    following = api.get("/api/events/?page_size=1&ordering=id&format=json").json()["next"]
    assert len(api.get(following).json()["results"]) == 1
