"""The lists and forms. A name in a list leads to the campaign's or trial's own page."""

from typing import Any

from django.contrib import admin
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.decorators import display

from data_collection.models import Campaign, Scenario, Trial
from infrastructure.admin.display import NOTHING, brief, link, moment_of
from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from workbench.trials.models import with_results
from workbench.trials.results import stored_run, verdict_of
from workbench.verify.report import WORDS


class _WithPage(ValidatedAdmin):
    list_display_links = None
    view_on_site = False

    @admin.display(description="Name")
    def page(self, row: Campaign | Trial) -> str:
        return link(row.get_absolute_url(), row)

    def response_post_save_add(self, request: HttpRequest, obj: Any) -> HttpResponse:
        return (
            redirect(obj)
            if self.has_view_permission(request)
            else super().response_post_save_add(request, obj)
        )

    def response_post_save_change(self, request: HttpRequest, obj: Any) -> HttpResponse:
        return redirect(obj)


@admin.register(Campaign)
class CampaignAdmin(_WithPage):
    list_display = ["page", "trial_count", moment_of("start_datetime", "start"), "description"]
    search_fields = ["name", "description"]

    def get_queryset(self, request: HttpRequest) -> Any:
        return (
            super().get_queryset(request).annotate(trial_count=Count("trials")).order_by(*self.opts.ordering)
        )

    @admin.display(description="Trials", ordering="trial_count")
    def trial_count(self, campaign: Any) -> int:
        return campaign.trial_count


@admin.register(Scenario)
class ScenarioAdmin(ValidatedAdmin):
    list_display = ["name", "time_limit", "description"]
    search_fields = ["name", "description"]


class TrialForm(ValidatedForm):
    def clean(self) -> None:
        """The boxes show whole seconds. Adding a note must not move the trial's ends."""
        for name in ("start_datetime", "end_datetime"):
            stored = getattr(self.instance, name)
            if stored and self.cleaned_data.get(name) == stored.replace(microsecond=0):
                self.cleaned_data[name] = stored
        super().clean()


@admin.register(Trial)
class TrialAdmin(_WithPage):
    form = TrialForm
    list_display = [
        "page",
        "verdict",
        "campaign",
        "scenario",
        moment_of("start_datetime", "start"),
        "its_labels",
    ]
    list_filter = ["campaign", "scenario"]
    search_fields = ["log", "note", "labels"]
    fields = [
        *("campaign", "scenario", ("id_major", "id_minor", "id_micro")),
        *("start_datetime", "end_datetime", "note", "labels"),
    ]

    def get_queryset(self, request: HttpRequest) -> Any:
        return with_results(super().get_queryset(request))

    @display(label={"Pass": "success", "Fail": "danger", "No data": "warning"})
    def verdict(self, trial: Trial) -> str:
        return WORDS.get(verdict_of(stored_run(trial)) or "", NOTHING)

    @admin.display(description="Labels")
    def its_labels(self, trial: Trial) -> str:
        return brief(trial.labels)
