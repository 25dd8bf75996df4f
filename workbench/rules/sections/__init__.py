"""The sections of a rules file. To add one, add a module here that defines `SECTION`."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from workbench.rules.section import Section


@cache
def all_sections() -> dict[str, Section[Any]]:
    """By key, in their order."""
    sections = [import_module(f"{__name__}.{module.name}").SECTION for module in iter_modules(__path__)]
    return {section.key: section for section in sorted(sections, key=lambda section: section.order)}
