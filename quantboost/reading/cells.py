"""A text file or a worksheet as a grid of strings."""

import glob
import gzip
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.paths import is_gzipped

_GIB = 1 << 30
MAX_FILE_BYTES = 16 * _GIB
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
# DuckDB only splits lines into cells. Headers, types and comments are decided later.
_DIALECT = (
    "all_varchar = true, header = false, null_padding = true, strict_mode = false, comment = '', "
    "quote = '\"', escape = '\"', compression = $compression"
)
_SNIFF_QUERY = f"SELECT Delimiter, len(Columns) FROM sniff_csv($path, {_DIALECT})"
_READ_QUERY = (
    f"FROM read_csv($path, {_DIALECT}, auto_detect = false, parallel = false, "
    "delim = $separator, columns = $columns)"
)
_MAY_BE_ROUNDED = r"^-?(\d+\.\d+|0)$"


class Cells(NamedTuple):
    """All the cells of a file, as text."""

    grid: pl.DataFrame  # trimmed, with empty cells null and empty rows removed
    semicolons: bool  # such files come from places where a point may mark thousands


def read_cells(path: Path, encoding: str, sheet: int | str) -> Cells:
    """Split a file into cells, without interpreting any.

    Args:
        path: A workbook, going by its suffix, or else a text file, which may be gzipped.
        encoding: That of a text file.
        sheet: That of a workbook, by name or counted from 0.
    """
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"It is larger than {MAX_FILE_BYTES // _GIB} GiB. Convert it to Parquet.")
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        grid = _worksheet(path, sheet)
        separator = ""
    elif encoding == "utf-8":
        grid, separator = _text(path)
    else:
        grid, separator = _recoded_text(path, encoding)

    grid = grid.select(pl.all().str.strip_chars().replace("", None))
    if grid.width:
        grid = grid.filter(pl.any_horizontal(pl.all().is_not_null()))
    if grid.is_empty():
        raise InputError("It is empty. Export it again.")
    return Cells(grid, semicolons=separator == ";")


def _recoded_text(path: Path, encoding: str) -> tuple[pl.DataFrame, str]:
    """`_text` of a UTF-8 copy, as DuckDB would download an extension for most encodings."""
    opener: Any = gzip.open if is_gzipped(path) else open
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
    """The cells of a UTF-8 file, and the separator found between them."""
    import duckdb

    source = {
        "path": glob.escape(str(path.resolve())),  # DuckDB takes any path as a pattern
        "compression": "gzip" if is_gzipped(path) else "none",
    }
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            [(separator, width)] = database.execute(_SNIFF_QUERY, source).fetchall()
            # A spare column catches a row with too many fields, which would be cut short unseen.
            columns = {f"c{number}": "VARCHAR" for number in range(width + 1)}
            parameters = {**source, "separator": separator, "columns": columns}
            rows = database.sql(_READ_QUERY, params=parameters)
            return pl.DataFrame(rows), separator
    except duckdb.Error as error:
        if "utf-8" in str(error).lower():
            raise InputError(
                "It is not UTF-8 text. Save it as UTF-8, or set encoding, such as to 'cp1252' for "
                "a CSV from Excel or 'utf-16' for its Unicode text."
            ) from error
        reason = str(error).splitlines()[0]
        raise InputError(f"It cannot be read as a table: {reason}") from error


def _worksheet(path: Path, sheet: int | str) -> pl.DataFrame:
    import fastexcel

    try:
        workbook = fastexcel.read_excel(path)
        text = workbook.load_sheet(sheet, header_row=None, dtypes="string").to_polars()
        numbers = workbook.load_sheet(sheet, header_row=None, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"It cannot be read as a workbook: {reason}") from error

    # As text, numbers come rounded to nine decimals, so their digits are taken from the floats.
    columns = []
    for name in text.columns:
        is_rounded = pl.col(name).str.contains(_MAY_BE_ROUNDED) & numbers[name].is_not_null()
        in_full = numbers[name].cast(pl.String)
        columns.append(pl.when(is_rounded).then(in_full).otherwise(name).alias(name))
    return text.select(columns)
