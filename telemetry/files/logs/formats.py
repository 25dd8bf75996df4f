"""The formats of logs, known by their content. A reader's library is imported only when it is needed."""

import re
import shutil
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import IO, NamedTuple

from infrastructure.errors import InputError
from telemetry.files.input_file import InputFile
from telemetry.files.logs.log import Log, Wanted, cause_of

INSTALL = "pip install '.[logs]', in a clone of Tidegate"
MAX_ZIPPED_FILES = 10_000
MAX_UNZIPPED_SIZE = 4 * 2**30


class Format(NamedTuple):
    name: str
    suffix: str  # only for the message about a file that is not what its name says
    start: bytes  # a pattern
    reader: str  # its module here, and its class


FORMATS = (
    Format("PX4 ULog", ".ulg", rb"ULog\x01\x12\x35", "ulog.ULogFile"),
    Format("ArduPilot DataFlash", ".bin", rb"\xa3\x95\x80", "dataflash.DataFlash"),
    Format("MAVLink tlog", ".tlog", rb"\x00[\x00-\x0e].{6}(\xfe|\xfd.[\x00\x01]\x00)", "tlog.Tlog"),
    Format("ROS 1 bag", ".bag", rb"#ROSBAG V2\.0\n", "ros1_bag.Ros1Bag"),
    Format("ROS 2 db3", ".db3", rb"SQLite format 3\x00", "db3.Db3"),
    Format("MCAP", ".mcap", rb"\x89MCAP0\r\n", "mcap_file.McapFile"),
    Format("GPX", ".gpx", rb"(\xef\xbb\xbf)?\s*(<[?!].*)?<gpx[\s>]", "gpx.Gpx"),
)
BAG_FOLDER = Format("ROS bag", "", b"", "folders.BagFolder")
ULOG_FOLDER = Format("ulog2csv", "", b"", "ulog.ULogFolder")
CSV_FOLDER = Format("CSV", "", b"", "folders.CsvFolder")

_PART_OF_BAG = re.compile(r"(.+)_([0-9]+)\.(bag|db3|mcap)(\.zstd)?")
_CSV = re.compile(r"(.+)\.[ct]sv(\.gz)?", re.IGNORECASE)
_IN_FOLDER = re.compile(
    r"metadata\.yaml|[^.].*\.([ct]sv|ulg|bin|tlog|bag|db3|db3-wal|mcap|gpx)(\.gz|\.zstd)?", re.IGNORECASE
)
# The first words of PX4's usual topics, which show where the log's name ends in those of `ulog2csv`'s files.
PX4_WORDS = ("vehicle", "sensor", "actuator", "estimator", "battery", "cpuload", "ekf2", "airspeed", "esc")
_FROM_ULOG2CSV = re.compile(rf".+_({'|'.join(PX4_WORDS)})(_.+)?_[0-9]\.csv")


def format_of(file: InputFile) -> Format | None:
    """None for what is no log."""
    if file.path.is_dir():
        return _format_of_folder(file)
    with file.open() as content:
        start = content.read(4096)
    for known in FORMATS:
        if re.match(known.start, start, re.DOTALL):
            return known
    for known in FORMATS:
        if file.suffix == known.suffix:
            cause = "it does not start as one does" if start else "it is empty"
            raise file.error(f"This is no {known.name} log: {cause}. Copy it from its source again.")
    return None


def open_log(file: InputFile, known: Format, wanted: Wanted, closing: ExitStack) -> Log:
    module, _, reader = known.reader.partition(".")
    try:
        if file.path.is_file() and file.is_gzipped:  # the libraries seek, and map
            with file.open() as content:
                file.path = temporary_copy(content, file, closing)
            file.size = file.path.stat().st_size
        return getattr(import_module(f"{__package__}.{module}"), reader)(file, wanted, closing)
    except InputError:
        raise
    except ModuleNotFoundError as lack:
        raise file.error(f"Reading {known.name} needs {lack.name}. Install it with: {INSTALL}") from None
    except Exception as fault:  # on damaged bytes, a library may raise anything
        raise file.error(f"This {known.name} log is damaged or cut off ({cause_of(fault)}).") from None


