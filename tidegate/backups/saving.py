"""Making a backup of a system that may be running."""

import os
import shutil
import time
from contextlib import closing
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from cacher.models import Lease
from infrastructure.database import connect
from infrastructure.errors import InputError
from infrastructure.home import SECRET_KEY_FILE, use_home
from infrastructure.times import SECOND, to_iso
from telemetry.bus.connection import LOG_FILE
from telemetry.bus.contract import MAIN_SHARD, BusMismatchError, Positions
from telemetry.bus.log import NAME_PREFIX, SPARE_DISK, LogBus
from tidegate.backups.archive import MEMBERS, Manifest, is_backup, sync, write_archive
from tidegate.backups.databases import Database, configured_database
from tidegate.backups.scratch import explaining_failure, scratch_folder
from tidegate.backups.sqlite import copy_file, size_of


def back_up(path: Path) -> Manifest:
    """It does not migrate the database, so a new version can back up the data of an old one."""
    home = settings.TIDEGATE_HOME
    os.umask(0o077)
    with explaining_failure("No backup was made"):
        path = path.resolve()
        _check_target(path)
        if home.is_dir():
            use_home(home)
        database = configured_database()
        if not database.has_data():
            raise InputError(
                f"There is nothing to back up in {database.place}. "
                "Set TIDEGATE_HOME and DATABASE_URL as they are for the server."
            )
        with scratch_folder(path.parent, _room_needed(database, path)) as folder:
            manifest = _copy(database, folder)
            write_archive(folder / "backup", manifest, folder)
            (folder / "backup").replace(path)
        sync(path.parent)
    return manifest


def _check_target(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'tidegate.zip'}.")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_backup(path))):
        raise InputError(f"{path} exists, and is not a backup. Choose another name.")


def _room_needed(database: Database, path: Path) -> int:
    """For the copies and their archive. On the data's own disk, it must not cause publishes to be refused."""
    home = settings.TIDEGATE_HOME
    shares_disk = home.is_dir() and home.stat().st_dev == path.parent.stat().st_dev
    return 2 * (database.size() + size_of(home / LOG_FILE)) + (SPARE_DISK if shares_disk else 0)


def _copy(database: Database, folder: Path) -> Manifest:
    """The database and the log are frozen at one moment.

    A later log could lack entries that the cacher has trimmed since, and would hold generators' messages that
    their saved state knows nothing of. An earlier one would end before the cacher's position.
    """
    home = settings.TIDEGATE_HOME
    connect()
    made = to_iso(time.time_ns() // SECOND * SECOND)
    if (home / LOG_FILE).exists() and not settings.PULSAR_URL:
        with closing(LogBus(home / LOG_FILE)) as log, closing(log.snapshot(database.freeze)) as frozen:
            copy_file(frozen, folder / LOG_FILE)
    else:
        database.freeze()
    migrations = sorted(MigrationRecorder(connection).applied_migrations())
    positions = Lease.objects.filter(pk=MAIN_SHARD).values_list("positions", flat=True).first() or {}
    reads_log = any(name.startswith(NAME_PREFIX) for name in positions)
    if reads_log:
        _check_pair(folder / LOG_FILE, positions)
    database.copy_to(folder / database.member)
    if (home / SECRET_KEY_FILE).exists():
        shutil.copyfile(home / SECRET_KEY_FILE, folder / SECRET_KEY_FILE)
    sizes = {name: (folder / name).stat().st_size for name in MEMBERS if (folder / name).exists()}
    return Manifest(made, migrations, not reads_log and bool(positions or settings.PULSAR_URL), sizes)


def _check_pair(copy: Path, positions: Positions) -> None:
    try:
        with closing(LogBus(copy)) as log:
            log.reader(positions).close()
    except BusMismatchError:
        raise InputError(
            f"No backup was made: the message log that goes with this database is not in {settings.TIDEGATE_HOME}. "
            "Set TIDEGATE_HOME and PULSAR_URL as they are for the message cacher. "
            "If that log is lost, first run: tidegate message_cacher --new-bus"
        ) from None
