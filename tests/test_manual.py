"""What the manual shows is true."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.services import needs_program, wait_until
from workbench.rules.reader import read_rules_file

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


NOT_RULES_FILES = ("secret_headers:", "scrape_configs:", "# add to flight.yaml")
RULES = [
    pytest.param(text, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (language, text) in enumerate(blocks(page))
    if language == "yaml" and re.match(r"(#.*\n)*\w+:", text) and not text.startswith(NOT_RULES_FILES)
]


@pytest.mark.parametrize("text", RULES)
def test_rules_are_valid(text, tmp_path):
    for name in re.findall(r"file: ([\w.]+)", text):
        (tmp_path / name).write_text("time,device,volts\n2026-01-05T10:00:00Z,r1,12\n")
    (tmp_path / "rules.yaml").write_text(text)
    assert read_rules_file(tmp_path / "rules.yaml").rules


@pytest.mark.faults
def test_the_tutorial_leads_to_an_alert(system, receiver):
    needs_program("curl")
    shutil.copy(ROOT / "docs/tutorial/freezers.csv", system.folder)
    system.environment["TIDEGATE_SECRET_ON_CALL"] = receiver.url.replace("http", "json")
    for language, text in blocks(ROOT / "docs/tutorial.md"):
        if language == "yaml":
            adds, name = re.match(r"# (add to )?(\S+)", text).groups()
            with (system.folder / name).open("a" if adds else "w") as file:
                file.write(text)
        elif language == "sh":
            assert text.endswith(" tidegate up\n")
            system.up()
        else:
            run_as_shown(text.replace("http://localhost:8000", system.url), system)
    for device in ("store", "truck"):
        wait_until(
            lambda device=device: any(f"on {device}".encode() in post.body for post in receiver.posts), device
        )
    events = system.http.get("/api/events/?ordering=id").json()["results"]
    assert [(event["device"], event["fired_datetime"], event["is_open"]) for event in events] == [
        ("store", "2026-01-05T09:57:00Z", False),
        ("truck", "2026-01-05T11:10:00Z", True),
    ]


def run_as_shown(console, system):
    lines = console.splitlines()
    program = f'tidegate() {{ "{sys.executable}" "{ROOT / "manage.py"}" "$@"; }}'
    script = "\n".join(["set -e", program, *(line[2:] for line in lines if line.startswith("$ "))])
    environment = system.environment | {"no_proxy": "127.0.0.1"}
    done = subprocess.run(
        ["bash", "-c", script], cwd=system.folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    shown = [
        ".*" if line == "..." else re.escape(line) + "\n?" for line in lines if not line.startswith("$ ")
    ]
    assert re.fullmatch("".join(shown), done.stdout, re.DOTALL), done.stdout
