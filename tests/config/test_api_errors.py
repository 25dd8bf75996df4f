from base64 import b64encode

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import DataError, OperationalError
from django.db.models import ProtectedError

from config.api_errors import as_response
from infrastructure.errors import InputError


@pytest.mark.parametrize(
    ("error", "status", "body"),
    [
        (ValidationError({"hold": "Too long."}), 400, {"hold": ["Too long."]}),
        (ValidationError({"__all__": "They clash."}), 400, {"non_field_errors": ["They clash."]}),
        (InputError("Too long.", "hold"), 400, {"hold": ["Too long."]}),
        (InputError("No."), 400, {"detail": "No."}),
        (
            DataError("NUL"),
            400,
            {"detail": "The request holds a value that the database cannot take, such as a NUL."},
        ),
        (
            ProtectedError("", {Group(pk=1), Group(pk=2)}),
            409,
            {"detail": "This is still used by groups (2). Change or delete those first."},
        ),
        (
            OperationalError("at db:5432"),
            503,
            {"detail": "The database is not available. Try again shortly."},
        ),
    ],
)
def test_a_refusal_from_below_becomes_json(error, status, body):
    response = as_response(error, {})
    assert (response.status_code, response.data) == (status, body)


def test_a_bug_is_not_passed_off_as_the_users_mistake():
    assert as_response(KeyError("x"), {}) is None


def test_an_oversized_or_overdeep_body_is_refused(api):
    def post(body):
        return api.post("/api/topics/", body, content_type="application/json").status_code

    assert post("[" * 100_000) == 400
    assert post('{"name": "' + "a" * 20_000_000 + '"}') == 413


def test_an_unknown_api_address_is_answered_in_json(api):
    response = api.get("/api/trigers/")
    assert response.status_code == 404 and "/api/docs/" in response.json()["detail"]


def test_a_post_without_the_final_slash_is_carried_out_and_not_redirected(api):
    response = api.post("/api/topics", {"name": "/a"})
    assert (response.status_code, response.json()["name"]) == (201, "/a")


def test_a_made_up_cursor_is_not_found(api):
    assert api.get("/api/deliveries/", {"cursor": b64encode(b"p=abc").decode()}).status_code == 404


def test_an_error_can_repeat_half_a_surrogate_pair(api):
    body = r'{"name": "a", "level": "\ud800"}'
    assert api.post("/api/event_types/", body, content_type="application/json").status_code == 400
