"""The formats whose columns have types already: Parquet, Feather, Stata and SAS."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.frames import to_polars
from quantboost.reading.paths import suffix_of

_STATA_FIRST_YEAR = 1960
_MONTHS_A_YEAR = 12
_MONTHS_IN_STATA_PERIODS = (1, 3, 6)


class _Format(NamedTuple):
    name: str
    read: Callable[[Path], pl.DataFrame]


def _parquet(path: Path) -> pl.DataFrame:
    frame = pl.read_parquet(path, glob=False, hive_partitioning=False)
    return _without_pandas_types(frame)


def _feather(path: Path) -> pl.DataFrame:
    from pyarrow import ipc

    with path.open("rb") as file:
        return _without_pandas_types(pl.DataFrame(ipc.open_file(file).read_all()))


def _without_pandas_types(frame: pl.DataFrame) -> pl.DataFrame:
    """Periods and intervals are saved in types that only pandas can make sense of."""
    own = [column for column in frame if isinstance(column.dtype, pl.BaseExtension)]
    if not own:
        return frame
    import pandas as pd

    saved = io.BytesIO()
    pl.DataFrame(own).write_parquet(saved)
    return frame.with_columns(to_polars(pd.read_parquet(saved)))


def _stata(path: Path) -> pl.DataFrame:
    import pandas as pd

    frame = to_polars(pd.read_stata(path))
    times = frame.select(pl.selectors.datetime())
    begun = [column.name for column in times if (column.dt.day() == 1).all()]
    if not begun:
        return _without_blanks(frame)
    counts = to_polars(pd.read_stata(path, columns=begun, convert_dates=False))
    ends = [_stata_period_ends(frame[name], counts[name]) for name in begun]
    return _without_blanks(frame.with_columns(ends))


def _stata_period_ends(first_days: pl.Series, counts: pl.Series) -> pl.Series:
    """pandas gives a period's first day, and only Stata's own `counts` tell it from that day."""
    year = first_days.dt.year()
    months = (year - _STATA_FIRST_YEAR) * _MONTHS_A_YEAR + first_days.dt.month() - 1
    counts = counts.cast(pl.Float64)
    fits = {length: counts * length == months for length in _MONTHS_IN_STATA_PERIODS}
    fits[_MONTHS_A_YEAR] = counts == year
    for length, is_right in fits.items():
        if is_right.all():
            return first_days.dt.offset_by(f"{length - 1}mo").dt.month_end()
    return first_days


def _sas(path: Path) -> pl.DataFrame:
    try:
        import pyreadstat
    except ImportError as error:
        raise InputError('SAS files need an extra: pip install "quantboost[sas]".') from error

    read = pyreadstat.read_xport if suffix_of(path) == ".xpt" else pyreadstat.read_sas7bdat
    return _without_blanks(read(str(path), output_format="polars")[0])


def _without_blanks(frame: pl.DataFrame) -> pl.DataFrame:
    """Stata and SAS write missing text as an empty string."""
    return frame.with_columns(pl.col(pl.String).replace("", None))


FORMATS = {
    ".parquet": _Format("Parquet", _parquet),
    ".pq": _Format("Parquet", _parquet),
    ".feather": _Format("Feather", _feather),
    ".ftr": _Format("Feather", _feather),
    ".arrow": _Format("Feather", _feather),
    ".dta": _Format("Stata", _stata),
    ".sas7bdat": _Format("SAS", _sas),
    ".xpt": _Format("SAS", _sas),
}
# Named so that nobody is told to look for their encoding. A pickle would also run code.
UNREAD_FORMATS = (
    *(".pkl", ".pickle", ".h5", ".hdf5", ".npy", ".npz", ".mat", ".rds", ".rda", ".rdata"),
    *(".sav", ".orc", ".avro", ".db", ".sqlite", ".duckdb", ".tar", ".tgz", ".7z", ".rar"),
)


def read_binary(path: Path) -> pl.DataFrame:
    """The table in the file at `path`, whose suffix is one of the `FORMATS`. Hive gives none."""
    name, read = FORMATS[suffix_of(path) or ".parquet"]
    try:
        return read(path)
    except InputError, MemoryError, PermissionError:
        raise
    except Exception as error:  # these libraries raise every kind for a damaged file
        raise InputError(f"It is not a whole {name} file: {error}") from error
