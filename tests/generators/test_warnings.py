import pytest

from generators.factories import GeneratorFactory
from generators.preview import preview
from tests.generators.scripts.support import script


def test_a_misspelt_channel_is_logged_once():
    log = preview(script('return [DataOut("ouput", 1), DataOut("output", 2)]')).log
    assert [line.message for line in log] == [
        'Data for the channel "ouput" is dropped. Did you mean "output"?'
    ]


@pytest.mark.parametrize(("seed", "says_so"), [({}, True), ({"seed": 0}, False)])
def test_a_preview_with_no_seed_says_that_a_run_differs(admin_client, seed, says_so):
    generator = GeneratorFactory(config={"topic": "/t", "columns": {"n": "DOUBLE"}, **seed})
    page = admin_client.get(f"/admin/generators/generator/{generator.pk}/change/preview/")
    assert ("With no seed" in page.text) == says_so
