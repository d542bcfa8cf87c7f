"""pandas' many column types, as the few that polars has.

Boosters and splitters use this in forked processes, so a single column is converted without
polars' thread pool.
"""

import datetime as dt
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, cast

import numpy as np
import polars as pl

from quantboost.errors import InputError

# What pandas infers for objects that Arrow reads rightly as they are.
_PLAIN_OBJECTS = ("string", "floating", "integer", "boolean", "bytes", "time", "timedelta")
_AN_HOUR = dt.timedelta(hours=1)
_UNITS_WITHIN_A_DAY = ("h", "min", "s", "ms", "us", "ns")


def is_pandas(value: object) -> bool:
    """Whether `value` is a pandas object of any kind. Asking does not import pandas."""
    return any(kind.__module__.partition(".")[0] == "pandas" for kind in type(value).__mro__)


def frame_from_pandas(frame: Any, what: str) -> pl.DataFrame:
    """A pandas frame as polars. Named levels of its index become columns.

    Args:
        frame: The frame.
        what: How a message names it.
    """
    names = [column_name(label) for label in frame.columns]
    columns = [column for _, column in frame.items()]
    levels = {
        str(name): frame.index.get_level_values(position)
        for position, name in enumerate(frame.index.names)
        if name is not None and str(name) not in names
    }
    require_distinct(names, what)
    named = levels | dict(zip(names, columns, strict=True))
    return pl.DataFrame([series_from_pandas(column, name) for name, column in named.items()])


def column_name(label: Any) -> str:
    """A pandas column `label` as text. The levels of a tuple are joined, as in "close_mean"."""
    if isinstance(label, tuple):
        return "_".join(str(level) for level in label if level != "")
    return str(label)


def require_distinct(names: Iterable[str], what: str) -> None:
    """Raise an `InputError` if two of the column `names` of `what` are the same."""
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{what} has two columns of the same name, {name!r}. Keep one.")


def series_from_pandas(series: Any, name: str | None = None) -> pl.Series:
    """A pandas column as a polars one, in which NaN becomes null.

    Periods become their last days, intervals become text, and sparse columns become dense.

    Args:
        series: A series or an index.
        name: The result's name. Unset: its own.
    """
    import pandas as pd

    if name is None:
        name = "" if series.name is None else column_name(series.name)
    if not isinstance(series, pd.Series):
        series = pd.Series(series, dtype=series.dtype)
    try:
        return cast(pl.Series, pl.from_pandas(_plain(series, name))).alias(name)
    except InputError:
        raise
    except (TypeError, ValueError, ArithmeticError, NotImplementedError) as error:
        raise InputError(
            f"Column {name!r} mixes types, or holds one that cannot be used ({error}). Make it "
            "all numbers, all text or all dates, or drop it."
        ) from error


def period_ends(periods: Any) -> Any:
    """The last days of pandas periods, which stand for them. Shorter ones give their last moments.

    Args:
        periods: A `PeriodIndex`, or the `dt` of a series of periods.
    """
    ends = periods.to_timestamp(how="end")
    if periods.freq.rule_code in _UNITS_WITHIN_A_DAY:
        return ends
    return getattr(ends, "dt", ends).normalize()


def _plain(series: Any, name: str) -> Any:
    """The same values, in a type that Arrow and polars both read."""
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.SparseDtype):
        return _plain(series.sparse.to_dense(), name)
    if isinstance(dtype, pd.CategoricalDtype):
        return _plain_categories(series, name)
    if isinstance(dtype, pd.PeriodDtype):
        return period_ends(series.dt)
    if isinstance(dtype, pd.IntervalDtype):
        return _spelled(series)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _in_a_known_zone(series)
    if not isinstance(dtype, np.dtype):
        return series
    if dtype.kind == "O":
        return _plain_objects(series, name)
    if not dtype.isnative:  # as SAS and FITS files give them
        return series.astype(dtype.newbyteorder("="))
    return series


def _plain_categories(series: Any, name: str) -> Any:
    """Categories of text stay categories. Any others are replaced by their values."""
    categories = series.cat.categories
    if categories.inferred_type == "string":
        return series
    import pandas as pd

    values = _plain(category_values(categories), name)
    if values.dtype.kind in "iub":  # so that a missing value does not make floats of them
        values = values.convert_dtypes()
    return pd.Series(values.array.take(series.cat.codes.to_numpy(), allow_fill=True))


def category_values(categories: Any) -> Any:
    """Some pandas `categories` as a series. They are names, so a mix of types becomes text."""
    import pandas as pd

    values = pd.Series(categories)
    if categories.inferred_type in ("mixed", "mixed-integer"):
        return _spelled(values)
    return values


def _plain_objects(series: Any, name: str) -> Any:
    import pandas as pd
    import pyarrow as pa

    inferred = pd.api.types.infer_dtype(series, skipna=True)
    if inferred in _PLAIN_OBJECTS:
        return series
    present = series.dropna()
    kinds = set(map(type, present.to_numpy()))
    if not kinds:  # so that it fits numbers and text alike
        return pd.Series(pd.arrays.ArrowExtensionArray(pa.nulls(len(series))))
    if all(issubclass(kind, Real | Decimal) for kind in kinds):
        if kinds == {Decimal} and name == "entity":
            return _spelled(series)
        return pd.Series(series.to_numpy(np.float64, na_value=np.nan))
    if kinds == {dt.date}:
        return series
    if all(issubclass(kind, dt.date | np.datetime64) for kind in kinds):
        return _plain_times(series, present, dt.date in kinds, name)
    if kinds == {pd.Period}:
        return period_ends(pd.Series(pd.PeriodIndex(series)).dt)
    if kinds == {pd.Interval} or name == "entity":
        return _spelled(series)
    return series


def _plain_times(series: Any, present: Any, has_bare_dates: bool, name: str) -> Any:
    """Arrow would cut all times to the first one's type, and take naive ones for UTC."""
    import pandas as pd

    zones = {getattr(time, "tzinfo", None) for time in present.to_numpy()}
    if None in zones and len(zones) > 1:
        raise InputError(f"Column {name!r} mixes times with and without a zone. Give all one.")
    times = pd.to_datetime(series, utc=len(zones) > 1)
    # A bare date means the end of its day, so among clock times it cannot be taken for midnight.
    if has_bare_dates and not _are_midnights(times):
        raise InputError(f"Column {name!r} mixes bare dates with times of day. Use one kind.")
    return _plain(times, name)


def _in_a_known_zone(times: Any) -> Any:
    """polars has no zone for an offset such as +05:30. As in files, its midnights are dates."""
    zone = times.dt.tz
    if not isinstance(zone, dt.timezone) or not zone.utcoffset(None) % _AN_HOUR:
        return times
    if _are_midnights(times):
        return times.dt.tz_localize(None)
    return times.dt.tz_convert("UTC")


def _are_midnights(times: Any) -> bool:
    return bool(times.dt.normalize().equals(times))


def _spelled(series: Any) -> Any:
    """Each value as text, with 10001 and 10001.0 spelled alike."""
    import pandas as pd

    codes, distinct = pd.factorize(series)
    words = pd.array([name_text(value) for value in distinct], "string")
    return pd.Series(words.take(codes, allow_fill=True))


def name_text(value: Any) -> str:
    """A `value` that serves as a name, as text. 10001 and 10001.0 are spelled alike."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return str(value)
