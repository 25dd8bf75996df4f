from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from infrastructure.commands import TidegateCommand


class Command(TidegateCommand):
    help = "Saves the database, the embedded log and the secret key in one file. Tidegate may be running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="such as tidegate.zip; an older backup there is replaced")

    def handle(self, *, file: Path, **options: Any) -> None:
        from tidegate.backups.saving import back_up

        manifest = back_up(file)
        self.stdout.write(
            f"Saved the data of {manifest.made} in {file} ({file.stat().st_size / 2**20:,.1f} MB)."
        )
        if manifest.on_pulsar:
            self.stdout.write("Messages that wait on Pulsar are not in it.")
