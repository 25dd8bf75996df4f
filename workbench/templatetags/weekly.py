import math

from django import template

from infrastructure.times import SECOND
from telemetry.where import Where
from workbench.templatetags.pages import roughly

register = template.Library()


@register.filter
def lasting(seconds: float | None) -> str:
    return "–" if seconds is None else roughly(round(seconds * SECOND)) if seconds else "0"


@register.filter
def share(part: float | None) -> str:
    """Rounded down, so that only a device that was never silent has 100%."""
    return "–" if part is None else f"{math.floor(round(part * 10_000, 6)) / 100:g}%"


@register.filter
def narrowed(value: str, narrowing: tuple[Where, str]) -> str:
    """The page's `where`, with this value of the attribute."""
    where, attribute = narrowing
    return str(Where.parse(where.as_mapping() | {attribute: value}))
