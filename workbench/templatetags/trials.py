from typing import Any

from django import template

from data_collection.models import Campaign, Scenario, Trial
from workbench.trials.pages import DRAFT, running_rows

register = template.Library()


@register.inclusion_tag("trials/live.html", takes_context=True)
def live_trials(context: template.Context) -> dict[str, Any]:
    """For the home page: the running trial, or a form that starts one like the last."""
    choices = {"campaigns": Campaign.objects.all(), "scenarios": Scenario.objects.all()}
    draft = {"draft": context["request"].session.get(DRAFT)}
    return (
        running_rows() | choices | draft | {"perms": context["perms"], "last": Trial.objects.live().first()}
    )
