"""Saves that reach two web servers on one PostgreSQL at the same moment."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.forms import form_on
from tests.support.system import System

pytestmark = pytest.mark.cluster
ROUNDS = 5
TRIGGER = "/admin/data_collection/trigger/1/change/"
RULES = "triggers:\n  - {key: low, variables: {v: /m.v}, condition: v < 1}\n"


@pytest.fixture
def clients(tmp_path, own_postgres):
    shared = {"DATABASE_URL": own_postgres.new_database(), "TIDEGATE_HOME": str(tmp_path / "home")}
    with System(tmp_path / "a", **shared) as one, System(tmp_path / "b", **shared) as other:
        (one.folder / "rules.yaml").write_text(RULES)
        one.run("apply", "rules.yaml")
        one.environment["DJANGO_SUPERUSER_PASSWORD"] = "a long enough one"
        one.run("createsuperuser", "--noinput", "--username", "ann", "--email", "ann@example.org")
        one.web(), other.web()
        with httpx.Client(base_url=one.url, trust_env=False, timeout=60) as first:
            login = {"username": "ann", "password": "a long enough one"}
            token = first.get("/admin/login/").cookies["csrftoken"]
            assert first.post("/admin/login/", data=login | {"csrfmiddlewaretoken": token}).is_redirect
            with httpx.Client(
                base_url=other.url, trust_env=False, timeout=60, cookies=first.cookies
            ) as second:
                yield first, second


def test_no_change_is_lost_and_none_is_saved_twice(clients):
    def at_once(url, *changes):
        opened = form_on(clients[0].get(url))
        with ThreadPoolExecutor(2) as pool:
            answers = pool.map(lambda client, own: client.post(url, data=opened | own), clients, changes)
            return [answer.status_code for answer in answers]

    def stored(url, *names):
        form = form_on(clients[1].get(url))
        return [form[name][0] for name in names]

    for n in range(ROUNDS):
        assert at_once(TRIGGER, {"hold": f"{n + 1}s"}, {"condition": f"v > {n}"}) == [302, 302]
        assert stored(TRIGGER, "hold", "condition") == [f"{n + 1}s", f"v > {n}"]
        conditions = [f"v == {n}", f"v != {n}"]
        answers = at_once(TRIGGER, *({"condition": one} for one in conditions))
        assert sorted(answers) == [200, 302]
        assert stored(TRIGGER, "condition") == [conditions[answers.index(302)]]

        kind = "/admin/data_collection/eventtype/1/change/"
        assert at_once(kind, {"description": f"d{n}"}, {"retention": f"{n + 1}d"}) == [302, 302]
        assert stored(kind, "description", "retention") == [f"d{n}", f"{n + 1}d"]

        assert sorted(at_once("/admin/access/token/add/", *[{"name": f"token{n}"}] * 2)) == [200, 302]
    assert len(re.findall(r">token\d<", clients[0].get("/admin/access/token/").text)) == ROUNDS
