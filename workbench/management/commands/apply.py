import sys
import time
from argparse import ArgumentParser
from collections import Counter
from typing import Any

from infrastructure.database import DatabaseCommand
from infrastructure.gc_tuning import expect_batches

MAX_NAMED = 5


class Command(DatabaseCommand):
    help = "Saves a rules file's rules, all or nothing, and shows what changed."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("rules", metavar="RULES", help="a rules file")
        parser.add_argument("--dry-run", action="store_true", help="show what would change, and save nothing")
        parser.add_argument(
            "--prune",
            action="store_true",
            help="remove the rules that the file lacks; events and history stay",
        )

    def handle(self, *args: Any, rules: str, dry_run: bool, prune: bool, **options: Any) -> None:
        from infrastructure.models.validated import changes_by
        from workbench.rules.applying import apply_rules
        from workbench.rules.changes import ADDED, CHANGED, REMOVED
        from workbench.rules.reader import read_rules_file

        expect_batches()
        with changes_by("tidegate apply"):
            outcome = apply_rules(file := read_rules_file(rules), prune=prune, dry_run=dry_run)
        for change in outcome.changes:
            self.stdout.write(str(change))
        count = Counter(change.sign for change in outcome.changes)
        summary = f"{count[ADDED]:,} added, {count[CHANGED]:,} changed, {count[REMOVED]:,} removed."
        notes = [summary if count else "No changes."]
        if dry_run:
            notes.append("This was a dry run, so nothing was saved.")
        if keys := outcome.unlisted_triggers:
            named = ", ".join(keys[:MAX_NAMED]) + (", ..." if keys[MAX_NAMED:] else "")
            notes.append(f"Triggers that the file lacks stay, unless you add --prune: {named}")
        notes += [
            f'{entry.node.place}: the mute "{entry.name}" has run out, so it mutes nothing.'
            for entry in file.entries("mutes")
            if entry.item.until is not None and entry.item.until <= time.time_ns()
        ]
        print("\n".join(notes), file=sys.stderr)
