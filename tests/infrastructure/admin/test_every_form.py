"""Each kind of loss, tried on every form of the admin. A new form is covered once its model has a factory."""

import html
import re
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group, User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import models, transaction
from django.test import RequestFactory
from django.urls import reverse
from django.utils import timezone
from factory.django import DjangoModelFactory

from data_collection.factories import factories
from data_collection.models import Campaign, Scenario, Trial, Trigger
from generators.assets.factories import AssetModelFactory
from generators.kinds import KINDS
from infrastructure.access.models import Token
from streams.models import Stream
from tests.support.forms import form_on, inputs_on
from tests.support.system import ROOT
from workbench.trials.rules import own_text
from workbench.verify.models import Requirement

for _path in ROOT.glob("[!.]*/**/factories.py"):
    import_module(".".join(_path.relative_to(ROOT).with_suffix("").parts))


def _factories(base=DjangoModelFactory):
    for kind in base.__subclasses__():
        yield kind
        yield from _factories(kind)


def _has_a_form(model_admin):
    request = RequestFactory().get("/")
    request.user = User(is_superuser=True)
    return model_admin.has_change_permission(request)


MAKERS = {kind._meta.model: kind for kind in reversed([*_factories()]) if kind._meta.model} | {
    User: lambda: User.objects.create(username="ann", password="!"),
    Campaign: lambda: Campaign.objects.create(name="spring"),
    Scenario: lambda: Scenario.objects.create(name="landing"),
    Trial: lambda: Trial.objects.create(end_datetime=timezone.now() + timedelta(hours=1)),
    Requirement: lambda: Requirement.objects.create(
        name="calm", trigger=factories.TriggerFactory(), at_most=0
    ),
    Group: lambda: Group.objects.create(name="night shift"),
    Token: lambda: Token.objects.create(name="gateway", digest="0", starts_with="tg_"),
}
MODELS = [model for model, model_admin in admin.site._registry.items() if _has_a_form(model_admin)]
every_form = pytest.mark.parametrize("model", MODELS, ids=lambda model: model._meta.model_name)


def url_of(row, page="change"):
    arguments = [] if page == "add" else [row.pk]
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_{page}", args=arguments)


def said(page):
    return html.unescape(page.text)


def refusal(page):
    return page.context and page.context["errors"]


def a_text_of(form, model):
    """An input that takes any words, and a value for it with a place for a letter."""
    texts = ["description", "reason", "first_name", "entity", "device", "key", "name", "note"]
    name = next(name for name in texts if name in form and hasattr(model, name))
    return name, "/by_{}" if model._meta.model_name == "topic" else "by_{}"


def made(model):
    if model not in MAKERS:
        pytest.fail(f"{model.__name__} has a form, so it needs a factory, or a line in MAKERS.")
    return MAKERS[model]()


@every_form
def test_two_edit_one_row(admin_client, model):
    row = made(model)
    url = url_of(row)
    opened = form_on(admin_client.get(url))
    name, text = a_text_of(opened, model)

    def save(form, **changes):
        answer = admin_client.post(url, form | changes)
        return answer, getattr(model.objects.get(pk=row.pk), name)

    answer, stored = save(opened, **{name: text.format("a")})
    assert (answer.status_code, stored) == (302, text.format("a")), refusal(answer)

    entries = LogEntry.objects.count()
    assert save(opened, **{name: text.format("a")})[0].status_code == 302
    assert LogEntry.objects.count() == entries, "a second click saves nothing"

    answer, stored = save(opened)
    assert (answer.status_code, stored) == (302, text.format("a")), "an old page undoes nothing"

    clash, stored = save(opened, **{name: text.format("b")})
    assert stored == text.format("a") and f'was set to "{stored}" meanwhile' in said(clash)
    assert "was already saved" in said(clash)
    assert re.search(
        r"admin saved this while you were editing\. Their changes are kept beside yours: [\w ]+\.",
        said(clash),
    )
    assert save(form_on(clash))[1] == text.format("b")


@pytest.mark.long
@every_form
def test_a_form_outlives_its_row_and_adds_it_once(admin_client, model):
    row = made(model)
    url, opened = url_of(row), form_on(admin_client.get(url_of(row)))
    name, text = a_text_of(opened, model)
    typed = text.format("a")
    row.delete()
    before = model.objects.count()

    kept = admin_client.post(url, opened | {name: typed})
    assert "was deleted while you were editing" in said(kept) and model.objects.count() == before
    form = form_on(kept)
    assert model is User or form[name] == [typed]  # whose form to add has fewer fields
    passwords = dict.fromkeys(["password1", "password2"], "a long enough one")
    form |= passwords | {"new_service_url": "json://localhost/hook"}
    first, second = admin_client.post(url, form), admin_client.post(url, form)
    assert model.objects.count() == before + 1, refusal(first)
    assert second.status_code == 302


