import re
import time
from dataclasses import asdict, replace
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.shortcuts import get_object_or_404
from django.template.loader import render_to_string
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from data_collection.models import EventType, RequestedData, Trigger
from data_collection.models.event_types import Level
from data_collection.models.requested_data import shown_destination
from data_collection.notifications.preview import count_messages
from data_collection.trigger_rule import TriggerRule
from infrastructure.admin.saving import Saving, Stamp, answer_before_save, deleted_text
from infrastructure.errors import InputError
from infrastructure.models.validated import read_id
from infrastructure.times import NEVER, parse_duration, parse_time
from infrastructure.user_zone import parse_typed_time
from workbench.admin_pages import admin_page, render_page
from workbench.editor.checking import WHOLE_FORM, Check
from workbench.editor.draft import DataRow, Draft, VariableRow
from workbench.editor.fields import SeenFields, draft_from_field
from workbench.editor.merging import TriggerSettings
from workbench.editor.preview import Preview, PreviewResult
from workbench.editor.preview_page import preview_context
from workbench.editor.preview_suggestions import marked_labels, suggestions
from workbench.editor.saving import save_draft
from workbench.editor.upload import MAX_FILE_SIZE
from workbench.file_options import read_options
from workbench.replay.budget import BusyError, replay_budget
from workbench.replay.wording import as_html, rule_in_words
from workbench.tuning.space import Variations

MAX_LISTED = 500
MAX_OFFERED_DATA = 50
_NOT_GIVEN = "not given"
SEEING = ("data_collection.view_trigger", "access.read_data")


