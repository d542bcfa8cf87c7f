"""Long or wide tables as matrices with a row per date and a column per asset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.kernels.compiled import exact_kernel
from quantboost.panel.calendar import index_times
from quantboost.reading.dates import parse_times, read_spelled
from quantboost.reading.frames import (
    KEYS,
    entity_text,
    is_pandas,
    period_ends,
    require_columns,
    require_complete,
    require_unique,
    series_from_pandas,
    to_polars,
)

MAX_CELLS = 400_000_000
_TIME_TYPES = ("datetime64", "datetime", "date", "period")


def empty_matrix(n_dates: int, n_assets: int) -> np.ndarray:
    if n_dates * n_assets > MAX_CELLS:
        raise InputError(
            f"{n_dates:,} dates by {n_assets:,} assets is too many; the limit is {MAX_CELLS:,} "
            "cells."
        )
    return np.full((n_dates, n_assets), np.nan)


@dataclass(frozen=True)
class Matrix:
    calendar: pl.Series  # sorted
    assets: list[str]
    values: np.ndarray  # NaN where there is none

    @classmethod
    def of(cls, table: Any, value: str) -> "Matrix":
        """From a long frame of entity, time and `value`, or a wide one indexed by date."""
        what = f"The table of {value}s"
        if is_pandas(table) and table.index.nlevels == 2 and "entity" not in table.index.names:
            table = table.rename_axis(_name_levels(table.index.levels, what))
        if (
            is_pandas(table)
            and "entity" not in [*table.index.names, *getattr(table, "columns", [])]
            and "time" not in table
        ):
            table = table.to_frame() if table.ndim == 1 else table
            index = (
                period_ends(table.index) if hasattr(table.index, "to_timestamp") else table.index
            )
            return cls._wide(
                series_from_pandas(index.to_series()), list(table.columns), table, what
            )
        frame = to_polars(table, what)
        require_columns(frame, ["time"], what)
        if "entity" not in frame:
            return cls._wide(frame["time"], frame.drop("time").columns, frame.drop("time"), what)
        others = frame.drop(KEYS).columns
        column = others[0] if len(others) == 1 else value
        require_columns(frame, [column], what)
        require_complete(frame, KEYS, what)
        calendar, dates = index_times(_times(frame["time"]))
        assets, columns = _index_entities(entity_text(frame["entity"]))
        values, numbers = empty_matrix(len(calendar), len(assets)), frame[column].to_frame()
        inputs = (
            np.require(each, requirements=["C", "W"])
            for each in (dates, columns, _numbers(numbers, what)[:, 0])
        )
        if _scatter(*inputs, np.zeros(values.shape, bool), values):
            require_unique(frame, KEYS, what)
        return cls(calendar, assets.to_list(), values)._checked(what)

    @classmethod
    def _wide(cls, times: pl.Series, columns: list[Any], table: Any, what: str) -> "Matrix":
        keys, assets = _times(times.alias("time")).to_frame(), [str(name) for name in columns]
        require_complete(keys, ["time"], what)
        require_unique(keys, ["time"], what)
        if len(set(assets)) < len(assets):
            raise InputError(f"{what} has two columns of the same name. Keep one.")
        order = slice(None) if keys["time"].is_sorted() else keys["time"].arg_sort().to_numpy()
        return cls(keys["time"][order], assets, _numbers(table, what)[order])._checked(what)

    def _checked(self, what: str) -> "Matrix":
        if not self.values.size:
            raise InputError(f"{what} is empty.")
        self.reject(np.isinf(self.values), f"{what} is infinite", "Correct it or leave it missing.")
        return self

    def reject(self, bad: np.ndarray, complaint: str, remedy: str) -> None:
        if bad.any():
            date, asset = np.argwhere(bad)[0]
            raise InputError(
                f"{complaint} for {self.assets[asset]!r} at {self.calendar[int(date)]}. {remedy}"
            )

    def require_same_times(self, calendar: pl.Series) -> None:
        if calendar.dtype != self.calendar.dtype:
            raise InputError(
                f"One table's times are {calendar.dtype} and another's {self.calendar.dtype}. "
                "Use one kind."
            )

    def on(self, calendar: pl.Series, assets: list[str]) -> np.ndarray:
        """The values on another calendar and list of assets."""
        self.require_same_times(calendar)
        if assets == self.assets and calendar.equals(self.calendar):
            return np.ascontiguousarray(self.values)
        result, column_of = (
            empty_matrix(len(calendar), len(assets)),
            {name: k for k, name in enumerate(assets)},
        )
        shared = self.calendar.is_in(calendar.implode()).to_numpy()
        columns = np.flatnonzero([name in column_of for name in self.assets])
        places = np.array([column_of[self.assets[k]] for k in columns], np.intp)
        rows = calendar.search_sorted(self.calendar.filter(shared)).to_numpy()
        result[np.ix_(rows, places)] = self.values[np.ix_(shared, columns)]
        return result

    def to_long(self, value: str) -> pl.DataFrame:
        dates, assets = np.nonzero(~np.isnan(self.values))
        return pl.DataFrame(
            {
                "entity": pl.Series(self.assets).gather(assets),
                "time": self.calendar.gather(dates),
                value: self.values[dates, assets],
            }
        )


def _name_levels(levels: Any, what: str) -> list[str]:
    """Which level of a pandas index, such as `stack` leaves, is the entity and which the time."""
    is_time = [level.name == "time" or level.inferred_type in _TIME_TYPES for level in levels]
    if sum(is_time) != 1:
        raise InputError(f"{what} has an index of two levels. Name them entity and time.")
    return ["time" if each else "entity" for each in is_time]


def _index_entities(entity: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The sorted names, and each row's position among them."""
    head = entity.head(1000)
    if 4 * len(head.rle()) < len(head):  # in runs, each name is looked up once
        runs = entity.rle().struct.unnest()
        names, codes = _index_entities(runs["value"])
        return names, np.repeat(codes, runs["len"].to_numpy())
    names = entity.unique().sort()
    return names, entity.cast(pl.Enum(names)).to_physical().cast(pl.Int32).to_numpy()


@exact_kernel
def _scatter(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, seen: np.ndarray, out: np.ndarray
) -> bool:
    """Fill the cells, and say whether any was filled twice."""
    repeated = False
    for i in range(len(values)):
        repeated |= seen[rows[i], columns[i]]
        out[rows[i], columns[i]], seen[rows[i], columns[i]] = values[i], True
    return repeated


def _times(times: pl.Series) -> pl.Series:
    times = read_spelled(times)
    if times.dtype.is_numeric():
        return times.cast(pl.Int64) if times.dtype.is_integer() else times
    times = parse_times(times)
    return times.dt.cast_time_unit("us") if isinstance(times.dtype, pl.Datetime) else times


def _numbers(table: Any, what: str) -> np.ndarray:
    try:
        return (
            table.to_numpy(np.float64, na_value=np.nan)
            if is_pandas(table)
            else table.cast(pl.Float64).to_numpy()
        )
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{what} must hold numbers. If it is long, name its columns entity and time."
        ) from error
