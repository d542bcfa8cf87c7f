"""Reading a folder or a zip archive: a file per asset, or the parts of one table."""

import re
import tempfile
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from quantboost.errors import InputError, at_place
from quantboost.reading import binary
from quantboost.reading.cells import is_value, n_filled
from quantboost.reading.combining import (
    Files,
    asset_name,
    combined,
    with_entities,
    with_times_in_names,
)
from quantboost.reading.dates import may_be_date
from quantboost.reading.delimited import open_database
from quantboost.reading.frames import KEYS
from quantboost.reading.layout import HEAD_ROWS
from quantboost.reading.names import is_identifier, name_key
from quantboost.reading.one_file import Reading, read_cells, read_file, read_frame
from quantboost.reading.options import ReadOptions
from quantboost.reading.paths import OPENERS, require_within_limit, suffix_of
from quantboost.reading.values import type_values
from quantboost.reading.workbooks import WORKBOOK_SUFFIXES
from quantboost.wording import listed

ARCHIVE = ".zip"
MAX_ARCHIVE_FILES = 200_000
_DATA_SUFFIXES = (".csv", ".tsv", ".txt", *OPENERS, *WORKBOOK_SUFFIXES, *binary.FORMATS)
# What systems, Office and Spark leave behind, and nobody needs to be told of.
_LITTER = re.compile(
    r"\.(?![A-Z0-9]+\.\w+$)"  # hidden files, but not those named after an index, like .SPX.csv
    r"|~\$|__MACOSX$|_SUCCESS$|_(common_)?metadata$|Thumbs\.db$|desktop\.ini$"
)
_ABOUT_THE_DATA = re.compile(r"(?i)read_?me|licen[cs]e")
_COPY_MARK = re.compile(r"(?i)( ?\(\d+\)|( -)? copy( \d+| \(\d+\))?)$")  # A (1), A - Copy
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MOST_NOTES = 5


def read_archive(path: Path, options: ReadOptions) -> Reading:
    """The zip archive at `path`, read with the `options` as its one file or as a folder."""
    with tempfile.TemporaryDirectory() as scratch:
        _unpack(path, scratch)
        folder = Path(scratch)
        while len(inside := _visible(folder)) == 1 and _is_plain_folder(inside[0]):
            folder = inside[0]
        return read_folder(folder, options, is_unpacked=True)


def _unpack(path: Path, folder: str) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            require_within_limit(sum(member.file_size for member in members))
            if len(members) > MAX_ARCHIVE_FILES:
                raise InputError(f"It holds more than {MAX_ARCHIVE_FILES:,} files.")
            archive.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"It cannot be unpacked: {error}") from error


def read_folder(folder: Path, options: ReadOptions, is_unpacked: bool = False) -> Reading:
    """The files in a folder as one table.

    Args:
        folder: It holds the files, or else Hive's partitions, which are named like ticker=AAA.
        options: How to read each file.
        is_unpacked: It is an archive's contents. A lone file is then the table, not an asset.
    """
    if (folder / "_delta_log").exists():
        raise InputError(
            "It is a Delta Lake table, whose files may hold deleted rows. Read it with "
            "`FeatureStore` or `polars.read_delta`."
        )
    visible = _visible(folder)
    if any(map(_is_partition, visible)):
        return _read_partitions(folder, options)
    names = set(map(asset_name, visible))
    paths = [path for path in visible if _is_data_file(path, names)]
    if is_unpacked and len(visible) == 1 and suffix_of(visible[0]) != ARCHIVE:
        paths = visible  # pandas names it after the archive, without a suffix
    if not paths and not is_unpacked:
        paths = [path for path in visible if suffix_of(path) == ARCHIVE]
    with open_database():
        files, notes, unread = _read_each(paths, options)
    if not files:
        raise InputError(
            "It holds no table in a text, Excel, Parquet, Feather, Stata or SAS file. Folders "
            "inside it are read only if they are named like ticker=AAA."
        )
    if strays := [path.name for path in visible if path not in files]:
        unread.append(
            f"These are empty, copies, or unlike the others, and were not read: {listed(strays)}."
        )
    if not (is_unpacked and len(files) == 1):
        files, remarks = with_entities(with_times_in_names(files))
        unread += remarks
    return Reading(combined(files), notes[:_MOST_NOTES], unread)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not _LITTER.match(path.name))


def _is_partition(path: Path) -> bool:
    return "=" in path.name and path.is_dir()


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not _is_partition(path)