def temporary_copy(content: IO[bytes], of: InputFile, closing: ExitStack) -> Path:
    copy = closing.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    while copy.write(content.read(2**20)):
        of.on_progress()
    copy.flush()
    return Path(copy.name)


def unzip_folder(file: InputFile, closing: ExitStack) -> None:
    """If it is a zipped folder or log, as a browser uploads one, the file stands for that from now on."""
    if file.path.is_dir() or file.is_gzipped or not file.is_workbook or not zipfile.is_zipfile(file.path):
        return
    try:
        with zipfile.ZipFile(file.path) as archive:
            members = [one for one in archive.infolist() if _IN_FOLDER.fullmatch(Path(one.filename).name)]
            if not members or {"_rels/.rels", "mimetype"} & set(archive.namelist()):  # a workbook
                return
            if len(members) > MAX_ZIPPED_FILES or sum(one.file_size for one in members) > MAX_UNZIPPED_SIZE:
                raise file.error(
                    f"A zip file holds at most {MAX_ZIPPED_FILES:,} files and {MAX_UNZIPPED_SIZE >> 30} GB. Unpack it."
                )
            if len({Path(one.filename).parent for one in members}) > 1:
                raise file.error("This zip file holds several folders. Zip each log by itself.")
            folder = Path(closing.enter_context(tempfile.TemporaryDirectory()))
            for member in members:
                with archive.open(member) as content, open(folder / Path(member.filename).name, "wb") as copy:
                    shutil.copyfileobj(content, copy)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError, OSError) as fault:
        raise file.error(f"This zip file cannot be unpacked ({cause_of(fault)}).") from None
    first, *others = _files(folder)
    file.path = folder if others or "/" in members[0].filename and _CSV.fullmatch(first.name) else first
    file.size = 0 if file.path == folder else first.stat().st_size


def zipped(folder: Path) -> IO[bytes]:
    """The reverse, for keeping a folder as one file. The same content gives the same bytes."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with zipfile.ZipFile(copy, "w") as archive:
        for path in (path for path in _files(folder) if _IN_FOLDER.fullmatch(path.name)):
            with (
                path.open("rb") as content,
                archive.open(zipfile.ZipInfo(f"log/{path.name}"), "w", force_zip64=True) as member,
            ):
                shutil.copyfileobj(content, member)
    copy.seek(0)
    return copy


def bag_parts(folder: Path) -> list[Path]:
    """In their order. Empty unless they are of one bag, which lacks its metadata.yaml if it was cut off."""
    paths = [path for path in _files(folder) if re.search(r"\.(bag|db3|mcap)(\.zstd)?$", path.name)]
    names = {found and found[1] for found in (_PART_OF_BAG.fullmatch(path.name) for path in paths)}
    is_one = (folder / "metadata.yaml").exists() or (len(names) == 1 and None not in names)
    # A bag that was unpacked where it lay has each part twice.
    once = [path for path in paths if path.suffix != ".zstd" or path.with_suffix("") not in paths]
    return sorted(once, key=lambda path: (len(path.name), path.name)) if is_one else []


def csv_files(folder: Path) -> dict[str, Path]:
    """By their names without the suffix."""
    return {found[1]: path for path in _files(folder) if (found := _CSV.fullmatch(path.name))}


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))


def _format_of_folder(folder: InputFile) -> Format:
    try:
        if bag_parts(folder.path):
            return BAG_FOLDER
        tables = csv_files(folder.path).values()
        for path in (path for path in tables if _FROM_ULOG2CSV.fullmatch(path.name)):
            with path.open("rb") as content:
                if re.match(rb"timestamp\W.*\n[0-9]+\W", content.readline(2**20) + content.readline(30)):
                    return ULOG_FOLDER
    except OSError as failure:
        raise folder.error(f"Cannot read this folder: {failure.strerror}.") from None
    if not tables:
        raise folder.error(
            "A folder is one log: a ROS bag, or CSV files. This one is neither. "
            f"If it holds logs, give each, as in {Path(folder.name) / '*.ulg'}."
        )
    return CSV_FOLDER
