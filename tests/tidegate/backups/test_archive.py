import json
import random
from zipfile import ZipFile

import pytest

from infrastructure.errors import InputError
from tidegate.backups.archive import MANIFEST, extract, read_manifest
from tidegate.backups.scratch import explaining_failure


def unpacked(backup, folder):
    with explaining_failure("Cannot restore"):
        manifest = read_manifest(backup)
        extract(backup, manifest, folder)
    return {name: (folder / name).read_bytes() for name in manifest.sizes}


def rewrite(backup, extra=(), **changes):
    with ZipFile(backup) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | dict(extra)
    members[MANIFEST] = json.dumps(json.loads(members[MANIFEST]) | changes)
    with ZipFile(backup, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_a_changed_bit_is_refused_or_changes_nothing(backup, tmp_path):
    whole, expected, chance, refused = backup.read_bytes(), unpacked(backup, tmp_path), random.Random(1), 0
    for place in [*chance.sample(range(len(whole)), 40), *range(len(whole) - 270, len(whole), 3)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << chance.randrange(8)
        backup.write_bytes(damaged)
        try:
            assert unpacked(backup, tmp_path) == expected
        except InputError:
            refused += 1
    assert refused > 60


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_file_that_was_cut_short_is_refused(backup, kept):
    backup.write_bytes(backup.read_bytes()[:kept])
    with pytest.raises(InputError, match="damaged, or is not a Tidegate backup"):
        read_manifest(backup)


@pytest.mark.parametrize(
    "newer",
    [{"format": 2, "more": 1}, {"version": "10.0.0"}, {"migrations": [["cacher", "0999_later"]]}],
    ids=str,
)
def test_a_newer_backup_is_refused(backup, newer):
    rewrite(backup, **newer)
    with pytest.raises(InputError, match="A newer Tidegate.*Upgrade"):
        read_manifest(backup)


def test_a_backup_cannot_name_other_files(backup):
    rewrite(backup, {"../other": b"x"}, sizes=read_manifest(backup).sizes | {"../other": 1})
    with pytest.raises(InputError, match="damaged"):
        read_manifest(backup)
