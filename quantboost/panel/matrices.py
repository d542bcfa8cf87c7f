"""Long or wide tables as matrices with a row per date and a column per asset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.kernels.compiled import exact_kernel
from quantboost.panel.calendar import index_times
from quantboost.reading.arrays import as_floats
from quantboost.reading.dates import drop_midnight, read_spelled
from quantboost.reading.frame_times import as_times, times_like
from quantboost.reading.frames import (
    KEYS,
    entity_text,
    require_columns,
    require_complete,
    require_unique,
    to_polars,
)
from quantboost.reading.from_pandas import (
    is_pandas,
    name_text,
    require_distinct,
    series_from_pandas,
)

MAX_CELLS = 400_000_000
_PANDAS_TIME_TYPES = ("datetime64", "datetime", "date", "period")
# A series of returns with more than this many dates for each of a calendar's, or fewer than one in
# so many, has another frequency. Weekends and holidays make less of a difference.
_MOST_DATES_PER_DATE = 2
# Entities count as coming in runs if the first rows' runs are longer than this on average.
_RUN_LENGTH = 4
_SAMPLE_SIZE = 1000


def empty_matrix(n_dates: int, n_assets: int) -> np.ndarray:
    """`n_dates` by `n_assets` of NaN, unless that is more than `MAX_CELLS`."""
    if n_dates * n_assets > MAX_CELLS:
        raise InputError(
            f"{n_dates:,} dates by {n_assets:,} assets is too many; the limit is {MAX_CELLS:,} "
            "cells."
        )
    return np.full((n_dates, n_assets), np.nan)


@dataclass(frozen=True)
class Matrix:
    """One number for each date and asset."""

    calendar: pl.Series  # sorted
    assets: list[str]
    values: np.ndarray  # NaN where there is none

    @classmethod
    def of(cls, table: Any, value: str) -> Matrix:
        """Make a matrix of a user's table.

        Args:
            table: A long one of entity, time and values, or a wide one with a column per asset
                and its dates in "time" or in a pandas index.
            value: What the numbers are, such as "weight". It names the table in messages, and
                picks the column if a long table has several.
        """
        what = f"The table of {value}s"
        if is_pandas(table) and hasattr(table, "iloc"):
            table = _with_named_keys(table.to_frame() if table.ndim == 1 else table, what)
            labels = table.columns.get_level_values(0)
            if not {"entity", "time"} & set(labels) and "entity" not in table.index.names:
                return cls._indexed_by_date(table, what)
            if "entity" not in (*labels, *table.index.names):
                require_distinct(map(str, table.columns), what)
                return cls._indexed_by_date(table.set_index("time"), what)
        frame = to_polars(table, what)
        require_columns(frame, ["time"], what)
        if "entity" in frame:
            return cls._long(frame, value, what)
        return cls._wide(frame["time"], frame.drop("time"), what)

    @classmethod
    def _indexed_by_date(cls, table: Any, what: str) -> Matrix:
        if table.index.nlevels > 1:
            raise InputError(
                f"{what} has an index of {table.index.nlevels} levels. Keep two, named entity and "
                "time."
            )
        return cls._wide(series_from_pandas(table.index, "time"), table, what)

    @classmethod
    def _long(cls, frame: pl.DataFrame, value: str, what: str) -> Matrix:
        others = frame.drop(KEYS).columns
        name = others[0] if len(others) == 1 else value
        require_columns(frame, [name], what)
        frame = frame.with_columns(_times(frame["time"], what))
        require_complete(frame, KEYS, what)
        calendar, rows = index_times(frame["time"])
        assets, columns = _index_entities(entity_text(frame["entity"]))
        values = empty_matrix(len(calendar), len(assets))
        numbers = _numbers(frame[name].to_frame(), what)[:, 0]

        # numba would compile the kernel again for each mix of strided and read-only arrays.
        inputs = [np.require(each, requirements=["C", "W"]) for each in (rows, columns, numbers)]
        seen = np.zeros(values.shape, bool)
        has_duplicates = _scatter(*inputs, seen, values)
        if has_duplicates:
            require_unique(frame, KEYS, what)
        return cls(calendar, assets.to_list(), values)._checked(what)

    @classmethod
    def _wide(cls, times: pl.Series, table: Any, what: str) -> Matrix:
        times = _times(times.alias("time"), what)
        require_complete(times.to_frame(), ["time"], what)
        require_unique(times.to_frame(), ["time"], what)
        assets = _asset_names(table.columns)
        require_distinct(assets, what)
        values = _numbers(table, what)
        if not times.is_sorted():
            order = times.arg_sort().to_numpy()
            times = times[order]
            values = values[order]
        return cls(times, assets, values)._checked(what)

    def _checked(self, what: str) -> Matrix:
        if not self.values.size:
            raise InputError(f"{what} is empty.")
        self.reject(np.isinf(self.values), f"{what} is infinite", "Correct it or leave it missing.")
        return self

    def reject(self, bad: np.ndarray, complaint: str, remedy: str) -> None:
        """Raise an error that names the first bad cell, if there is one.

        Args:
            bad: A flag for each of the values.
            complaint: The start of a sentence, which the cell's asset and date complete.
            remedy: A sentence that says what to do.
        """
        if bad.any():
            date, asset = np.argwhere(bad)[0]
            raise InputError(
                f"{complaint} for {self.assets[asset]!r} at {self.calendar[int(date)]}. {remedy}"
            )

    def timed_like(self, calendar: pl.Series, value: str) -> Matrix:
        """The same, with times of another table's type.

        Args:
            calendar: That table's times.
            value: What the numbers are, as for `of`.
        """
        times = times_like(self.calendar, calendar, f"The table of {value}s")
        return Matrix(times, self.assets, self.values)

    def single_series(self, calendar: pl.Series, value: str) -> np.ndarray:
        """Its one return for each date of a calendar, or NaN.

        Args:
            calendar: Sorted times. A return over a longer or shorter period than theirs would be
                far from the right size, so another frequency is refused.
            value: What the returns are, as for `of`.
        """
        what = f"The table of {value}s"
        returns = np.fmax.reduce(self.values, axis=1)
        if (returns > np.fmin.reduce(self.values, axis=1)).any():
            raise InputError(f"{what} has {len(self.assets):,} different columns. Give one.")
        is_known = ~np.isnan(returns)
        times = self.timed_like(calendar, value).calendar.filter(is_known)
        own = Matrix(times, [value], returns[is_known, None])
        matched = own.on(calendar, own.assets)[:, 0]
        if np.isnan(matched).all():
            raise InputError(f"{what} has no value for any of the dates. Give each date's own.")

        n_given = int(times.is_between(calendar[0], calendar[-1]).sum())
        n_wanted = int(calendar.is_between(times[0], times[-1]).sum())
        if max(n_given, n_wanted) > _MOST_DATES_PER_DATE * min(n_given, n_wanted):
            raise InputError(
                f"{what} has {n_given:,} dates where the returns have {n_wanted:,}. Give it at "
                "their frequency, compounded over each of their periods."
            )
        return matched

    def on(self, calendar: pl.Series, assets: list[str]) -> np.ndarray:
        """The values on another sorted `calendar` and list of `assets`, with NaN for the new."""
        if calendar.dtype != self.calendar.dtype:
            return self.timed_like(calendar, "value").on(calendar, assets)
        if assets == self.assets and calendar.equals(self.calendar):
            return np.ascontiguousarray(self.values)
        result = empty_matrix(len(calendar), len(assets))

        from_rows = self.calendar.is_in(calendar.implode()).to_numpy()
        to_rows = calendar.search_sorted(self.calendar.filter(from_rows)).to_numpy()

        column_of = {name: column for column, name in enumerate(assets)}
        from_columns = np.flatnonzero([name in column_of for name in self.assets])
        to_columns = np.array([column_of[self.assets[k]] for k in from_columns], np.intp)

        result[np.ix_(to_rows, to_columns)] = self.values[np.ix_(from_rows, from_columns)]
        return result

    def to_long(self, value: str) -> pl.DataFrame:
        """Rows of entity, time and a column named `value`, for the cells that are not NaN."""
        dates, assets = np.nonzero(~np.isnan(self.values))
        return pl.DataFrame(
            {
                "entity": pl.Series(self.assets).gather(assets),
                "time": self.calendar.gather(dates),
                value: self.values[dates, assets],
            }
        )


def _with_named_keys(table: Any, what: str) -> Any:
    """A pandas frame in whose index only the entity and the time have names."""
    names = list(table.index.names)
    lacking = [key for key in KEYS if key not in table.columns.get_level_values(0)]
    if len(names) == len(lacking) == len(KEYS) and set(names) != set(KEYS):
        return table.rename_axis(_name_levels(table.index.levels, what))
    if len(names) == 1 and names[0] not in KEYS and lacking == ["time"]:
        is_dated = table.index.inferred_type in _PANDAS_TIME_TYPES
        return table.rename_axis("time") if is_dated else table
    if "time" in lacking and "time" not in names:
        return table
    return table.rename_axis([name if name in KEYS else None for name in names])


def _asset_names(labels: Any) -> list[str]:
    """A wide table's column labels as text. Of ("Close", "IBM"), the level that names assets."""
    for level in reversed(range(getattr(labels, "nlevels", 0))):
        if (names := labels.get_level_values(level)).is_unique:
            return [name_text(name) for name in names]
    return [name_text(name) for name in labels]


