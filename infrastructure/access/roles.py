"""What a token's scope and a user's role allow."""

from enum import StrEnum
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission


class Scope(StrEnum):
    """What a token may do. `admin` includes the other two, which do not include each other."""

    PUBLISH = "publish"
    READ = "read"
    ADMIN = "admin"


# What a logged-in user needs where a token needs the scope and no model's permission applies.
PERMISSIONS = {
    Scope.PUBLISH: "access.publish_messages",
    Scope.READ: "access.read_data",
    Scope.ADMIN: "access.change_rules",
}


# The groups viewer, operator and editor. Every migration brings them up to date with the models.


# Besides looking, an operator deals with what happens; only an editor changes what is watched for.
_OPERATING = {
    "publish_messages",
    "add_event",
    "change_event",
    "add_pose",
    "change_pose",
    "add_trial",
    "change_trial",
    "change_delivery",
    "add_mute",
    "change_mute",
    "delete_mute",
}
# Whoever manages tokens could make one with more rights than their own.
_SUPERUSERS_ONLY = "_token"


def update_roles(using: str = "default", **signal: Any) -> None:
    configs = [config for config in apps.get_app_configs() if config.name in settings.TIDEGATE_APPS]
    for config in configs:
        create_permissions(config, verbosity=0, using=using)
    ours = Permission.objects.filter(content_type__app_label__in=[config.label for config in configs])
    editor = [each for each in ours if not each.codename.endswith(_SUPERUSERS_ONLY)]
    viewer = [each for each in editor if each.codename.startswith(("view_", "read_"))]
    operator = viewer + [each for each in editor if each.codename in _OPERATING]
    for name, permissions in {"viewer": viewer, "operator": operator, "editor": editor}.items():
        Group.objects.get_or_create(name=name)[0].permissions.set(permissions)
