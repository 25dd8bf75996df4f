"""A campaign's page, a trial's page, and starting and stopping live trials."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from typing import Any

import zstandard
from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_POST

from data_collection.models import Campaign, Scenario, Trial
from data_collection.models.trials import NUMBERING
from infrastructure.admin.saving import Saving, Stamp, clash_text
from infrastructure.errors import InputError
from infrastructure.models import counters
from workbench.admin_pages import admin_page, render_page
from workbench.trials import uploads
from workbench.trials.models import Evaluation, Upload, evaluation_of, is_planned, state_of, with_results
from workbench.trials.planning import evaluate_again
from workbench.trials.results import stored_run, verdict_of
from workbench.trials.rules import own_text, set_rules
from workbench.verify.models import Requirement
from workbench.verify.output import shown_number
from workbench.verify.report import WORDS, peaks_html, report_html
from workbench.verify.results import FAIL, NO_DATA, PASS, Run, Verdict

MAX_TRIALS_SHOWN = 200
DRAFT = "trial_draft"  # in the session: what was typed for a trial that could not start
MAX_RUNNING_SHOWN = 5
STALLED_AFTER = timedelta(minutes=1)
TONES = {PASS: "good", FAIL: "bad", NO_DATA: "warn"}
_SEE_TRIALS = "data_collection.view_trial"
_SEE_CAMPAIGNS = "data_collection.view_campaign", _SEE_TRIALS

Context = dict[str, Any]


@admin_page(*_SEE_CAMPAIGNS)
def campaign_page(request: HttpRequest, pk: int) -> HttpResponse:
    campaign = get_object_or_404(Campaign, pk=pk)
    if request.GET.get("part"):
        return render(request, "trials/comparison.html", _comparison(campaign))
    return _campaign_page(request, campaign, rules=own_text(pk))


@admin_page(*_SEE_CAMPAIGNS, "data_collection.change_campaign")
@require_POST
def campaign_rules(request: HttpRequest, pk: int) -> HttpResponse:
    campaign = get_object_or_404(Campaign, pk=pk)
    text = "" if "use_stored" in request.POST else request.POST.get("rules", "").replace("\r\n", "\n")
    saving = Saving(request)
    try:
        with saving.alone():
            if saving.stamp:
                merge = saving.stamp.merge({"rules": text}, {"rules": own_text(pk)})
                if merge.clashes:
                    raise InputError(clash_text("The rules file", own_text(pk)))
                saving.report(campaign, merge, lambda _: "the rules file")
                text = merge.values["rules"]
            is_own = set_rules(campaign, text)
    except InputError as mistake:
        return _campaign_page(request, campaign, rules=text, rules_error=str(mistake))
    messages.success(request, f"Its trials are now judged by {'these' if is_own else 'the stored'} rules.")
    return redirect(campaign)


@admin_page(*_SEE_CAMPAIGNS)
@xframe_options_sameorigin
def campaign_peaks(request: HttpRequest, pk: int) -> HttpResponse:
    return HttpResponse(peaks_html(_comparable(_trials_of(get_object_or_404(Campaign, pk=pk)))))


@admin_page(*_SEE_CAMPAIGNS)
def campaign_report(request: HttpRequest, pk: int) -> HttpResponse:
    campaign = get_object_or_404(Campaign, pk=pk)
    trials, planned = _trials_of(campaign, most=None), is_planned()
    runs = _comparable(trials)
    if (
        not runs
        or len(runs) < len(trials)
        or any(_row(trial, planned)["state"] != "done" for trial in trials)
    ):
        messages.warning(request, "There is a report once every trial has its verdicts.")
        return redirect(campaign)
    return _as_file(HttpResponse(report_html(list(runs.values()), campaign.name)), campaign)


@admin_page(_SEE_TRIALS)
def trial_page(request: HttpRequest, pk: int) -> HttpResponse:
    row = _row(get_object_or_404(with_results(Trial.objects.all()), pk=pk), is_planned())
    if request.GET.get("part"):
        return render(request, "trials/trial_state.html", {"row": row})
    return render_page(request, "trials/trial.html", f"Trial {row['trial']}", row=row)


@admin_page(_SEE_TRIALS)
@xframe_options_sameorigin
def trial_report(request: HttpRequest, pk: int) -> HttpResponse:
    evaluation = get_object_or_404(Evaluation, pk=pk)
    if not evaluation.report:
        raise Http404
    page = HttpResponse(zstandard.decompress(bytes(evaluation.report)))
    return _as_file(page, evaluation.trial) if "download" in request.GET else page


@admin_page(_SEE_TRIALS)
def running_trials(request: HttpRequest) -> HttpResponse:
    return render(request, "trials/running.html", running_rows())


class StartForm(forms.ModelForm):
    class Meta:
        model = Trial
        fields = ["campaign", "scenario", "note"]


@admin_page("data_collection.add_trial")
@require_POST
def start_trial(request: HttpRequest) -> HttpResponse:
    form = StartForm(request.POST)
    request.session[DRAFT] = {name: request.POST.get(name, "") for name in ("campaign", "scenario", "note")}
    with transaction.atomic():
        counters.Counter.lock(NUMBERING)  # two people may press Start at once
        if running := Trial.objects.running().first():
            messages.warning(request, f"Trial {running} is running already. Stop it first.")
        elif form.is_valid():
            form.save()
            del request.session[DRAFT]
        else:
            messages.error(request, " ".join(str(one) for errors in form.errors.values() for one in errors))
    return redirect("home")


@admin_page("data_collection.change_trial")
@require_POST
def control_trial(request: HttpRequest, pk: int) -> HttpResponse:
    trial = get_object_or_404(Trial, pk=pk)
    if "stop" in request.POST:
        trial.stop()
    else:
        evaluate_again(pk)
    return redirect("home" if "from_home" in request.POST else trial)


def running_rows() -> Context:
    """With none running, the last live one of today, whose results are what a team looks at next."""
    trials, planned = with_results(Trial.objects.live()), is_planned()
    running = list(with_results(Trial.objects.running())[:MAX_RUNNING_SHOWN])
    lately = trials.filter(end_datetime__range=(timezone.now() - timedelta(hours=12), timezone.now()))
    return {"rows": [_row(trial, planned) for trial in running or lately[:1]]}


def _campaign_page(request: HttpRequest, campaign: Campaign, **rules: str) -> HttpResponse:
    limit = uploads.MAX_LOG_SIZE >> 30
    context = _comparison(campaign) | rules | {"scenarios": Scenario.objects.all(), "max_gigabytes": limit}
    context["stamp"] = Stamp.of({"rules": own_text(campaign.pk)})
    return render_page(request, "trials/campaign.html", campaign.name, **context)


def _trials_of(campaign: Campaign, most: int | None = MAX_TRIALS_SHOWN) -> list[Trial]:
    return list(with_results(campaign.trials.order_by("-id_major", "-id_minor", "-id_micro"))[:most])[::-1]


def _comparable(trials: list[Trial]) -> dict[str, Run]:
    """By number, those with the newest results' requirements. The others are about to be judged again."""
    judged = [(trial, run) for trial in trials if (run := stored_run(trial)) and run.verdicts]
    if not judged:
        return {}
    _, newest = max(judged, key=lambda pair: pair[0].evaluation.evaluated_at or timezone.now())
    wanted = [verdict.requirement for verdict in newest.verdicts]
    return {
        trial.number: replace(run, rules=newest.rules)
        for trial, run in judged
        if [verdict.requirement for verdict in run.verdicts] == wanted
    }


