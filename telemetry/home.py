"""The data folder, TIDEGATE_HOME."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from telemetry.errors import InputError


def prepare_home(home: Path) -> None:
    """Makes the folder. Every file that this process and its children then create is private."""
    os.umask(0o077)
    try:
        home.mkdir(parents=True, exist_ok=True)
        if home.stat().st_uid == os.getuid() and not any(home.iterdir()):
            home.chmod(0o700)  # a folder that holds other things keeps the mode that its owner gave it
    except OSError as error:
        raise InputError(
            f"Cannot use {home} for data: {error.strerror}. Set TIDEGATE_HOME to a folder of your own."
        ) from None
    if not os.access(home, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write in {home}. Set TIDEGATE_HOME to a folder of your own.")


def secret_key(home: Path) -> str:
    """Made at first use. Processes that race to make it all end up with the same key."""
    path = home / "secret_key"
    if not path.exists():
        prepare_home(home)
        with tempfile.NamedTemporaryFile("w", dir=home) as draft:
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)  # appears whole or not at all, and never replaces a key
    return path.read_text().strip()
