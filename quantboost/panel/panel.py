"""A market's rows on its calendar, with returns, delistings and index membership worked out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.panel.columns import DATE, DELISTED, IDLE, LISTED, MEMBER, ROW, MarketColumns
from quantboost.panel.endings import find_endings
from quantboost.panel.open_dates import open_dates, opening_date
from quantboost.panel.quotes import idle_rows, quoted_rows, with_unsigned_price
from quantboost.panel.returns import with_returns
from quantboost.panel.rows import CalendarRows, fill_dates
from quantboost.panel.universe import is_member
from quantboost.reading.frames import KEYS, require_columns, require_complete, require_unique

LONE_ASSET = "asset"  # the entity of a table that names none


@dataclass(frozen=True)
class Panel(CalendarRows):
    """A market's `CalendarRows`, whose frame also holds the columns that columns.py describes.

    Attributes:
        closed: The time and number of prices of each of the source's dates that is left out of the
            calendar, because almost nothing traded on it.
        endings: How each entity's data ends, as `find_endings` gives it.
    """

    closed: pl.DataFrame
    endings: pl.DataFrame

    @classmethod
    def build(
        cls,
        source: pl.DataFrame,
        market: MarketColumns,
        actions: pl.DataFrame | None = None,
        spells: pl.DataFrame | None = None,
    ) -> Panel:
        """Check a table and make a panel of it.

        Args:
            source: A row for each entity and time, in any order. Without a column of entities it
                is one asset.
            market: What its columns mean.
            actions: Splits, dividends and corrected prices, as `apply_actions` takes them.
            spells: When each entity was in the universe, as `is_member` takes them. By default,
                whenever it was listed.
        """
        source = with_unsigned_price(_with_complete_keys(source), market)
        times = source["time"].unique().sort()
        positions = times.search_sorted(source["time"])
        idle = idle_rows(source, market)
        priced_at = positions.filter(quoted_rows(source, market) & ~idle)
        counts = np.bincount(priced_at.to_numpy(), minlength=len(times))
        is_open = _market_dates(counts, market)

        frame = fill_dates(source, times, positions, is_open, market.returns_ahead)
        frame = frame.with_columns(idle.gather(frame[ROW]).fill_null(False).alias(IDLE))
        on_open_date = pl.Series(is_open).gather(frame[DATE])
        frame = with_returns(CalendarRows(frame, source, times, market), actions, on_open_date)
        calendar = times.filter(is_open)
        renumbered = pl.Series(DATE, np.cumsum(is_open, dtype=np.int32) - 1).gather(frame[DATE])
        frame = frame.with_columns(renumbered)
        endings = find_endings(frame, calendar)
        if not is_open.all():
            frame = frame.filter(on_open_date)

        # Nobody can trade on the news of a delisting, which a row that declares one would give.
        member = pl.col(LISTED) & ~pl.col(DELISTED)
        if spells is not None:
            member = member & is_member(frame, spells)
        closed = pl.DataFrame({"time": times, "prices": counts}).filter(~is_open)
        frame = frame.with_columns(member.alias(MEMBER))
        return cls(frame, source, calendar, market, closed, endings)

    @cached_property
    def entities(self) -> pl.Series:
        """The distinct entities, in the frame's order."""
        return self.frame["entity"].unique(maintain_order=True)

    def source_on_calendar(self) -> pl.DataFrame:
        """The rows as given, without those of closed dates."""
        if self.closed.is_empty():
            return self.source
        return self.source.filter(pl.col("time").is_in(self.calendar.implode()))


def _market_dates(counts: np.ndarray, market: MarketColumns) -> np.ndarray:
    """Which dates make the calendar. Without prices, nothing says that a small date is a stray."""
    if not (market.price or market.returns) or not counts.any():
        return np.ones(len(counts), bool)
    has_opened = np.arange(len(counts)) >= opening_date(counts)
    return open_dates(counts * has_opened)


def _with_complete_keys(source: pl.DataFrame) -> pl.DataFrame:
    require_columns(source, ["time"], "The data")
    if "entity" not in source:
        remedy = "If it holds several assets, name their column with `entity`."
        require_unique(source, ["time"], "The data", remedy)
        source = source.with_columns(entity=pl.lit(LONE_ASSET))
    require_complete(source, KEYS, "The data")
    if source.is_empty():
        raise InputError("The data has no rows.")
    return source
