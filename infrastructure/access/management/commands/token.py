from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError

from infrastructure.access.roles import Scope
from infrastructure.database import DatabaseCommand
from infrastructure.errors import InputError


class Command(DatabaseCommand):
    help = "Prints a new API token. It cannot be shown again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", nargs="?", default="command line", help="who or what will use it")
        scopes = [scope.value for scope in Scope]
        default = "default: admin, or publish with --device or --topic"
        parser.add_argument("--scope", type=str.lower, choices=scopes, help=default)
        parser.add_argument("--device", help="it publishes only as this device")
        parser.add_argument("--topic", help="it publishes only on this topic and those below")

    def handle(self, *, name: str, scope: str | None, **options: Any) -> None:
        from infrastructure.access.models import Token

        bound = {setting: options[setting] for setting in ("device", "topic") if options[setting] is not None}
        for setting, text in bound.items():
            if not text.strip():  # as from a shell variable that is not set
                raise InputError(f"--{setting} is empty. For a token that is not bound to one, leave it out.")
        try:
            self.stdout.write(
                Token(name=name, scope=scope or ("publish" if bound else "admin"), **bound).issue()
            )
        except ValidationError as mistake:
            setting, reasons = next(iter(mistake.message_dict.items()))
            raise InputError(f"The token's {setting} is not usable. {reasons[0]}") from None