def test_every_form_tells_its_page_whether_a_save_would_be_let_in(client, admin_client, user_with):
    def answers(client):
        urls = [
            url_of(model(pk=404), page) + "?kind=datagen" for model in MODELS for page in ("add", "change")
        ]
        return {client.head(url, headers={"Tidegate-Saving": "1"}).status_code for url in urls}

    assert (answers(admin_client), answers(client)) == ({204}, {302})
    client.force_login(user_with("viewer"))
    assert answers(client) == {403}


def test_a_secret_or_file_that_a_refusal_dropped_is_asked_for_again(admin_client):
    pages = [url_of(model(), "add") for model in MODELS if model._meta.model_name != "generator"]
    pages += [f"/admin/generators/generator/add/?kind={kind}" for kind in KINDS]
    tried = set()
    for url in pages:
        page = admin_client.get(url)
        given = {
            name: SimpleUploadedFile("a.csv", b"t,v\n1,2\n") if kind == "file" else "json://localhost/hush"
            for name, kind in inputs_on(page).items()
            if kind in ("file", "password") or name == "new_client_key"
        }
        if not given or url == url_of(Trigger(), "add"):  # its file is the preview's
            continue
        refused = admin_client.post(url, form_on(page) | given)
        again = admin_client.post(url, form_on(refused))
        for name in given:
            assert "give this again" in str(refused.context["adminform"].form.errors[name]), (url, name)
            assert name in again.context["adminform"].form.errors, (url, name)
        assert "hush" not in refused.text
        tried |= given.keys()
    assert tried >= {"new_service_url", "new_credentials", "new_password", "new_client_key", "upload"}


def a_file(text):
    return SimpleUploadedFile(f"{text}.csv", f"time,{text}\n2026-01-05T10:00:00Z,2\n".encode())


def a_replay(admin_client):
    url = "/admin/generators/generator/add/?kind=replay"
    typed = {"key": "again", "topic": "/again", "upload": a_file("old")}
    added = admin_client.post(url, form_on(admin_client.get(url)) | typed)
    assert added.status_code == 302, refusal(added)
    return apps.get_model("generators.Generator").objects.get()


def a_stream(credentials):
    return MAKERS[Stream](forward_url="http://localhost/write?db=d", forward_credentials=credentials)


SECRETS = {  # each with its row, a mistake elsewhere, and what is stored
    "new_service_url": (lambda _: factories.NotificationFactory(), "timezone", lambda row: row.service_url),
    "new_credentials": (lambda _: a_stream("old"), "statement", lambda row: row.forward_credentials),
    "upload": (a_replay, "speed", lambda row: row.config["file"]),
}


@pytest.mark.parametrize("name", SECRETS)
def test_a_form_that_dropped_a_secret_or_file_never_saves_with_the_old_one(admin_client, name):
    make, other, stored = SECRETS[name]
    row = make(admin_client)
    url, old = url_of(row), stored(row)
    opened = form_on(admin_client.get(url))

    def new():
        return {name: a_file("fresh") if name == "upload" else "json://localhost/fresh"}

    page = admin_client.post(url, opened | new() | {other: "Mars"})
    for trying in ({}, {}, {name: " "}, {"_without": name}):
        page = admin_client.post(url, form_on(page) | {other: opened[other]} | trying)
        assert page.status_code == 200 and "Nothing is saved until you give this again" in page.text
    assert stored(type(row).objects.get()) == old and "Leave empty to keep" not in page.text
    assert admin_client.post(url, form_on(page) | new()).status_code == 302
    assert "fresh" in stored(type(row).objects.get())


@pytest.mark.parametrize(("old", "choice"), [("old", "remove_credentials"), ("", "_without")])
def test_a_dropped_secret_can_be_given_up_for_none(admin_client, old, choice):
    url = url_of(a_stream(old))
    opened = form_on(admin_client.get(url))
    page = admin_client.post(url, opened | {"new_credentials": "new", "statement": "Mars"})
    assert inputs_on(page).keys() & {"remove_credentials", "_without"} == {choice}
    mended = form_on(page) | {"statement": opened["statement"], choice: "new_credentials"}
    assert admin_client.post(url, mended).status_code == 302
    assert Stream.objects.get().forward_credentials == ""


