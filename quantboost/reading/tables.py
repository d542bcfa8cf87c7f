"""Reading the files that people have into typed frames.

A text file or a worksheet passes through four steps, each in its own module: `cells` gives a grid
of strings, `layout` finds the table in it, `values` types its columns, and `keys` names its entity
and time. Parquet needs only the last.
"""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.cells import read_cells
from quantboost.reading.filings import read_company_facts
from quantboost.reading.frames import KEYS
from quantboost.reading.keys import name_keys, sort_rows
from quantboost.reading.layout import find_table, name_key, stack_entities
from quantboost.reading.options import ReadOptions
from quantboost.reading.paths import is_gzipped, naming
from quantboost.reading.values import type_values

_SUFFIXES_IN_FOLDERS = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx")
_MOST_NOTES_PER_FOLDER = 5


class Reading(NamedTuple):
    """A table, with a sentence for each part of its source that was left out of it."""

    frame: pl.DataFrame
    notes: list[str]  # titles and footers, which are no loss
    unread: list[str]  # further tables and files, which may hold data


def read_table(
    path: str | Path,
    *,
    time: str | None = None,
    entity: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    **more: Any,
) -> pl.DataFrame:
    """Read CSV or TSV (gzipped too), Parquet, xlsx, SEC company facts, or a folder of asset files.

    Args:
        path: A file, or a folder with one file per asset.
        time: The column of dates, in any letter case. By default, one with a usual name.
        entity: The column of identifiers, in any letter case. In a folder it defaults to each
            file's name.
        date_format: A pattern such as "%d/%m/%Y", or "excel", "unix" or "number".
        decimal: The decimal mark, "." or ",".
        **more: Any of wide, missing, text, encoding, sheet and table: see docs/files.md.

    Returns:
        The table, with those two columns named "time" and "entity", sorted by entity and time.
    """
    settings = {"time": time, "entity": entity, "date_format": date_format, "decimal": decimal}
    reading = read(Path(path), ReadOptions.checked(settings | more, "read_table"))
    for message in reading.unread:
        warnings.warn(message, stacklevel=2)
    return reading.frame


def read(path: Path, options: ReadOptions) -> Reading:
    """Read the file or folder at `path` as the `options` say, and list what was left out."""
    reader = _read_folder if path.is_dir() else _read_file
    reading = reader(path, options)
    keys = [key for key in KEYS if key in reading.frame]
    return reading._replace(frame=sort_rows(reading.frame, keys))


def _read_folder(folder: Path, options: ReadOptions) -> Reading:
    visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    paths = [path for path in visible if _is_data_file(path)]
    if not paths:
        raise InputError(f"{folder} holds no CSV, TSV, Parquet or xlsx file.")
    strays = [path for path in visible if path not in paths]
    unread = [f"{path} is not a data file, and was not read." for path in strays]

    frames = []
    notes = []
    # Close in one file and CLOSE in another are one column, under the first spelling met.
    spellings: dict[str, str] = {}
    for path in paths:
        reading = _read_file(path, options)
        frame = reading.frame.rename(lambda name: spellings.setdefault(name_key(name), name))
        if "entity" not in frame:
            frame = frame.select(pl.lit(_asset_name(path)).alias("entity"), pl.all())
        frames.append(frame)
        _require_same_types(frame, path, frames[0], paths[0])
        notes += reading.notes[:1]
        unread += reading.unread
    combined = pl.concat(frames, how="diagonal_relaxed")
    return Reading(combined, notes[:_MOST_NOTES_PER_FOLDER], unread)


def _is_data_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES_IN_FOLDERS and path.is_file()


def _asset_name(path: Path) -> str:
    """AAPL, for AAPL.csv or AAPL.csv.gz."""
    if is_gzipped(path):
        return Path(path.stem).stem
    return path.stem


def _require_same_types(
    frame: pl.DataFrame, path: Path, first: pl.DataFrame, first_path: Path
) -> None:
    for column, dtype in frame.schema.items():
        expected = first.schema.get(column, dtype)
        if expected != dtype:
            raise InputError(
                f"{path}: column {column!r} holds {dtype}, but {expected} in {first_path.name}."
            )


def _read_file(path: Path, options: ReadOptions) -> Reading:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return Reading(read_company_facts(path), [], [])
    with naming(path):
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path, options)
        return _read_text_or_sheet(path, options)


def _read_parquet(path: Path, options: ReadOptions) -> Reading:
    try:
        frame = pl.read_parquet(path, glob=False)
        return Reading(name_keys(frame, options), [], [])
    except pl.exceptions.PolarsError as error:
        raise InputError(f"It is not a whole Parquet file: {error}") from error


def _read_text_or_sheet(path: Path, options: ReadOptions) -> Reading:
    cells = read_cells(path, options.encoding, options.sheet)
    layout = find_table(cells.grid, options.time, options.table or 1)
    body = layout.body
    if layout.entities:
        body = stack_entities(body, layout.entities)
        options = options.model_copy(update={"entity": "entity"})
    frame = name_keys(type_values(body, options, cells.semicolons), options)

    unread = []
    if layout.other_tables and options.table is None:
        n_tables = layout.other_tables + 1
        unread.append(
            f"{path} holds {n_tables} tables, and the first was read. Set `table` to choose."
        )
    return Reading(frame, layout.notes, unread)