@admin_page()
@require_http_methods(["GET", "HEAD", "POST"])
def edit_trigger(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    trigger_admin = admin.site.get_model_admin(Trigger)
    may_save = (trigger_admin.has_change_permission if pk else trigger_admin.has_add_permission)(request)
    if not (may_save or pk and request.method != "POST" and trigger_admin.has_view_permission(request)):
        raise PermissionDenied
    if request.method != "POST":
        if answer := answer_before_save(request, may_save):
            return answer
        stored = None if pk is None else get_object_or_404(Trigger.with_parts(), pk=pk)
        return _editor(request, stored, _shown(stored, request) if stored else _new_draft(request), may_save)
    saving = Saving(request)
    with saving.alone():
        return saving.repeated() or _save(request, pk, saving)


def _save(request: HttpRequest, pk: int | None, saving: Saving) -> HttpResponse:
    stored, draft = Trigger.with_parts().filter(pk=pk or 0).first(), None
    if not (stored or admin.site.get_model_admin(Trigger).has_add_permission(request)):
        raise PermissionDenied
    try:
        draft = Draft.posted(request.POST)
        if pk and not stored and not saving.adds:
            raise InputError(deleted_text("trigger"))
        if stored and saving.stamp:
            settings = TriggerSettings(stored, _shown(stored, request))
            merge = settings.merge(saving.stamp, draft)
            saving.report(stored, merge, settings.label)
            if merge.clashes:
                raise InputError(settings.clashes(merge))
        check = Check(draft, stored)
        if not (errors := check.errors):
            trigger = save_draft(check, stored.pk if stored else None, request.user)
            return _saved(request, trigger, saving, is_new=not stored)
    except InputError as mistake:
        errors = {WHOLE_FORM: mistake.message}
    except ValidationError as refusal:
        errors = {WHOLE_FORM: " ".join(refusal.messages)}
    return _editor(request, stored, draft or (_shown(stored, request) if stored else Draft()), True, errors)


def _editor(
    request: HttpRequest,
    stored: Trigger | None,
    draft: Draft,
    may_save: bool,
    errors: dict[str, str] | None = None,
) -> HttpResponse:
    return render_page(
        request,
        "editor/editor.html",
        str(stored or "New trigger"),
        **({"opts": Trigger._meta, "original": stored} if stored else {}),
        is_popup="_popup" in request.GET,
        trigger=stored,
        latest=stored and stored.versions.first(),
        draft=draft,
        stamp=Stamp.of(TriggerSettings(stored, _shown(stored, request)).stored) if stored else Stamp(),
        errors=errors or {},
        may_save=may_save,
        may_preview=request.user.has_perms(SEEING),
        blank_variable=VariableRow(),
        data_rows=[_data_row(row, row.stored(), stored) for row in draft.requested_data],
        blank_data=_data_row(DataRow(destination_url="$EVENT$"), None, None),
        stored_data=_other_requested_data(request, stored),
        event_types=EventType.objects.all()[:MAX_LISTED],
        levels=Level.values,
        largest_file=MAX_FILE_SIZE,
    )


def _new_draft(request: HttpRequest) -> Draft:
    topic, field, device = (request.GET.get(name, "") for name in ("topic", "field", "device"))
    if topic and field and request.user.has_perms(SEEING):
        return draft_from_field(topic, field, device)
    return Draft()


def _shown(trigger: Trigger, request: HttpRequest) -> Draft:
    draft = Draft.of(trigger)
    return replace(draft, requested_data=[_as_shown(row, request) for row in draft.requested_data])


def _saved(request: HttpRequest, trigger: Trigger, saving: Saving, is_new: bool) -> HttpResponse:
    trigger_admin = admin.site.get_model_admin(Trigger)
    if is_new:
        trigger_admin.log_addition(request, trigger, saving.for_log([{"added": {}}]))
        return trigger_admin.response_add(request, trigger)
    changed = {"changed": {"fields": [f"to version {trigger.version}"]}}
    trigger_admin.log_change(request, trigger, saving.for_log([changed]))
    return trigger_admin.response_change(request, trigger)


def _data_row(row: DataRow, stored: RequestedData | None, trigger: Trigger | None) -> dict[str, Any]:
    others = stored.triggers.exclude(pk=trigger.pk if trigger else 0).count() if stored else 0
    return {**asdict(row), "header_names": stored and stored.secret_header_names, "shared_with": others}


def _other_requested_data(request: HttpRequest, trigger: Trigger | None) -> list[dict[str, Any]]:
    if not request.user.has_perm("data_collection.view_requesteddata"):
        return []
    rows = RequestedData.objects.exclude(triggers=trigger) if trigger else RequestedData.objects.all()
    return [_data_row(_as_shown(DataRow.of(row), request), row, trigger) for row in rows[:MAX_OFFERED_DATA]]


def _as_shown(row: DataRow, request: HttpRequest) -> DataRow:
    """The path of a webhook's URL is often a secret."""
    if request.user.has_perm("data_collection.change_requesteddata"):
        return row
    return replace(row, destination_url=shown_destination(row.destination_url))


@admin_page(*SEEING)
@require_GET
def offered_fields(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"fields": [asdict(offer) for offer in SeenFields().offers()]})


@admin_page(*SEEING)
@require_POST
def check_draft(request: HttpRequest) -> JsonResponse:
    try:
        check = Check(Draft.posted(request.POST), _stored(request.POST))
    except InputError as mistake:
        return JsonResponse({"errors": {WHOLE_FORM: mistake.message}, "remarks": {}, "words": ""})
    seen = SeenFields()
    remarks = {
        f"variable-{place}-source": seen.remark_on(check.variables[row.name])
        for place, row in enumerate(check.draft.variables)
        if row.name in check.variables
    }
    words = as_html(rule_in_words(check.rule)) if check.rule else ""
    return JsonResponse({"errors": check.errors, "remarks": remarks, "words": words})


