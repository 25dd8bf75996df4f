from typing import Any

from django import template

from data_collection.models import Event
from data_collection.notifications import history

register = template.Library()


@register.inclusion_tag("notifications/who_was_told.html", takes_context=True)
def who_was_told(context: Any, event: Event) -> dict[str, Any]:
    may_see = context["request"].user.has_perm("notifications.view_notification")
    return {"told": history.who_was_told(event) if may_see else []}
