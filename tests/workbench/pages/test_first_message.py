import re
import subprocess
from pathlib import Path

import pytest

from infrastructure.home import usual_home
from workbench.templatetags.pages import curl_line

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture
def run_twice(tmp_path, monkeypatch):
    """In a shell that does not have the program on its path, as after `make run`."""
    (scripts := tmp_path / "a virtualenv").mkdir()
    (program := scripts / "tidegate").write_text('#!/bin/sh\necho "$TIDEGATE_HOME $*" >&2; echo tg_1')
    program.chmod(0o700)
    monkeypatch.setattr("workbench.templatetags.pages.sysconfig.get_path", lambda _: str(scripts))

    def run():
        script = "\n".join(['curl() { echo "$*"; }', *[curl_line("/robot/status")] * 2])
        shell = ["/bin/sh", "-c", script]
        return subprocess.run(shell, env={"PATH": str(tmp_path)}, capture_output=True, text=True, check=True)

    return run


def test_running_the_pages_curl_again_makes_no_new_token(run_twice, settings):
    settings.TIDEGATE_HOME = usual_home()
    done = run_twice()
    assert (done.stderr, done.stdout.count("Token tg_1")) == (" token --scope publish\n", 2)


def test_the_page_makes_its_token_in_the_servers_own_folder(run_twice, home):
    assert run_twice().stderr.startswith(f"{home} token")


def test_no_curl_in_the_manual_makes_a_token():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]
    assert [page.name for page in pages if re.search(r"curl.*\$\(tidegate token", page.read_text())] == []
