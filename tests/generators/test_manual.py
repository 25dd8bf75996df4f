import re
from pathlib import Path

import pytest

from generators.definition import Definition
from generators.preview import preview
from workbench.rules.reader import read_rules_file
from workbench.rules.sections.generators import generators_of

DOCS = Path(__file__).resolve().parents[2] / "docs"
MANUAL = (DOCS / "generators.md").read_text() + (DOCS / "datagen.md").read_text()


@pytest.mark.parametrize(
    ("language", "text"), re.findall(r"(?s)```(yaml|sql)\n(.*?)```", MANUAL), ids=lambda one: one[:40]
)
def test_each_example_makes_rows(tmp_path, language, text):
    (tmp_path / "monday.csv").write_text("time,robot\n2020-01-01T00:00:00Z,r1\n")
    (tmp_path / "rules.yaml").write_text(text)
    if language == "sql":
        definition = Definition("example", "datagen", {"sql": text})
    else:
        (definition,) = generators_of(read_rules_file(tmp_path / "rules.yaml"))
    assert preview(definition).rows
