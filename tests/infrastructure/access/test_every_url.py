"""Walks the real URL table, so that a new view is covered without anyone remembering to."""

import re

import pytest
from django.contrib import admin
from django.urls import URLResolver, get_resolver
from django.utils.regex_helper import normalize

PUBLIC = {"/healthz", "/readyz", "/admin/login/"}
PUBLIC |= {"/ping", "/health"}  # InfluxDB's health checks, which its clients call with no credentials
METHODS = ["get", "post", "put", "patch", "delete"]


def every_url(patterns=None, prefix="/"):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        template, names = normalize(entry.pattern.regex.pattern)[0]
        path = prefix + template % dict.fromkeys(names, "1")
        if isinstance(entry, URLResolver):
            yield from every_url(entry.url_patterns, path)
        elif "app_label" not in names:
            yield path


def reached(client, methods, under="/"):
    """The requests that got past the check of access."""
    found = set()
    for url in every_url():
        for method in methods if url.startswith(under) else ():
            response = getattr(client, method)(url)
            to_login = response.status_code == 302 and re.match(r"/admin/(login/|$)", response["Location"])
            if not (to_login or response.status_code in (401, 403, 405)):
                found.add((method, url))
    return found


def test_without_a_login_only_the_health_checks_answer(client, db):
    answered = {url for method, url in reached(client, METHODS)}
    assert "/healthz" in answered and answered <= PUBLIC
    assert len(list(every_url())) > 100


def test_a_publish_token_reads_nothing(api_with):
    publisher = api_with("publish")
    # Writers send CREATE DATABASE to /query, so there the statement decides.
    assert {url for method, url in reached(publisher, ["get"])} <= PUBLIC | {"/query", "/api/bridge/"}
    for statement in ("SHOW DATABASES", "SELECT * FROM cpu"):
        assert publisher.get("/query", {"db": "a", "q": statement}).status_code == 403


def test_a_publish_token_only_publishes(api_with):
    sent_to = {url for method, url in reached(api_with("publish"), METHODS[1:])}
    assert sent_to - PUBLIC == {"/api/publish/1", "/api/bridge/", "/write", "/api/v2/write", "/query"}


@pytest.mark.parametrize("scope", ["publish", "read"])
def test_only_an_admin_token_changes_streams_by_statement(scope, api_with):
    for statement in ('CREATE STREAM s INTO "/b" ON SELECT v FROM "/a"', "SHOW STREAMS; DROP STREAM s"):
        assert api_with(scope).post("/query", {"q": statement}, format="multipart").status_code == 403


def test_no_token_opens_the_admin(api):
    assert reached(api, ["get"], "/admin/") == {("get", "/admin/login/")}


@pytest.mark.parametrize("reader", ["token", "viewer"])
def test_a_reader_sees_the_api_and_changes_nothing(reader, api_with, client, user_with):
    if reader == "token":
        client = api_with("read")
    else:
        client.force_login(user_with("viewer"))
    assert client.get("/api/triggers/").status_code == 200
    assert reached(client, METHODS[1:], "/api/") == set()


def test_an_operator_handles_events_and_deliveries_but_no_rules(client, user_with):
    client.force_login(user_with("operator"))
    changed = {url.split("/")[2] for method, url in reached(client, METHODS[1:], "/api/")}
    assert (
        {"events", "deliveries"}
        <= changed
        <= {
            "events",
            "deliveries",
            "poses",
            "publish",
            "bridge",
            "v2",
            "rejected_messages",
            "mutes",
            "trials",
            "uploads",
        }
    )


@pytest.mark.parametrize(
    ("role", "allowed"),
    [("viewer", set()), ("operator", {"event", "events", "pose", "mute", "trial", "trials"})],
)
def test_a_role_sends_only_its_own_forms(role, allowed, client, user_with):
    client.force_login(user_with(role))
    forms = [
        url for url in every_url() if re.search(r"/(add|change|delete|control|follow-up|password)/$", url)
    ]
    taken = [url for url in forms if client.post(url).status_code != 403]
    assert len(forms) > 50
    assert {url.replace("/1/", "/").split("/")[-3] for url in taken} == allowed


def test_every_action_on_a_list_asks_for_a_permission(rf, admin_user):
    request = rf.get("/")
    request.user = admin_user
    actions = [each for page in admin.site._registry.values() for each in page.get_actions(request).values()]
    assert actions and [name for run, name, _ in actions if not hasattr(run, "allowed_permissions")] == []


def test_an_editor_changes_rules_but_no_users_or_tokens(client, user_with):
    client.force_login(user_with("editor"))
    assert client.post("/api/topics/", {"name": "/a"}, content_type="application/json").status_code == 201
    assert client.get("/admin/data_collection/trigger/add/").status_code == 200
    for page in ("auth/user", "auth/group", "access/token", "access/token/add"):
        assert client.get(f"/admin/{page}/").status_code == 403


def test_a_login_without_a_role_reads_nothing(client, django_user_model):
    client.force_login(django_user_model.objects.create_user("nobody", is_staff=True))
    own = {"/admin/", "/admin/jsi18n/", "/admin/password_change/", "/admin/password_change/done/"}
    own |= {"/admin/search/"}  # of the pages that the user may open
    shown = {url for url in every_url() if client.get(url).status_code == 200}
    assert reached(client, ["get"], "/api/") == set() and shown - PUBLIC - own == set()


def test_the_api_page_sends_a_browser_to_the_login(client):
    assert client.get("/api/docs/", HTTP_ACCEPT="text/html")["Location"] == "/admin/login/?next=/api/docs/"


def test_the_api_page_works_with_no_internet(admin_page, live_server):
    admin_page.goto(f"{live_server.url}/api/docs/")
    admin_page.locator(".opblock-get [data-path]").first.click()
    admin_page.click("text=Try it out")
    admin_page.click("button.execute")
    assert '"results"' in admin_page.inner_text(".live-responses-table")