@admin_page(*SEEING)
@require_POST
def preview_draft(request: HttpRequest) -> JsonResponse:
    """`html` is empty while the draft cannot run, and `busy` asks the page to come back."""
    form, stored = request.POST, _stored(request.POST)
    try:
        check = Check(Draft.posted(form), stored)
        rule = check.rule or check.rule_for_signals()
        if rule is None:
            return JsonResponse({"html": ""})
        zoom = (parse_time(form["zoom_start"]), parse_time(form["zoom_end"])) if _has(form, "zoom") else None
        with replay_budget() as budget:
            saved = stored.to_rule() if check.rule and stored and not stored.mistake() else None
            preview = Preview(_completed(rule, check), saved, stored.key if stored else "", budget)
            outcome = _outcome(request, preview)
            on_history = form.get("source") != "file"
            context = preview_context(outcome, form.get("device", ""), zoom, stored if on_history else None)
            context |= {"has_condition": bool(check.rule), "on_history": on_history}
            if (blockers := preview.blockers(outcome)) is None:
                context["not_counted"] = True
            else:
                level, until = check.draft.texts["level"], outcome.draft.engine.clock
                notified, in_part = count_messages(outcome.changes, outcome.rule, level, until, blockers)
                context |= {"notified": notified, "notified_in_part": in_part}
            return JsonResponse({"html": render_to_string("editor/preview.html", context)})
    except BusyError as busy:
        return JsonResponse({"busy": busy.message})
    except InputError as mistake:
        context = {"mistake": as_html(_in_page_words(mistake)), "is_a_prompt": mistake.path == (_NOT_GIVEN,)}
        return JsonResponse({"html": render_to_string("editor/preview.html", context)})


@admin_page(*SEEING)
@require_POST
def suggest_numbers(request: HttpRequest) -> JsonResponse:
    """Tunes the draft on what the preview shows. It answers as `preview_draft` does."""
    form, stored = request.POST, _stored(request.POST)
    try:
        check = Check(Draft.posted(form), stored)
        if check.rule is None:
            raise InputError("Write a condition with a first guess at its numbers, such as `volts < 11`.")
        variations, labels = Variations(_completed(check.rule, check)), marked_labels(form)
        with replay_budget() as budget:
            began = time.monotonic()
            preview = Preview(variations.rule, None, stored.key if stored else "", budget, keeps_input=True)
            outcome = _outcome(request, preview)
            context = suggestions(outcome, variations, labels, began + budget.seconds - time.monotonic())
    except BusyError as busy:
        return JsonResponse({"busy": busy.message})
    except InputError as mistake:
        context = {"mistake": as_html(_in_page_words(mistake))}
    return JsonResponse({"html": render_to_string("editor/preview_suggestions.html", context)})


def _in_page_words(mistake: InputError) -> str:
    """The file readers name the command's options, which are inputs here."""
    words = re.sub(
        r"--(device-field|time-(field|unit|format)|encoding)",
        lambda found: f"the {found[1].replace('-', ' ')}",
        str(mistake),
    )
    return words.replace("--decimal", "the decimal mark")


def _has(form: QueryDict, name: str) -> bool:
    return bool(form.get(f"{name}_start") and form.get(f"{name}_end"))


def _stored(form: QueryDict) -> Trigger | None:
    pk = read_id(form.get("trigger", ""))
    return Trigger.with_parts().filter(pk=pk).first() if pk else None


def _completed(rule: TriggerRule, check: Check) -> TriggerRule:
    texts = check.draft.texts
    key = rule.key if "key" in check.errors else texts["key"]
    requested = tuple(data.to_rule() for data in check.requested_data)
    return replace(rule, key=key, event_type=texts["event_type"] or key, requested_data=requested)


def _outcome(request: HttpRequest, preview: Preview) -> PreviewResult:
    form = request.POST
    source = form.get("source", "")
    if source == "file":
        if "file" not in request.FILES:
            raise InputError(
                "Choose a file: a log, CSV, JSON, a workbook, Parquet or line protocol.", _NOT_GIVEN
            )
        upload: Any = request.FILES["file"]
        return preview.on_file(upload, form.get("file_topic", ""), read_options(form))
    if source == "between":
        if not _has(form, "between"):
            raise InputError("Give both times.", _NOT_GIVEN)
        start, end = parse_typed_time(form["between_start"]), parse_typed_time(form["between_end"])
        if start >= end:
            raise InputError("The first time must be before the second.")
        return preview.on_history(start, end)
    return preview.on_history(time.time_ns() - parse_duration(source) if source else None, NEVER)
