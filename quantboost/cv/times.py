"""A user's times in any form, as arrays that sort in time order.

Nothing here may use polars' thread pool, which a forked process lacks.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.reading.from_pandas import is_pandas, series_from_pandas

A_MONTH = r"\d{4}-\d\d"
_A_DAY = np.timedelta64(1, "D")
_A_MICROSECOND = np.timedelta64(1, "us")


class Times(NamedTuple):
    """A column of times."""

    values: np.ndarray  # numbers or datetime64, in UTC if there is a zone
    zone: str | None = None

    @classmethod
    def of(cls, column: Any, name: str) -> Times:
        """Read a `column` of any library, in which nothing is missing. `name` is for messages."""
        times = _read(column, name)
        kind = times.values.dtype.kind
        if kind not in "iufM":
            raise InputError(f"{name} must hold dates or numbers, not {times.values.dtype}.")
        if kind in "fM" and (missing := np.isnan(times.values)).any():
            raise InputError(
                f"{name} is missing in {missing.sum():,} rows, first in row {missing.argmax()}. "
                "Leave out rows whose label has no span."
            )
        return times

    @property
    def are_dates(self) -> bool:
        """Whether they are dates or times of day, and not plain numbers."""
        return self.values.dtype.kind == "M"

    def on_the_clock(self) -> np.ndarray:
        """The times as the clocks of their zone show them."""
        if self.zone is None:
            return self.values
        import pandas as pd

        local = pd.DatetimeIndex(self.values, tz="UTC").tz_convert(self.zone)
        return local.tz_localize(None).to_numpy()

    def in_zone(self, zone: str | None) -> np.ndarray:
        """The values to compare with those of a `zone`. Naive times are taken to be of it."""
        if zone is None:
            return self.on_the_clock()
        if self.zone is not None:
            return self.values
        import pandas as pd

        first_pass = np.ones(len(self.values), bool)  # of an hour that comes twice
        local = pd.DatetimeIndex(self.values).tz_localize(zone, first_pass, "shift_forward")
        return local.tz_convert(None).to_numpy()

    def are_midnights(self) -> bool:
        """Whether all are midnights on their own clock, as bare dates are."""
        # The first one settles it for most times of day.
        for part in (Times(self.values[:1], self.zone), self):
            clock = part.on_the_clock()
            if (clock != clock.astype("datetime64[D]")).any():
                return False
        return True


def ends_beside(ends: Times, times: Times) -> np.ndarray:
    """The values of some `ends`, to compare with the `times` at which their spans start."""
    if ends.are_dates != times.are_dates:
        raise InputError("time and end must both be dates or both be numbers.")
    if not times.are_dates:
        return ends.values
    if ends.zone == times.zone and times.are_midnights():
        return ends.values
    if ends.are_midnights() and (ends.zone is None or times.are_midnights()):
        days = ends.on_the_clock()
        if not times.are_midnights():  # a bare date means the end of that day
            days = days + _A_DAY - _A_MICROSECOND
        return Times(days).in_zone(times.zone)
    if (ends.zone is None) != (times.zone is None):
        raise InputError("Only one of time and end has a time zone. Give both one, or neither.")
    return ends.values


def _read(column: Any, name: str) -> Times:
    dtype = getattr(column, "dtype", None)
    if not isinstance(column, pl.Series):
        if not is_pandas(column) or (isinstance(dtype, np.dtype) and dtype.kind != "O"):
            column = np.asarray(column)
            if column.dtype.kind not in "OUS":
                return Times(column)
        import pandas as pd

        column = series_from_pandas(pd.Series(column), name)
    if isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        column = _from_text(column.cast(pl.String).to_numpy(), name)
    return Times(column.to_numpy(), getattr(column.dtype, "time_zone", None))


def _from_text(text: np.ndarray, name: str) -> pl.Series:
    """Only ISO 8601, since telling other spellings apart needs polars' threads."""
    import pandas as pd

    codes, distinct = pd.factorize(text)
    distinct = pd.Index(distinct, dtype="string")
    in_utc = pd.to_datetime(distinct, format="ISO8601", utc=True, errors="coerce")
    if in_utc.hasnans:
        raise InputError(
            f"{name} must hold dates, numbers or ISO 8601 text, not "
            f"{distinct[in_utc.isna()][0]!r}. Convert it to dates."
        )
    try:
        times = pd.to_datetime(distinct, format="ISO8601")
    except ValueError:  # the offsets differ, as they do across a change of the clocks
        times = in_utc
    if distinct.str.fullmatch(A_MONTH).all():  # a month stands for its last day
        times += pd.offsets.MonthEnd()
    return series_from_pandas(times.take(codes, allow_fill=True, fill_value=pd.NaT), name)
