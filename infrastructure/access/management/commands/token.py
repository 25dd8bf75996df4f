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
        parser.add_argument("--scope", type=str.lower, choices=scopes, default="admin", help="default: admin")

    def handle(self, *, name: str, scope: str, **options: Any) -> None:
        from infrastructure.access.models import Token

        try:
            self.stdout.write(Token(name=name, scope=scope).issue())
        except ValidationError as mistake:
            raise InputError(f"The token's name is not usable. {mistake.messages[0]}") from None