@pytest.mark.long
def test_every_secret_that_both_changed_is_a_clash(admin_client):
    tried = set()
    for model in MODELS:
        with transaction.atomic():
            url = url_of(made(model))
            page = admin_client.get(url)
            opened = form_on(page) | {"username": "u", "forward_url": "http://localhost/write?db=d"}
            opened |= {"destination_url": "http://localhost/"}
            for name in {name for name in inputs_on(page) if name.startswith("new_")} - {"new_client_key"}:
                secret = "X-Key: {}" if name == "new_headers" else "json://localhost/{}"
                saved = admin_client.post(url, opened | {name: secret.format("first")})
                assert saved.status_code == 302, refusal(saved)
                clash = admin_client.post(url, opened | {name: secret.format("second")})
                assert "was changed meanwhile" in clash.text and secret.format("first") not in clash.text
                tried.add(name)
    assert tried >= {"new_service_url", "new_credentials", "new_password", "new_headers"}


def test_rows_of_an_inline_are_merged_one_by_one(admin_client):
    model = AssetModelFactory()
    model.points.all().delete()
    a, b, c = (model.points.create(name=name) for name in "abc")
    url = url_of(model)
    opened = form_on(admin_client.get(url))
    b.delete()
    c.name = "theirs"
    c.save()
    model.points.create(name="added")
    new = {name.replace("-0-", "-3-"): opened[name] for name in opened if "-0-" in name}
    mine = opened | new | {"points-TOTAL_FORMS": 4, "points-3-id": "", "points-3-name": "new"}
    assert admin_client.post(url, mine | {"points-0-name": "mine"}).status_code == 302
    assert {one.name for one in model.points.all()} == {"mine", "theirs", "added", "new"}

    clash = admin_client.post(url, opened | {"points-1-name": "b2"})
    assert "Point was removed meanwhile" in clash.text
    assert admin_client.post(url, form_on(clash)).status_code == 302
    assert {one.name for one in model.points.all()} == {"mine", "theirs", "added", "new", "b2"}


def test_the_columns_of_a_generator_are_merged_with_its_other_settings(admin_client):
    generator = made(apps.get_model("generators.Generator"))
    url = url_of(generator)
    opened = form_on(admin_client.get(url))
    assert admin_client.post(url, opened | {"columns-0-name": "m"}).status_code == 302
    assert admin_client.post(url, opened | {"seed": "7"}).status_code == 302
    generator.refresh_from_db()
    assert (generator.config["seed"], list(generator.config["columns"])) == (7, ["m"])
    assert "You both changed: Columns" in admin_client.post(url, opened | {"columns-0-name": "k"}).text


def test_two_write_a_campaigns_rules(admin_client):
    campaign = made(Campaign)
    url, opened = (
        f"/admin/campaigns/{campaign.pk}/rules/",
        form_on(admin_client.get(campaign.get_absolute_url())),
    )
    rules = "triggers:\n  - {key: low, variables: {v: /m.v}, condition: v < %d}\n"
    rules += "requirements:\n  - {name: calm, trigger: low, at_most: 0}\n"
    assert admin_client.post(url, opened | {"rules": rules % 1}).status_code == 302
    admin_client.post(url, opened)
    clash = admin_client.post(url, opened | {"rules": rules % 2})
    assert "meanwhile" in clash.text and "v < 1" in own_text(campaign.pk)
    admin_client.post(url, form_on(clash))
    assert "v < 2" in own_text(campaign.pk)


def test_a_refusal_by_the_save_itself_keeps_the_form(admin_client, monkeypatch):
    row = factories.PoseSourceFactory()
    opened = form_on(admin_client.get(url_of(row))) | {"description": "typed"}
    monkeypatch.setattr(type(row), "after_save", lambda row: type(row)(name="").full_clean())
    refused = admin_client.post(url_of(row), opened)
    row.refresh_from_db()
    assert form_on(refused)["description"] == ["typed"] != [row.description]


def test_no_model_prints_as_an_object_and_a_number():
    every = apps.get_models(include_auto_created=True)
    assert [model for model in every if model.__str__ is models.Model.__str__] == []


def test_the_pages_of_triggers_tell_of_clear_and_of_events_that_would_end(admin_client):
    trigger = factories.TriggerFactory(key="low", variables={"v": "/m.v"}, condition="v < 1", clear="v > 2")
    factories.EventFactory.create_batch(2, trigger=trigger, is_open=True, end_datetime=None)
    listed = "/admin/data_collection/trigger/"
    assert "clear v > 2" in said(admin_client.get(listed))
    chosen = {"action": "delete_selected", "_selected_action": trigger.pk}
    for page in (admin_client.get(url_of(trigger, "delete")), admin_client.post(listed, chosen)):
        assert "2 open events will end" in page.text and "object (" not in page.text


def test_the_list_of_users_shows_roles(admin_client, user_with):
    user_with("operator")
    roles = re.findall(r"field-roles[^>]*>\s*([^<]*?)\s*<", admin_client.get("/admin/auth/user/").text)
    assert roles == ["administrator", "operator"]
