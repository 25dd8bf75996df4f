import re
import subprocess
from pathlib import Path

from infrastructure.home import demo_home
from workbench.templatetags.pages import curl_line

ROOT = Path(__file__).resolve().parents[3]


def run_twice(commands):
    stand_ins = 'tidegate() { echo "$TIDEGATE_HOME $*" >&2; echo tg_1; }; curl() { echo "$*"; }'
    script = "\n".join(["unset TIDEGATE_TOKEN TIDEGATE_HOME", stand_ins, commands, commands])
    return subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True)


def test_running_the_pages_curl_again_makes_no_new_token():
    done = run_twice(curl_line("/robot/status"))
    assert (done.stderr, done.stdout.count("Token tg_1")) == (" token --scope publish\n", 2)


def test_the_demos_page_makes_its_token_in_the_demos_folder(settings):
    settings.TIDEGATE_HOME = demo_home()
    assert run_twice(curl_line("/robot/status")).stderr.startswith(f"{demo_home()} token")


def test_no_curl_in_the_manual_makes_a_token():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]
    assert [page.name for page in pages if re.search(r"curl.*\$\(tidegate token", page.read_text())] == []