def _is_data_file(path: Path, neighbours: set[str]) -> bool:
    name = asset_name(path)
    if suffix_of(path) not in _DATA_SUFFIXES or not path.is_file() or _ABOUT_THE_DATA.match(name):
        return False
    original = _COPY_MARK.sub("", name)
    return original == name or original not in neighbours


def _read_each(paths: list[Path], options: ReadOptions) -> tuple[Files, list[str], list[str]]:
    """The files that belong to the table, with their notes and what was left unread in them."""
    readings = {}
    errors = {}
    for path in paths:
        read = read_archive if suffix_of(path) == ARCHIVE else read_file
        try:
            with at_place(path.name):
                readings[path] = read(path, options)
        except InputError as error:
            errors[path] = error
    filled = {path: each.frame for path, each in readings.items() if len(each.frame)}
    files = _without_strangers(filled)
    known_fields = set().union(*map(_fields, files.values()))
    for path, complaint in errors.items():
        if not files or _may_belong(path, known_fields, options):
            raise complaint

    notes = [f"{path.name}: {note}" for path in files for note in readings[path].notes[:1]]
    unread = [f"{path.name}: {each}" for path in files for each in readings[path].unread]
    return files, notes, unread


def _fields(frame: pl.DataFrame) -> set[str]:
    names = map(name_key, frame.columns)
    return {name for name in names if name not in KEYS and not is_identifier(name)}


def _may_belong(path: Path, fields: set[str], options: ReadOptions) -> bool:
    """Whether a file that gave no table has dated rows, with no header or with those `fields`."""
    if not path.stat().st_size:
        return False
    if suffix_of(path) in (*binary.FORMATS, ARCHIVE):
        return True
    with at_place(path.name):
        rows = read_cells(path, options).grid.head(HEAD_ROWS).rows()
    is_date = is_value if options.date_format else may_be_date  # a declared format may be any
    dated = (n for n, row in enumerate(rows) if n_filled(row) > 1 and any(map(is_date, row)))
    first = next(dated, None)
    if first is None:
        return False
    names = {name_key(cell) for row in rows for cell in row}
    return first == 0 or bool(options.wide or options.pivot or names & fields)


def _without_strangers(files: Files) -> Files:
    """Leave out files such as a list of tickers, which have none of the others' fields."""
    dated = {path: _fields(frame) for path, frame in files.items() if "time" in frame}
    if not dated:
        return files
    n_holders = Counter(name for fields in dated.values() for name in fields)
    for path, frame in files.items():
        if path not in dated and _fields(frame) & n_holders.keys():
            raise InputError(
                f"{path.name} has no column of dates with a usual name, unlike "
                f"{next(iter(dated)).name}. Give it the same one."
            )
    usual = {name for name, count in n_holders.items() if count > len(dated) / 2}
    return {path: files[path] for path, fields in dated.items() if fields & usual or not usual}


def _read_partitions(folder: Path, options: ReadOptions) -> Reading:
    """Hive's layout, in which the names of the folders hold the values of some columns."""
    files = {}
    partitions = []
    strays = []
    for path in _partitioned_files(folder):
        inside = path.relative_to(folder)
        if suffix_of(path) not in ("", *binary.FORMATS) or len(inside.parts) == 1 or path.is_dir():
            strays.append(str(inside))
            continue
        with at_place(str(inside)):
            files[path] = binary.read_binary(path)
        pairs = (part.split("=", 1) for part in inside.parts[:-1])
        partitions.append({unquote(name): unquote(value) for name, value in pairs})
    if not files:
        raise InputError("Its partitions hold no Parquet or Feather file.")

    values = pl.DataFrame(partitions, infer_schema_length=None)
    values = values.select(pl.all().replace(_NO_PARTITION, None))
    keys = [name_key(name) for name in (options.entity, options.time, *options.text)]
    as_text = [name for name in values.columns if name_key(name) in keys]
    values = type_values(values, as_text, ReadOptions.model_validate({}), semicolons=False)
    for (path, frame), row in zip(files.items(), values.iter_slices(1), strict=True):
        lacking = (pl.lit(value).first() for value in row if value.name not in frame)
        files[path] = frame.with_columns(lacking)
    reading = read_frame(combined(files), options)
    if strays:
        reading.unread.append(f"These are no Parquet files, and were not read: {listed(strays)}.")
    return reading


def _partitioned_files(folder: Path) -> list[Path]:
    found = []
    for path in _visible(folder):
        found += _partitioned_files(path) if _is_partition(path) else [path]
    return found