def _comparison(campaign: Campaign) -> Context:
    planned, is_own = is_planned(), bool(own_text(campaign.pk))
    rows = [_row(trial, planned) for trial in _trials_of(campaign)]
    stored = {} if is_own else {row.name: row for row in Requirement.objects.select_related("trigger")}
    by_age = sorted((row for row in rows if row["run"]), key=lambda row: row["evaluated_at"])
    rules = {one.requirement.name: one.requirement for row in by_age for one in row["run"].verdicts}
    rules = rules if is_own else {name: row.to_rule() for name, row in stored.items()}
    for row in rows:
        row["cells"] = [row["verdicts"].get(name) for name in rules]
    counts = Counter(row["verdict"] for row in rows if row["verdict"])
    unfinished = campaign.uploads.exclude(state=Upload.State.CLOSED)
    return {
        "campaign": campaign,
        "is_own": is_own,
        "rows": rows,
        "left_out": campaign.trials.count() - len(rows),
        "columns": [(rule, stored.get(name)) for name, rule in rules.items()],
        "passed": counts[PASS],
        "judged": counts.total(),
        "version": by_age[-1]["evaluated_at"].isoformat() + str(len(by_age)) if len(by_age) > 1 else "",
        "stalled": unfinished.filter(touched__lt=timezone.now() - STALLED_AFTER),
    }


def _row(trial: Trial, planned: bool) -> Context:
    evaluation, run = evaluation_of(trial), stored_run(trial)
    verdict, state = verdict_of(run), state_of(trial, planned)
    return {
        "trial": trial,
        "labels": list(trial.labels.items()),
        "run": run,
        "evaluated_at": evaluation.evaluated_at,
        # A running trial is always being judged again.
        "state": "done" if run and trial.is_running else state,
        "progress": evaluation.progress,
        "verdict": verdict,
        "word": "Unreadable" if run and run.error else WORDS.get(verdict or ""),
        "tone": "bad" if run and run.error else TONES.get(verdict or ""),
        "verdicts": {one.requirement.name: _cell(one) for one in run.verdicts} if run else {},
    }


def _cell(verdict: Verdict) -> Context:
    peaks = [(shown_number(peak.value, peak.limit), peak.comparison) for peak in verdict.peaks]
    return {"of": verdict, "word": WORDS[verdict.verdict], "tone": TONES[verdict.verdict], "peaks": peaks}


def _as_file(page: HttpResponse, name: object) -> HttpResponse:
    page["Content-Disposition"] = (
        content_disposition_header(True, f"{slugify(str(name).replace('.', '-')) or 'report'}.html") or ""
    )
    return page
