"""One series of returns as a user hands it in: perhaps dated, unsorted, or with missing ends."""

import contextlib
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.panel.matrices import Matrix
from quantboost.reading.arrays import as_column, as_floats, as_number, require_same_order
from quantboost.reading.dates import read_spelled
from quantboost.reading.frame_times import as_times
from quantboost.reading.frames import require_complete, require_unique, to_polars
from quantboost.reading.from_pandas import is_pandas, series_from_pandas

_RETURNS = "The series of returns"


def returns_in_order(returns: Any, riskless: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each period's return and riskless return in time order, from the first return to the last.

    Args:
        returns: One column of simple returns, with or without dates.
        riskless: One number, or such a column.
    """
    times, values = _read(returns, _RETURNS)
    order = np.arange(len(values)) if times is None else times.arg_sort().to_numpy()
    known = np.flatnonzero(~np.isnan(values[order]))
    if not len(known):
        raise InputError(f"{_RETURNS} has no values.")
    rows = order[known[0] : known[-1] + 1]

    def reject(bad: np.ndarray, complaint: str, remedy: str) -> None:
        if bad.any():
            row = int(rows[bad.argmax()])
            place = f"in row {row}" if times is None else f"at {times[row]}"
            raise InputError(f"{complaint} {place} ({bad.sum():,} in all). {remedy}")

    kept = values[rows]
    # A gap may be a holiday, a day in cash or a lost crash, and each gives other figures.
    gap_remedy = "Drop those rows if the market was closed, or fill in 0 if nothing was held."
    reject(np.isnan(kept), "The return is missing", gap_remedy)
    reject(np.isinf(kept), "The return is infinite", "Correct it.")
    reject(kept < -1, "The return is below -100%", "Give simple returns as fractions.")

    if not _is_column(riskless):
        return kept, np.full(len(kept), as_number(riskless, "riskless"))
    rate_times, rates = _read(riskless, "riskless")
    if times is not None and rate_times is not None:
        dated = Matrix.of({"time": rate_times, "rate": rates}, "riskless return")
        rates = dated.single_series(times.gather(rows), "riskless return")
    elif len(rates) == len(values):
        require_same_order(returns=returns, riskless=riskless)
        rates = rates[rows]
    else:
        raise InputError(
            f"There are {len(values):,} returns but {len(rates):,} riskless ones. Give one for "
            "each, or give both dates."
        )
    reject(~np.isfinite(rates), "There is no finite riskless return", "Give each date's own.")
    return kept, rates


def _is_column(values: Any) -> bool:
    if isinstance(values, dict | pl.LazyFrame) or getattr(values, "ndim", 0) > 0:
        return True
    return isinstance(values, pl.DataFrame) or as_floats(values, "riskless").ndim > 0


def _read(series: Any, what: str) -> tuple[pl.Series | None, np.ndarray]:
    """Its times, if it has any, and its values, both in the order given."""
    times = None
    if isinstance(series, dict | pl.LazyFrame) or "time" in getattr(series, "columns", ()):
        table = to_polars(series, what)
        if "time" in table:
            times = as_times(table["time"], what)
        series = table.drop("time", strict=False)
    elif is_pandas(series) and hasattr(series, "iloc"):
        times = _index_times(series.index, what)
    values = as_column(series, what)
    if times is None:
        return None, values
    if times.has_nulls() or (np.diff(times.to_physical().to_numpy()) <= 0).any():
        require_complete(times.to_frame(), ["time"], what)
        require_unique(times.to_frame(), ["time"], what, "Give one return for each date.")
    return read_spelled(times), values


def _index_times(index: Any, what: str) -> pl.Series | None:
    """The dates in a pandas index, or None if it holds only row numbers or other labels."""
    found = []
    for level in range(index.nlevels):
        labels = series_from_pandas(index.get_level_values(level), "time")
        with contextlib.suppress(InputError):
            labels = read_spelled(as_times(labels, what))
            if labels.dtype.is_temporal() or index.names[level] == "time":
                found.append(labels)
    return found[0] if len(found) == 1 else None
