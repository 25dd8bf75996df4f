"""docs/api.md against the API itself."""

import json
import re
from pathlib import Path

from data_collection.models import ConditionVariable, Trigger

MANUAL = (Path(__file__).parents[3] / "docs" / "api.md").read_text()


def test_the_manuals_requests_are_accepted(api):
    requests = re.findall(r"^post (\S+) '(.*)'$", MANUAL, re.MULTILINE)
    for path, body in requests:
        if variable := ConditionVariable.objects.first():
            body = body.replace("/1/", f"/{variable.pk}/")
        assert api.post(f"/api/{path}", json.loads(body)).status_code in (201, 202)
    assert (len(requests), Trigger.objects.get().key) == (3, "low_battery")
