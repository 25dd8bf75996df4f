"""The `tidegate` program."""

import argparse
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from config import __version__
from config.apps import TIDEGATE_APPS
from infrastructure.errors import InputError, suggestion
from infrastructure.gc_tuning import expect_batches, loading
from tidegate.demo.folder import choose_demo_home

# These need no database, so they run without Django's apps, which take longer to load than a small backtest.
STANDALONE = ("backtest", "bridge", "generate", "inspect", "test", "tune", "verify")
# Django's own commands that are useful on a new data folder.
MIGRATE_FIRST = ("changepassword", "createsuperuser", "dumpdata", "loaddata", "shell")
LISTED_FIRST = (
    "up",
    "token",
    "apply",
    "export",
    "publish",
    "backtest",
    "verify",
    "test",
    "generate",
    "query",
)


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _run(sys.argv[1:])
        sys.stdout.flush()
    except InputError as mistake:
        print(mistake, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # as in `tidegate generate | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)


def _run(arguments: list[str]) -> None:
    ours = _our_commands()
    choose_demo_home(arguments)
    match arguments:
        case [] | ["help" | "--help" | "-h"]:
            print(_overview(ours))
        case ["version" | "--version"]:
            print(__version__)
        case ["help", name] if not name.startswith("-"):
            _run([name, "--help"])
        case [name, *_] if name in STANDALONE and name in ours:
            expect_batches()
            import_module(ours[name][0]).Command().run_from_argv(["tidegate", *arguments])
        case ["up" | "web", *options]:
            _export_address(options)
            _run_with_apps(arguments)
        case _:
            _run_with_apps(arguments)


def _export_address(options: list[str]) -> None:
    """The settings, here and in every process started from here, follow --host and --port."""
    parser = argparse.ArgumentParser("tidegate", add_help=False)
    parser.add_argument("--host", dest="TIDEGATE_LISTEN_HOST")
    parser.add_argument("--port", dest="TIDEGATE_LISTEN_PORT")
    given = vars(parser.parse_known_args(options)[0])
    os.environ.update({name: value for name, value in given.items() if value})


def _run_with_apps(arguments: list[str]) -> None:
    with loading():
        import django
        from django.conf import settings
        from django.core.management import execute_from_command_line, get_commands

        from infrastructure.database import prepare_database
        from infrastructure.home import prepare_home

        django.setup()
    name, known = arguments[0], get_commands()
    if name not in (*known, "help"):
        raise InputError(f'"{name}" is not a command.{suggestion(name, known)} `tidegate --help` lists them.')
    if name != "help" and not {"--help", "-h"} & set(arguments):
        if name in MIGRATE_FIRST:
            prepare_database()
        elif known[name] not in TIDEGATE_APPS:
            prepare_home(settings.TIDEGATE_HOME)
    execute_from_command_line(["tidegate", *arguments])


def _our_commands() -> dict[str, tuple[str, Path]]:
    """The module and file of each, found without importing any."""
    root = Path(__file__).resolve().parent.parent
    return {
        file.stem: (f"{app}.management.commands.{file.stem}", file)
        for app in TIDEGATE_APPS
        for file in root.joinpath(*app.split("."), "management", "commands").glob("[!_]*.py")
    }


def _overview(ours: dict[str, tuple[str, Path]]) -> str:
    import textwrap

    names = [name for name in LISTED_FIRST if name in ours] + sorted(ours.keys() - LISTED_FIRST)
    lines = [
        textwrap.fill(_summary(ours[name][1]), 100, initial_indent=f"  {name:16}", subsequent_indent=" " * 18)
        for name in names
    ]
    return "\n".join(
        [
            "Tidegate turns telemetry into events. To try it: tidegate up --demo\n",
            "usage: tidegate COMMAND [--help]\n",
            *lines,
            "\nDjango's commands work too, such as createsuperuser, changepassword, shell and check.",
            "`tidegate help --commands` lists them all.",
        ]
    )


def _summary(file: Path) -> str:
    """The first sentence of a command's `help`, read from its source because importing all is slow."""
    import ast

    for node in ast.walk(ast.parse(file.read_bytes())):
        match node:
            case ast.Assign(targets=[ast.Name(id="help")], value=ast.Constant(value=str(text))):
                return " ".join(text.split()).partition(". ")[0].rstrip(".") + "."
    return "-"