def _name_levels(levels: Any, what: str) -> list[str]:
    """Which level of a pandas index, such as `stack` leaves, is the entity and which the time."""
    is_time = [
        level.name == "time" or level.inferred_type in _PANDAS_TIME_TYPES for level in levels
    ]
    if sum(is_time) != 1:
        raise InputError(f"{what} has an index of two levels. Name them entity and time.")
    return ["time" if each else "entity" for each in is_time]


def _index_entities(entity: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The sorted names, and each row's position among them."""
    sample = entity.head(_SAMPLE_SIZE)
    comes_in_runs = len(sample) > _RUN_LENGTH * len(sample.rle())
    if comes_in_runs:  # then one look-up serves a whole run
        runs = entity.rle().struct.unnest()
        names, positions = _index_entities(runs["value"])
        return names, np.repeat(positions, runs["len"].to_numpy())
    names = entity.unique().sort()
    codes = entity.cast(pl.Enum(names)).to_physical()
    return names, codes.cast(pl.Int32).to_numpy()


@exact_kernel
def _scatter(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, seen: np.ndarray, out: np.ndarray
) -> bool:
    """Fill the cells, and say whether any was filled twice."""
    repeated = False
    for i in range(len(values)):
        row = rows[i]
        column = columns[i]
        repeated |= seen[row, column]
        out[row, column] = values[i]
        seen[row, column] = True
    return repeated


def _times(times: pl.Series, what: str) -> pl.Series:
    """Times in one type for each kind, so that two tables' calendars can be compared."""
    times = read_spelled(as_times(times, what))
    if times.dtype.is_integer():
        return times.cast(pl.Int64)
    times = drop_midnight(times)
    if isinstance(times.dtype, pl.Datetime):
        return times.dt.cast_time_unit("us")
    return times


def _numbers(table: Any, what: str) -> np.ndarray:
    remedy = "Name its dates time, and if it is long, its assets entity."
    return as_floats(table, what, remedy)
