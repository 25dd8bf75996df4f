"""What the templates under pages/ use. An app's admin reaches the workbench through these."""

import re
import shlex
import sysconfig
import time
from collections.abc import Sized
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from django import template
from django.conf import settings
from django.db.models import Model
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe
from django.utils.text import Truncator

from infrastructure.admin import links
from infrastructure.home import usual_home
from infrastructure.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, from_datetime, to_iso
from infrastructure.user_zone import as_typed, local_time
from infrastructure.value_text import pairs_text, value_text
from telemetry.expressions.functions import FUNCTIONS, Kind
from telemetry.models import Zone
from workbench.changes.models import RuleChange
from workbench.pages.pose_map import map_of, shape_of
from workbench.pages.purposes import PURPOSES
from workbench.pages.timeline import TONES

register = template.Library()
register.filter(links.topic_url)
register.filter(links.device_url)
register.filter("clock", local_time)
register.filter(as_typed)
register.simple_tag(links.page_url)

_UNITS = ((2 * DAY, DAY, "days"), (2 * HOUR, HOUR, "h"), (2 * MINUTE, MINUTE, "min"), (SECOND, SECOND, "s"))


@register.filter
def roughly(span: int) -> str:
    """Such as "5 min"."""
    for least, unit, name in _UNITS:
        if span >= least:
            return f"{span // unit:,} {name}"
    return f"{span // MILLISECOND} ms"


@register.filter
def age(moment: int | datetime | None) -> str:
    if not moment:
        return "never"
    at = moment if isinstance(moment, int) else from_datetime(moment)
    since = time.time_ns() - at
    words = f"{roughly(since)} ago" if since > 0 else f"in {roughly(-since)}"
    if abs(since) < SECOND:
        words = "just now"
    return format_html(
        '<time class="tg-nowrap" datetime="{}" title="{}">{}</time>', to_iso(at), local_time(at), words
    )


@register.filter
def iso(moment: int) -> str:
    return to_iso(moment)


@register.filter
def per_second(rate: float) -> str:
    if not rate or rate >= 10:
        return f"{rate:,.0f}/s"
    return f"{rate:.1f}/s" if rate >= 1 else f"{rate * 60:.0f}/min"


@register.filter
def as_json(value: Any, max_length: int = 200) -> str:
    return value_text(value, max_length)


@register.filter
def pairs(values: dict[str, Any]) -> str:
    return Truncator(pairs_text(dict(islice(values.items(), 20)), 80)).chars(80)


@register.filter
def more_than(items: Sized, shown: int) -> str:
    return f", and {len(items) - shown:,} more" if len(items) > shown else ""


@register.filter
def curl_line(topic: str) -> str:
    url = shlex.quote(f"{settings.TIDEGATE_URL}/api/publish{quote(topic)}")
    is_usual = usual_home() == settings.TIDEGATE_HOME
    home = "" if is_usual else f"TIDEGATE_HOME={shlex.quote(str(settings.TIDEGATE_HOME))} "
    # The user's terminal need not have this virtualenv on its path.
    installed = Path(sysconfig.get_path("scripts"), "tidegate")
    program = shlex.quote(str(installed)) if installed.exists() else "tidegate"
    return (
        f"TIDEGATE_TOKEN=${{TIDEGATE_TOKEN:-$({home}{program} token --scope publish)}}\n"
        f"curl {url} \\\n"
        '  -H "Authorization: Token $TIDEGATE_TOKEN" \\\n'
        """  -H 'Content-Type: application/json' -d '{"robot": "r1", "volts": 12.4}'"""
    )


@register.simple_tag
def last_change(rule: Model | None) -> RuleChange | None:
    return RuleChange.objects.filter(model=rule._meta.label_lower, rule_id=rule.pk).first() if rule else None


@register.filter
def purpose(model: str) -> str:
    return PURPOSES.get(model, "")


@register.filter
def tone(level: str) -> str:
    return TONES[level]


@register.inclusion_tag("pages/map.html")
def zone_map(zone: Zone) -> dict[str, Any]:
    shape = shape_of(zone)
    return {"map": map_of([shape]) if shape else None}


@register.simple_tag
def function_help() -> dict[str, list[tuple[str, str]]]:
    """By heading: each function's signature and help."""
    return {
        kind.value: [
            (function.signature, mark_safe(re.sub("`(.+?)`", r"<code>\1</code>", escape(function.help))))
            for function in FUNCTIONS.values()
            if function.kind is kind
        ]
        for kind in Kind
    }
