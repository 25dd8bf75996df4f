from django import template
from django.conf import settings

from infrastructure.admin.links import page_url

register = template.Library()


@register.simple_tag
def single_sign_on_url(wanted: str) -> str:
    """Under TIDEGATE_URL, since the provider sends people back there, and the cookie must be that host's."""
    return settings.TIDEGATE_URL + page_url("sso-start", next=wanted) if settings.OIDC_PROVIDER else ""
