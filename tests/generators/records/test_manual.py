import re
from pathlib import Path

import pytest

from generators.preview import preview
from tests.generators.records.support import read
from workbench.rules.sections.generators import generators_of

DOCS = Path(__file__).resolve().parents[3] / "docs"


@pytest.mark.parametrize(
    ("page", "topic"), [("record-generators.md", "/points/temp"), ("scripts.md", "/tank")]
)
def test_the_first_example_makes_rows(page, topic):
    (definition,) = generators_of(read(re.search(r"(?s)```yaml\n(.*?)```", (DOCS / page).read_text())[1]))
    assert [on for _, on, _ in preview(definition.with_seed(2**64 - 1)).rows] == [topic] * 10
