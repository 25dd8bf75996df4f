"""Apps plug in by having a module of an agreed name, so that no list of them is kept anywhere."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from django.conf import settings


@cache
def declared(module: str, name: str) -> list[Any]:
    """What each app's `module` holds under `name`."""
    paths = [f"{app}.{module}" for app in settings.TIDEGATE_APPS]
    modules = [import_module(path) for path in paths if find_spec(path)]
    return [getattr(found, name) for found in modules if hasattr(found, name)]
