import runpy
import traceback
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import CommandParser

from infrastructure.database import DatabaseCommand
from infrastructure.errors import InputError, suggestion


class Command(DatabaseCommand):
    help = "Runs a scenario from a Python file, all or nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("name", nargs="?", help="which one, if the file has several")
        parser.add_argument("--seed", type=int, help="in place of the scenario's own")

    def handle(self, *, file: Path, name: str | None, seed: int | None, **options: Any) -> None:
        if not file.is_file():
            raise InputError("There is no such file.", place=str(file))
        try:
            name, chosen = _choose(file, name)
            chosen(seed=seed)
        except ValidationError as refusal:
            frames = traceback.extract_tb(refusal.__traceback__)
            places = [f"{file}:{frame.lineno}" for frame in frames if frame.filename == str(file)]
            place = places[-1] if places else str(file)  # it may only import the scenario
            raise InputError(" ".join(refusal.messages), place=place) from None
        self.stderr.write(f"The scenario {name} is set up.", style_func=str)


def _choose(file: Path, name: str | None) -> tuple[str, Any]:
    from data_collection.factories.scenarios import Scenario

    found = {key: value for key, value in runpy.run_path(str(file)).items() if isinstance(value, Scenario)}
    if not found:
        raise InputError("There is no scenario here. Put @scenario() above a function.", place=str(file))
    if name is None and len(found) == 1:
        [name] = found
    if name not in found:
        raise InputError(f"Name one of {', '.join(found)}.{suggestion(name or '', found)}", place=str(file))
    return name, found[name]
