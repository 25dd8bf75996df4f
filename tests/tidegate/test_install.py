"""Tidegate as a user gets it: the last commit, installed in an empty virtualenv and run far from the checkout."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.services import wait_until

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.mark.install
@pytest.mark.timeout(900)
def test_a_wheel_built_from_a_git_url_serves_a_styled_admin_and_makes_events(system, page, tmp_path):
    programs = tmp_path / "venv" / "bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    pip = [programs / "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", f"git+{CHECKOUT.as_uri()}"], cwd=tmp_path, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run(
        [*pip, "install", "--no-compile", "--constraint", CHECKOUT / "requirements.txt", wheel], check=True
    )

    system.program = [programs / "tidegate"]
    system.environment.pop("PYTHONPATH", None)
    system.up("--demo")
    wait_until(
        lambda: system.http.get("/api/events/").json()["results"], "the demo's first event", timeout=120
    )

    page.goto(f"{system.url}/admin/data_collection/event/")
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", re.search(r"password: (\w+)", system.output)[1])
    page.click("button[type=submit]")
    page.wait_for_selector("#result_list")
    assert "Inter" in page.evaluate("getComputedStyle(document.body).fontFamily")
    assert system.http.get("/api/schema/").is_success and "Traceback" not in system.output
