"""Reading the files that people have into typed frames."""

import warnings
from pathlib import Path
from typing import Any

import polars as pl

from quantboost.reading.entities import second_spellings
from quantboost.reading.filings import read_company_facts
from quantboost.reading.folders import ARCHIVE, read_archive, read_folder
from quantboost.reading.frames import KEYS
from quantboost.reading.keys import sort_rows
from quantboost.reading.one_file import Reading, read_file
from quantboost.reading.options import ReadOptions
from quantboost.reading.paths import naming, suffix_of


def read_table(
    path: str | Path,
    *,
    time: str | None = None,
    entity: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    **more: Any,
) -> pl.DataFrame:
    """Read a text, Excel, Parquet, Feather, Stata or SAS file, or a folder or zip of them.

    Args:
        path: A file, whose suffix gives its format, or a folder. A JSON file is SEC company facts.
        time: The column of dates, in any letter case. By default, one with a usual name.
        entity: The column of identifiers, in any letter case. In a folder it defaults to each
            file's name.
        date_format: A pattern such as "%d/%m/%Y", or "excel", "unix" or "number".
        decimal: The decimal mark, "." or ",".
        **more: Any other setting in docs/files.md, such as wide, missing, separator or skip_rows.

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
    if suffix_of(path) == ".json":
        return Reading(sort_rows(read_company_facts(path), KEYS), [], [])
    reader = read_archive if suffix_of(path) == ARCHIVE else read_file
    with naming(path):
        frame, notes, unread = (read_folder if path.is_dir() else reader)(path, options)
    # Actions and spells are too sparse to show it, and are matched with the data instead.
    if "entity" in frame and "time" in frame and not options.finds_entity:
        unread += second_spellings(frame)
    keys = [key for key in KEYS if key in frame]
    return Reading(sort_rows(frame, keys), notes, [f"{path}: {each}" for each in unread])
