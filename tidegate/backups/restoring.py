"""Putting a backup in place."""

import os
import shutil
from pathlib import Path

from django.conf import settings

from infrastructure.errors import InputError
from infrastructure.home import RESTORE_MARK, SECRET_KEY_FILE, home_alone, prepare_home
from telemetry.bus.connection import LOG_FILE
from tidegate.backups.archive import SQLITE_FILE, Manifest, extract, read_manifest, sync
from tidegate.backups.databases import Database, configured_database
from tidegate.backups.scratch import PREFIX, explaining_failure, scratch_folder
from tidegate.backups.sqlite import replace_file, size_of

# The cacher that held the lease may still be running, on the original. Nobody should wait for it, or end it.
_DISOWN = ["UPDATE cacher_lease SET holder = ''", "DELETE FROM cacher_heartbeat"]


def restore(path: Path, replace: bool) -> Manifest:
    home = settings.TIDEGATE_HOME
    with explaining_failure(f"Cannot restore {path}"):
        manifest = read_manifest(path)
        database = configured_database()
        _check_same_kind(manifest, database)
        prepare_home(home)
        with home_alone(home):
            database.refuse_if_in_use()
            if not replace:
                _refuse_data(database, home)
            for left_behind in home.glob(f"{PREFIX}*"):
                shutil.rmtree(left_behind)
            with scratch_folder(home, sum(manifest.sizes.values())) as folder:
                extract(path, manifest, folder)
                _give_to_owner_of(home, folder)
                _swap(database, folder, home)
    return manifest


def _check_same_kind(manifest: Manifest, database: Database) -> None:
    if database.member not in manifest.sizes:
        raise InputError(
            "This is a backup of SQLite. Unset DATABASE_URL to restore it."
            if SQLITE_FILE in manifest.sizes
            else "This is a backup of PostgreSQL. Set DATABASE_URL to the database that is to hold it."
        )


def _refuse_data(database: Database, home: Path) -> None:
    if database.has_data() or size_of(home / LOG_FILE):
        raise InputError(
            f"There is data in {database.place if database.has_data() else home / LOG_FILE}. "
            "Restore somewhere else, or add --replace to delete that data."
        )


def _give_to_owner_of(home: Path, folder: Path) -> None:
    """Or else the service's user could not read what `sudo tidegate restore` left."""
    if os.geteuid() == 0:
        owner = home.stat()
        for file in folder.iterdir():
            os.chown(file, owner.st_uid, owner.st_gid)


def _swap(database: Database, folder: Path, home: Path) -> None:
    """Several files cannot change at once, and a mounted folder cannot be renamed. So a mark bars their use."""
    mark = home / RESTORE_MARK
    was_marked = mark.exists()
    mark.touch()
    sync(home)
    try:
        database.replace_with(folder / database.member, _DISOWN)
    except InputError:  # it was rolled back
        if not was_marked:
            mark.unlink()
        raise
    replace_file(home / LOG_FILE, folder / LOG_FILE)
    if (folder / SECRET_KEY_FILE).exists():
        replace_file(home / SECRET_KEY_FILE, folder / SECRET_KEY_FILE)
    sync(home)
    mark.unlink()
    sync(home)
