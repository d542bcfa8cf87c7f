"""A text file or a worksheet as a grid of strings."""

import glob
import gzip
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from quantboost.errors import InputError

MAX_FILE_BYTES = 16 << 30
_DIALECT = (
    "all_varchar = true, header = false, null_padding = true, strict_mode = false, comment = '', "
    "quote = '\"', escape = '\"', compression = $compression"
)


class Cells(NamedTuple):
    grid: pl.DataFrame  # trimmed, with empty cells null and empty rows removed
    semicolons: bool  # such files come from places where a point may mark thousands


def read_cells(path: Path, encoding: str, sheet: int | str) -> Cells:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"It is larger than {MAX_FILE_BYTES >> 30} GiB. Convert it to Parquet.")
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")
    if is_workbook:
        grid, separator = _worksheet(path, sheet), ""
    else:
        grid, separator = _text(path) if encoding == "utf-8" else _recoded_text(path, encoding)
    grid = grid.select(pl.all().str.strip_chars().replace("", None))
    if grid.width:
        grid = grid.filter(pl.any_horizontal(pl.all().is_not_null()))
    if grid.is_empty():
        raise InputError("It is empty. Export it again.")
    return Cells(grid, separator == ";")


def _recoded_text(path: Path, encoding: str) -> tuple[pl.DataFrame, str]:
    """DuckDB would have to download an extension for most encodings, cp1252 among them."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        try:
            with (
                opener(path, "rt", encoding=encoding) as text,
                copy.open("w", encoding="utf-8") as out,
            ):
                shutil.copyfileobj(text, out)
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"It cannot be read as {encoding} ({error}). Check `encoding`."
            ) from error
        return _text(copy)


def _text(path: Path) -> tuple[pl.DataFrame, str]:
    import duckdb

    compression = "gzip" if path.suffix.lower() == ".gz" else "none"
    options = {
        "path": glob.escape(str(path.resolve())),
        "compression": compression,
    }
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            sniffed = f"SELECT Delimiter, len(Columns) FROM sniff_csv($path, {_DIALECT})"
            [(separator, width)] = database.execute(sniffed, options).fetchall()
            # A spare column catches a row with too many fields, which would be cut short unseen.
            columns = {f"c{number}": "VARCHAR" for number in range(width + 1)}
            query = (
                f"FROM read_csv($path, {_DIALECT}, auto_detect = false, parallel = false, "
                "delim = $separator, columns = $columns)"
            )
            rows = database.sql(
                query, params={**options, "separator": separator, "columns": columns}
            )
            return pl.DataFrame(rows), separator
    except duckdb.Error as error:
        if "utf-8" in str(error).lower():
            raise InputError(
                "It is not UTF-8 text. Save it as UTF-8, or set encoding, such as to 'cp1252' for "
                "a CSV from Excel or 'utf-16' for its Unicode text."
            ) from error
        raise InputError(f"It cannot be read as a table: {str(error).splitlines()[0]}") from error


def _worksheet(path: Path, sheet: int | str) -> pl.DataFrame:
    import fastexcel

    try:
        workbook = fastexcel.read_excel(path)
        text = workbook.load_sheet(sheet, header_row=None, dtypes="string").to_polars()
        numbers = workbook.load_sheet(sheet, header_row=None, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"It cannot be read as a workbook: {str(error).splitlines()[0]}"
        ) from error
    # As text, numbers come rounded to nine decimals.
    return text.select(
        pl.when(pl.col(name).str.contains(r"^-?(\d+\.\d+|0)$") & numbers[name].is_not_null())
        .then(numbers[name].cast(pl.String))
        .otherwise(name)
        .alias(name)
        for name in text.columns
    )
