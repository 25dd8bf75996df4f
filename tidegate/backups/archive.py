"""A backup as a file: a zip of a manifest and the files that it lists."""

import json
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from django.conf import settings
from django.db.migrations.loader import MigrationLoader

from infrastructure.database import refuse_newer
from infrastructure.errors import InputError
from infrastructure.home import SECRET_KEY_FILE
from telemetry.bus.connection import LOG_FILE

FORMAT = 1
VERSION = str(settings.SPECTACULAR_SETTINGS["VERSION"])  # imports point down, so not from config
MANIFEST = "tidegate-backup.json"
SQLITE_FILE = "tidegate.sqlite3"
POSTGRES_FILE = "database.pgdump"
MEMBERS = (SQLITE_FILE, POSTGRES_FILE, LOG_FILE, SECRET_KEY_FILE)


@dataclass(frozen=True, slots=True)
class Manifest:
    made: str
    migrations: list[tuple[str, str]]
    on_pulsar: bool
    sizes: dict[str, int]  # by member
    version: str = VERSION
    format: int = FORMAT


def write_archive(path: Path, manifest: Manifest, folder: Path) -> None:
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name in manifest.sizes:
            archive.write(folder / name, name, ZIP_STORED if name == POSTGRES_FILE else ZIP_DEFLATED)
        archive.writestr(MANIFEST, json.dumps(asdict(manifest)))
    sync(path)


def is_backup(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    except BadZipFile:
        return False


def read_manifest(path: Path) -> Manifest:
    """Raises InputError unless this version can use the backup."""
    with _opened(path) as archive:
        found = json.loads(archive.read(MANIFEST))
        if found["format"] > FORMAT or _release(found["version"]) > _release(VERSION):
            raise InputError(
                f"A newer Tidegate ({found['version']}) made {path}, and this is {VERSION}. Upgrade Tidegate."
            )
        manifest = Manifest(**found)
        refuse_newer(manifest.migrations, MigrationLoader(None), f"the database in {path}")
        if manifest.sizes != {name: archive.getinfo(name).file_size for name in _members(manifest)}:
            raise BadZipFile("it does not hold what its manifest lists")
        return manifest


def extract(path: Path, manifest: Manifest, folder: Path) -> None:
    """Reading a member to its end checks its CRC."""
    with _opened(path) as archive:
        for name in _members(manifest):
            with archive.open(name) as packed, (folder / name).open("wb") as plain:
                shutil.copyfileobj(packed, plain, 2**20)


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def _members(manifest: Manifest) -> list[str]:
    return [name for name in MEMBERS if name in manifest.sizes]


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    # zipfile takes a changed flag for encryption or for a method that it lacks, which is a RuntimeError.
    except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a Tidegate backup ({error}). Nothing was changed."
        ) from None
