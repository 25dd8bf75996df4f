"""Records and scripts together, through the real commands."""

import orjson
import pytest

from tests.generators.live.test_kill import either_system  # noqa: F401
from tests.generators.records.support import ON_TEMP, rules_text
from tests.generators.scripts.support import config
from tests.support.services import wait_until

SCRIPT = config('return [DataOut("output", {"value": self.n - 1, "noise": random.random()})]', "10")


def rules_file(folder, *generators, more=""):
    script = orjson.dumps({"key": "script", "kind": "script", "autostart": True, **SCRIPT}).decode()
    text = rules_text(*generators, more=more).replace("generators: [", f"generators: [{script}, ")
    (folder / "rules.yaml").write_text(text)
    return folder / "rules.yaml"


def test_a_backtest_runs_both_kinds_with_no_database(system, tmp_path):
    triggers = (
        "triggers:\n  - {key: fast, variables: {rpm: /points/rpm.value}, condition: rpm > 1}\n"
        "  - {key: many, variables: {n: /out.value}, condition: n == 50}"
    )
    output = system.run(
        "backtest", rules_file(tmp_path, {}, ON_TEMP, more=triggers), "--for=3s", "--format=jsonl"
    )
    events = [
        (one["trigger"], one["device"], one["fired"][17:])
        for one in map(orjson.loads, output.stdout.splitlines())
    ]
    assert events == [("many", None, "00.5Z"), ("fast", "t1", "02Z")]


@pytest.mark.faults
@pytest.mark.long
def test_killed_workers_leave_just_what_generate_gives(either_system, tmp_path):  # noqa: F811
    system = either_system
    rules = rules_file(
        tmp_path, {"every": "10ms", "value": "random", "autostart": True}, ON_TEMP | {"autostart": True}
    )
    system.web()
    system.run("apply", rules)
    system.start("message_cacher")

    def heard():
        counts = {one["name"]: one["messages"] for one in system.http.get("/api/topics/").json()["results"]}
        return min(counts[topic] for topic in ("/out", "/points/temp", "/points/rpm"))

    for _ in range(3):
        enough, worker = heard() + 100, system.start("worker")
        wait_until(lambda enough=enough: heard() >= enough, "the generators to go on", timeout=120)
        worker.kill()
    for key, topic in (("script", "/out"), ("g0", "/points/temp"), ("g1", "/points/rpm")):
        live = [
            orjson.loads(line)["payload"] for line in system.run("export_history", topic).stdout.splitlines()
        ]
        made = system.run("generate", rules, "--key", key, "--limit", len(live)).stdout.splitlines()
        assert len(live) >= 300
        assert [row | {"time": 0} for row in live] == [orjson.loads(line) | {"time": 0} for line in made]
