"""The data folder, TIDEGATE_HOME."""

import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

from infrastructure.errors import InputError

SECRET_KEY_FILE = "secret_key"
_DATA_FILES = ("tidegate.sqlite3*", "log.sqlite3*", SECRET_KEY_FILE)
RESTORE_MARK = "restore-unfinished"  # there only while a restore swaps the files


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
    for pattern in _DATA_FILES:
        for path in home.glob(pattern):
            with suppress(OSError):  # it has just gone, or is another user's
                path.chmod(path.stat().st_mode & 0o700)  # a copy may have been made with a wider mode


@cache
def use_home(home: Path) -> None:
    """Keeps a restore out of the folder until this process and its forks have ended."""
    _lock(home, fcntl.LOCK_SH, f"A backup is being restored into {home}. Try again when that is done.")
    if (home / RESTORE_MARK).exists():
        raise InputError(
            f"A restore into {home} was cut short. Run it again: tidegate restore FILE --replace"
        )


@contextmanager
def home_alone(home: Path) -> Iterator[None]:
    folder = _lock(home, fcntl.LOCK_EX, f"{home} is in use. Stop every Tidegate process on it first.")
    try:
        yield
    finally:
        os.close(folder)


def _lock(home: Path, how: int, refusal: str) -> int:
    folder = os.open(home, os.O_RDONLY)
    try:
        fcntl.flock(folder, how | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(folder)
        raise InputError(refusal) from None
    return folder


def secret_key(home: Path) -> str:
    """Made at first use. Processes that race to make it all end up with the same key."""
    path = home / SECRET_KEY_FILE
    if not path.exists():
        prepare_home(home)
        with tempfile.NamedTemporaryFile("w", dir=home) as draft:
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)  # appears whole or not at all, and never replaces a key
    return path.read_text().strip()


def usual_home() -> Path:
    return Path(platformdirs.user_data_dir("tidegate"))


def demo_home() -> Path:
    return Path(platformdirs.user_data_dir("tidegate-demo"))
