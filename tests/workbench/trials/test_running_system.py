"""With real processes: the browser's journey, `verify --save`, backups, and a cluster."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.services import wait_until
from tests.support.system import System
from tests.workbench.trials.conftest import FLIGHTS, RULES

LOGS = [FLIGHTS / f"{name}.ulg" for name in ("calm", "gusty", "rewired")]
PATIENCE = 60_000


def verdicts(system):
    def done():
        trials = system.http.get("/api/trials/").json()["results"]
        return all(trial["state"] == "done" for trial in trials) and [trial["verdict"] for trial in trials]

    return wait_until(done, "the verdicts", timeout=90)


@pytest.mark.long
def test_from_nothing_to_changed_verdicts(system, page, tmp_path):
    def look(name):
        if folder := os.getenv("SCREENSHOTS"):
            page.wait_for_timeout(1000)
            page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)

    def expect_verdicts(*words):
        expect(page.locator("#comparison [data-verdict]")).to_have_text(list(words), timeout=PATIENCE)

    def save_trigger(condition, version):
        page.fill("#id_condition", condition)
        page.get_by_role("button", name="Save").first.click()
        expect(page.locator(".editor-status")).to_contain_text(f"Version {version}, saved", timeout=PATIENCE)

    system.environment["TIDEGATE_ADMIN_PASSWORD"] = "field test"
    system.up()
    page.set_default_timeout(PATIENCE)
    page.goto(f"{system.url}/admin/data_collection/campaign/add/")
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", "field test")
    page.keyboard.press("Enter")
    page.fill("[name=name]", "Spring flights")
    page.click("[name=_save]")
    page.wait_for_url(re.compile(r"/campaigns/\d+/$"))
    campaign = page.url
    look("empty")

    (photo := tmp_path / "photo.jpg").write_bytes(bytes(range(256)))
    dropped = []  # the first part meets a cut link, and is sent again
    page.route("**/parts/0/", lambda route: (dropped.append(1), route.abort()), times=1)
    page.set_input_files("[type=file]", [*LOGS, photo, shutil.copy(LOGS[0], tmp_path / "again.ulg")])
    expect(page.locator("#upload li").last).to_contain_text(
        "is already trial 1.0.0 calm.ulg", timeout=PATIENCE
    )
    expect(page.locator("#upload [role=alert]")).to_contain_text("no kind of file that Tidegate reads")
    assert dropped and all("/parts/0/" in problem for problem in page.problems)
    page.problems.clear()
    look("uploaded")

    for name, key, variable, field, condition in [
        ("Stays upright", "tilted", "q", "/vehicle_attitude.q", "degrees(2 * asin(hypot(q[1], q[2]))) > 30"),
        ("Battery holds", "sagging", "volts", "/battery_status.voltage_v", "volts < 14.8"),
    ]:
        page.goto(f"{system.url}/admin/data_collection/trigger/add/")
        page.fill("[name=variable-name]", variable)
        page.fill("[name=variable-source]", field)
        page.fill("#id_key", key)
        save_trigger(condition, 1)
        page.goto(campaign)
        page.click("text=Add a requirement")
        page.fill("[name=name]", name)
        page.click(".select2-selection")
        page.click(f".select2-results__option >> text={key}")
        page.fill("[name=at_most]", "0")
        look("requirement")
        page.click("[name=_save]")
        page.wait_for_url("**/requirement/")

    page.goto(campaign)
    expect_verdicts("Pass", "Fail", "No data")
    rows = page.locator("#comparison tbody tr")
    expect(rows.nth(1)).to_contain_text("peak 42.29")
    expect(rows.nth(2)).to_contain_text("The rules read /battery_status, which had no messages.")
    expect(page.frame_locator("iframe[data-shown]").locator("canvas")).to_have_count(2)
    look("campaign")
    page.click("text=2.0.0 gusty.ulg")
    expect(page.frame_locator("iframe[data-shown]").locator(".verdicts")).to_contain_text("42.29 at 31s")
    look("trial")

    page.goto(campaign)
    page.click("thead >> text=tilted")
    save_trigger(page.input_value("#id_condition").replace("> 30", "> 45"), 2)
    page.goto(campaign)
    expect_verdicts("Pass", "Pass", "No data")

    page.goto(f"{system.url}/admin/")
    page.click("text=Start a trial")
    expect(page.locator("#trials >> text=Stop")).to_be_visible()
    system.http.post("/api/publish/battery_status", json={"device": "quad", "voltage_v": 14.1})
    expect(page.locator("#trials")).to_contain_text("Battery holds: fail", timeout=PATIENCE)
    look("running")
    page.click("#trials >> text=Stop")
    expect(page.locator("text=Start a trial")).to_be_visible()
    look("stopped")

    page.goto(campaign)
    (rules := tmp_path / "flight.yaml").write_text(RULES.replace("> 30", "> 10"))
    page.set_input_files("[type=file]", rules)
    expect_verdicts("Fail", "Fail", "Fail", "Fail")
    page.click("#rules summary")
    page.fill("#rules textarea", page.input_value("#rules textarea").replace("> 10", "> 20"))
    page.click("text=Save the rules")
    expect_verdicts("Pass", "Fail", "No data", "Fail")
    page.set_viewport_size({"width": 390, "height": 800})
    look("phone")
    table = page.locator("#comparison .tg-scroll").element_handle()
    table.evaluate("table => table.scrollTo(100, 0)")
    table.wait_for_element_state("hidden")  # refreshed
    assert page.locator("#comparison .tg-scroll").evaluate("table => table.scrollLeft") == 100


@pytest.mark.long
def test_saved_logs_are_in_a_backup(system, tmp_path):
    (system.folder / "flight.yaml").write_text(RULES)
    (folder := system.folder / "bench").mkdir()
    (folder / "battery_status.csv").write_text(
        "time,voltage_v\n2026-01-05T10:00:00Z,15\n2026-01-05T10:00:09Z,15\n"
    )
    assert system.token
    done = system.run("verify", "flight.yaml", *LOGS[:2], folder, LOGS[0], "--save", check=False)
    assert done.returncode == 1 and done.stderr.count("saved as http://") == 3, done.stderr
    system.run("backup", tmp_path / "backup.zip")
    with System(tmp_path / "restored", migrates=True) as restored:
        restored.run("restore", tmp_path / "backup.zip")
        restored.token = system.token
        up = restored.up()
        assert verdicts(restored) == ["pass", "fail", "no_data"]
        assert restored.http.get("/api/trials/2/log/").content == LOGS[1].read_bytes()

        (system.folder / "flight.yaml").write_text(RULES.replace("> 30", "> 50"))
        system.environment |= {"TIDEGATE_TOKEN": system.token, "no_proxy": "127.0.0.1"}
        done = system.run("verify", "flight.yaml", *LOGS[1:], "--save", "--url", restored.url, check=False)
        assert "was saved before, as" in done.stderr and "rewired.ulg: saved as" in done.stderr, done.stderr
        assert verdicts(restored) == ["pass", "pass", "no_data", "no_data"]
        up.terminate()
        wait_until(lambda: not restored.pids(), "the evaluator to end with its worker")
        assert list((restored.home / "evaluators").iterdir()) == []


@pytest.mark.cluster
def test_web_servers_and_celery_workers_that_share_no_disk(tmp_path, own_postgres, own_redis, pulsar_url):
    services = {
        "DATABASE_URL": own_postgres.new_database(),
        "REDIS_URL": own_redis.url,
        "PULSAR_URL": pulsar_url,
    }
    services |= {"DJANGO_SECRET_KEY": "k" * 50, "REDIS_PREFIX": "trials"}
    with ExitStack() as stack:
        one, two, *workers = (stack.enter_context(System(tmp_path / name, **services)) for name in "abcd")
        one.web()
        two.web()
        two.token = one.token
        workers[0].start("beat")
        for worker in workers:
            worker.start("worker")
        campaign = one.http.post("/api/campaigns/", json={"name": "c", "rules": RULES}).json()["url"]
        # A ULog's reader steps over a record of a kind that it does not know.
        padding = (b"\x00\x10Z" + bytes(0x1000)) * 1100
        logs = [(log.name, log.read_bytes() + padding) for log in (*LOGS, LOGS[0])]
        paths = []
        for name, content in logs:
            upload = one.http.post(
                "/api/uploads/", json={"name": name, "size": len(content), "campaign": campaign}
            )
            paths.append(path := f"/api/uploads/{upload.json()['id']}/")
            size = upload.json()["part_size"]
            two.http.put(f"{path}parts/0/", content=content[:size]).raise_for_status()
            one.http.put(f"{path}parts/1/", content=content[size:]).raise_for_status()
        with ThreadPoolExecutor(4) as pool:
            ends = pool.map(
                lambda server, path: server.http.post(f"{path}finish/").json(), [one, two] * 2, paths
            )
            trials = [end["trial"] for end in ends]
        assert trials[0]["id"] == trials[3]["id"] and len({trial["id_major"] for trial in trials}) == 3
        assert sorted(verdicts(two)) == ["fail", "no_data", "pass"]
        one.http.patch(campaign, json={"rules": RULES.replace("> 30", "> 50")}).raise_for_status()
        assert sorted(verdicts(two)) == ["no_data", "pass", "pass"]
