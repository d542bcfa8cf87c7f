"""Laying a table's rows on its calendar, and reading its columns in that order."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.panel.codes import require_no_codes
from quantboost.panel.columns import DATE, ROW, MarketColumns
from quantboost.reading.frames import KEYS, describe_row, entity_text, require_unique
from quantboost.reading.keys import sort_rows
from quantboost.reading.names import find_column

MAX_PANEL_ROWS = 200_000_000


@dataclass(frozen=True)
class CalendarRows:
    """A table's rows, arranged so that within an entity a shift by rows is a shift by dates.

    Methods that read a column take its `name`, in any letter case, and for their messages the
    `setting` in which the user wrote it.

    Attributes:
        frame: A row for every date from an entity's first to its last, in that order.
        source: The rows as given, which the frame's ROW points into.
        calendar: The sorted dates, which the frame's DATE points into.
        market: What the source's columns mean.
    """

    frame: pl.DataFrame
    source: pl.DataFrame
    calendar: pl.Series
    market: MarketColumns

    @property
    def has_returns(self) -> bool:
        """Whether a column of prices or of returns is declared."""
        return bool(self.market.price or self.market.returns)

    def column(self, name: str, setting: str) -> pl.Series:
        """The source's column `name` on the frame's rows, with NaN as null."""
        found = find_column(name, self.source.columns, setting)
        values = self.source[found].gather(self.frame[ROW])
        if values.dtype.is_float():
            return values.fill_nan(None)
        return values

    def numbers(self, name: str, setting: str) -> pl.Series:
        """The column `name` as floats, none of which may be infinite."""
        values = self.column(name, setting)
        if not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
            raise InputError(f"{setting}: column {name!r} holds {values.dtype}, not numbers.")
        if not values.dtype.is_float():
            values = values.cast(pl.Float64)
        self.reject(
            values.is_infinite(),
            f"{setting}: column {name!r} is infinite",
            "Correct it or leave it empty.",
        )
        return values

    def fractions(self, name: str, setting: str) -> pl.Series:
        """The column `name` as fractions, from the unit that the market's returns are in."""
        values = self.numbers(name, setting).cast(pl.Float64)
        if self.market.return_unit == "percent":
            return values / 100
        return values

    def simple_returns(self, name: str, setting: str) -> pl.Series:
        """The column `name`, read as the market's returns are, each ending at its row's date."""
        values = self.fractions(name, setting)
        if self.market.return_type == "log":
            values = values.exp() - 1
        self.require_possible(values, name, setting)
        return self.at_their_ends(values)

    def require_possible(self, simple: pl.Series, name: str, setting: str) -> None:
        """Refuse the `simple` returns made of the column `name`, if one cannot be a real return."""
        what = f"{setting}: column {name!r}"
        require_no_codes(self.frame["entity"], self.column(name, setting), simple, what)
        is_impossible = simple < -1
        remedy = "Correct it. If it is a code for a missing return, list it in `missing`."
        if self.market.return_unit == "fraction" and simple.filter(is_impossible).n_unique() > 1:
            remedy = (
                "If all the returns are in percent or in logarithms, set return_unit or "
                "return_type. If these are codes for missing returns, list them in `missing`."
            )
        self.reject(is_impossible, f"{setting}: the return is below -100%", remedy)

    def returns_by_date(self, name: str, setting: str) -> np.ndarray:
        """The column `name`, which holds one return for all entities, on each date. NaN if none."""
        rows = self.frame.select(DATE, value=self.simple_returns(name, setting))
        means = rows.group_by(DATE).agg(pl.col("value").mean())
        by_date = np.full(len(self.calendar), np.nan)
        by_date[means[DATE].to_numpy()] = means["value"].to_numpy()
        return by_date

    def at_their_ends(self, returns: pl.Series) -> pl.Series:
        """Move `returns` to the dates on which they end, if the market gives them ahead."""
        if not self.market.returns_ahead:
            return returns
        values = self.frame.select("entity", value=returns)
        return values.select(pl.col("value").shift().over("entity")).to_series()

    def reject(self, bad: pl.Series, complaint: str, remedy: str) -> None:
        """Raise an error that names the first bad row, if there is one.

        Args:
            bad: A flag for each of the frame's rows.
            complaint: The start of a sentence, which the row's entity and time complete.
            remedy: A sentence that says what to do.
        """
        if bad.any():
            first = bad.arg_true()[0]
            example = describe_row(self.frame.select(KEYS).row(first, named=True))
            raise InputError(f"{complaint} at {example} ({bad.sum():,} rows in all). {remedy}")


def fill_dates(
    source: pl.DataFrame,
    calendar: pl.Series,
    positions: pl.Series,
    is_open: np.ndarray,
    returns_ahead: bool,
) -> pl.DataFrame:
    """The source's rows, and one for every other open date from each entity's first to its last.

    Args:
        source: Rows with an entity and a time, in any order.
        calendar: Their sorted distinct times.
        positions: Each row's position in that calendar.
        is_open: Whether the market was open at each of those times.
        returns_ahead: Add an open date after each entity's last, for its last return to end on.

    Returns:
        Entity, time, DATE and ROW, sorted by entity and time.
    """
    keys = source.select(entity_text(source["entity"]), positions.alias(DATE)).with_row_index(ROW)
    keys = sort_rows(keys, ["entity", DATE])
    entity = keys["entity"].rle_id().to_numpy()
    date = keys[DATE].to_numpy().astype(np.int64)
    # Once sorted, duplicates are neighbours. The slower search only words the message.
    if ((entity[1:] == entity[:-1]) & (date[1:] == date[:-1])).any():
        require_unique(source, KEYS, "The data")

    first_rows = np.flatnonzero(np.diff(entity, prepend=-1))
    last_rows = np.append(first_rows[1:], len(entity)) - 1
    first_dates = date[first_rows]
    last_dates = date[last_rows]
    if returns_ahead:
        following = np.append(np.flatnonzero(is_open), len(calendar) - 1)
        last_dates = following[np.searchsorted(following[:-1], last_dates, "right")]
    lengths = last_dates - first_dates + 1
    n_rows = lengths.sum()
    if n_rows > MAX_PANEL_ROWS:
        raise InputError(
            f"{len(lengths):,} entities on {len(calendar):,} distinct times make {n_rows:,} "
            f"rows; the limit is {MAX_PANEL_ROWS:,}. Round the times to a common calendar."
        )

    # In the result, an entity's row for a date is number `offset + date`.
    starts = np.cumsum(lengths) - lengths
    offsets = starts - first_dates
    all_dates = np.arange(n_rows) - np.repeat(offsets, lengths)
    source_rows = np.full(n_rows, -1)
    source_rows[offsets[entity] + date] = keys[ROW].to_numpy()
    frame = pl.DataFrame(
        {
            "entity": keys["entity"].gather(np.repeat(first_rows, lengths)),
            "time": calendar.gather(all_dates),
            DATE: all_dates.astype(np.int32),
            ROW: pl.Series(source_rows).cast(pl.UInt32, strict=False),  # -1 becomes null
        }
    )
    if is_open.all():
        return frame
    return frame.filter(is_open[all_dates] | (source_rows >= 0))
