"""Reading a worksheet's cells."""

from pathlib import Path
from typing import Any

import polars as pl

from quantboost.errors import InputError, suggest
from quantboost.reading.cells import Cells, trimmed
from quantboost.reading.options import ReadOptions
from quantboost.reading.paths import require_within_limit

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DAY_OF_BARE_TIMES = "1899-12-31 "
_MAY_BE_THOUSANDS = r"^(-?[1-9]\d{0,2}\.\d{3})$"
_MAY_BE_ROUNDED = r"^-?(\d+\.\d+|0)$"


def read_worksheet(path: Path, options: ReadOptions) -> Cells:
    """The cells of the workbook at `path`, from the sheet and the row that the `options` say."""
    import fastexcel

    require_within_limit(path.stat().st_size)
    try:
        workbook = fastexcel.read_excel(path)
        sheet = _sheet_name(workbook.sheet_names, options.sheet)
        grid = _cells(workbook, sheet, options.decimal)
        others = workbook.sheet_names[1:] if options.sheet is None else []
        if not any(workbook.load_sheet(name, header_row=None).height for name in others):
            others = []
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"It cannot be read as a workbook ({reason}). Some vendors give text files this "
            "suffix: if it is one, rename it to .csv."
        ) from error
    return Cells(trimmed(grid[options.skip_rows or 0 :]), other_sheets=others)


def _sheet_name(names: list[str], sheet: int | str | None) -> str:
    if isinstance(sheet, str) and sheet in names:
        return sheet
    number = str(sheet or 0)  # the command line gives a number as text
    if number.isdecimal() and int(number) < len(names):
        return names[int(number)]
    raise InputError(f"It has no sheet {sheet!r}. {suggest(number, names)}")


def _cells(workbook: Any, sheet: str, decimal: str | None) -> pl.DataFrame:
    def load(dtype: str) -> pl.DataFrame:
        # Unless told to skip none, it skips the empty rows at the top.
        return workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    text = load("string")
    numbers = load("float")
    # As text, numbers come rounded to nine decimals, so their digits are taken from the floats.
    columns = []
    for name in text.columns:
        is_rounded = pl.col(name).str.contains(_MAY_BE_ROUNDED) & numbers[name].is_not_null()
        in_full = numbers[name].cast(pl.String)
        columns.append(pl.when(is_rounded).then(in_full).otherwise(name).alias(name))
    text = text.select(columns).select(pl.all().str.strip_prefix(_DAY_OF_BARE_TIMES))
    has_comma = pl.any_horizontal(pl.all().str.contains(r"\d,\d")).any()
    if decimal != "," and not (text.width and text.select(has_comma).item()):
        return text

    # A true number's point must not be taken for a mark of thousands, as one in text may be.
    pattern, plain = (r"\.", ",") if decimal == "," else (_MAY_BE_THOUSANDS, "${1}0")
    is_number = load("boolean")  # which only true numbers can be read as
    return text.with_columns(
        cells.str.replace(pattern, plain).zip_with(is_number[cells.name].is_not_null(), cells)
        for cells in text
    )
