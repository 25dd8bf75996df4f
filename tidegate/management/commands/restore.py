from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings

from infrastructure.commands import TidegateCommand


class Command(TidegateCommand):
    help = "Puts a backup into TIDEGATE_HOME, and into DATABASE_URL if that is set. Stop Tidegate first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="made by `tidegate backup`")
        parser.add_argument("--replace", action="store_true", help="delete the data that is there now")

    def handle(self, *, file: Path, replace: bool, **options: Any) -> None:
        from tidegate.backups.restoring import restore

        manifest = restore(file, replace)
        self.stdout.write(f"Restored the data of {manifest.made} into {settings.TIDEGATE_HOME}.")
        if manifest.on_pulsar:
            self.stdout.write(
                "It was made on Pulsar. Messages that were read after that time are not read again, "
                "unless the broker has kept them and you reset the subscription to before it."
            )
        if manifest.on_pulsar != bool(settings.PULSAR_URL):
            self.stdout.write(
                f"To go on with the same bus, {'set' if manifest.on_pulsar else 'unset'} PULSAR_URL. "
                "To change the bus, run: tidegate message_cacher --new-bus"
            )
