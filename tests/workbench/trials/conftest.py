from pathlib import Path

import pytest

from data_collection.factories import factories
from tests.workbench.pages.conftest import send  # noqa: F401
from workbench.rules.applying import apply_rules
from workbench.rules.reader import read_rules
from workbench.rules.yaml_reader import parse_yaml
from workbench.trials import uploads
from workbench.trials.evaluating import Claim
from workbench.trials.models import Evaluation
from workbench.trials.planning import plan

FLIGHTS = Path(__file__).parents[3] / "docs/tutorial/flights"
RULES = """\
# Limits for the small quad.
requirements:
  - {name: Stays upright, trigger: tilted, at_most: 0}
  - {name: Battery holds, trigger: sagging, max_time: 5s}
triggers:
  - key: tilted
    variables: {q: /vehicle_attitude.q}
    condition: degrees(2 * asin(hypot(q[1], q[2]))) > 30
    fire: once
  - key: sagging
    variables: {volts: /battery_status.voltage_v}
    condition: volts < 14.8
    fire: once
"""


def apply(text):
    apply_rules(read_rules(parse_yaml(text, "rules.yaml")))


def work(live=None):
    """As the worker and its evaluator would, with no rest. Returns how many trials were evaluated."""
    plan()
    Evaluation.objects.filter(attempts=0).update(claimed_until=0)
    count = 0
    while claim := Claim.next():
        claim.evaluate(live)
        count += 1
    return count


@pytest.fixture
def campaign(db):
    return factories.CampaignFactory(name="Spring")


@pytest.fixture
def upload(api, campaign):
    """Returns the first refusal, or else the answer to `finish`."""

    def upload(name, content=None, **fields):
        content = (FLIGHTS / name).read_bytes() if content is None else content
        given = {"name": name, "size": len(content), "campaign": f"/api/campaigns/{campaign.pk}/"} | fields
        if (begun := api.post("/api/uploads/", given)).status_code != 201:
            return begun
        for number, start in enumerate(range(0, len(content), uploads.PART_SIZE)):
            answer = put(api, begun.data["url"], number, content[start : start + uploads.PART_SIZE])
            if answer.status_code != 204:
                return answer
        return api.post(f"{begun.data['url']}finish/")

    return upload


def put(api, url, number, content):
    return api.put(f"{url}parts/{number}/", content, content_type="application/octet-stream")


def verdicts(api, trial):
    found = api.get(f"{trial}verdicts/").data
    assert found["state"] == "done"
    return [verdict["verdict"] for verdict in found["verdicts"]]
