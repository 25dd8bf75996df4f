import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from infrastructure.errors import InputError
from infrastructure.home import prepare_home, secret_key


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_all_who_race_to_make_the_secret_key_get_the_same_private_one(tmp_path):
    home = tmp_path / "new"
    with ThreadPoolExecutor(16) as pool:
        (key,) = set(pool.map(secret_key, [home] * 16))
    assert len(key) >= 50 and key != secret_key(tmp_path / "other")
    assert [(file.name, mode(file)) for file in home.iterdir()] == [("secret_key", 0o600)]
    assert mode(home) == 0o700


@pytest.mark.parametrize(("files", "expected"), [([], 0o700), (["notes.txt"], 0o755)])
def test_an_existing_folder_is_made_private_unless_it_holds_other_things(tmp_path, files, expected):
    tmp_path.chmod(0o755)
    for name in files:
        (tmp_path / name).touch()
    prepare_home(tmp_path)
    assert mode(tmp_path) == expected


def test_data_that_was_copied_in_is_made_private(tmp_path):
    files = [tmp_path / name for name in ("tidegate.sqlite3", "log.sqlite3-wal", "secret_key", "notes.txt")]
    for file in files:
        file.touch()
        file.chmod(0o644)
    prepare_home(tmp_path)
    assert list(map(mode, files)) == [0o600, 0o600, 0o600, 0o644]


def test_a_home_that_is_a_file_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Set TIDEGATE_HOME"):
        prepare_home(tmp_path / "file")
