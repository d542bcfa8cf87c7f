"""A market's rows on its calendar, with returns, delistings and index membership worked out."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from quantboost.errors import InputError
from quantboost.panel.columns import (
    DELISTED,
    LISTED,
    MEMBER,
    MarketColumns,
)
from quantboost.panel.returns import with_returns
from quantboost.panel.rows import CalendarRows, fill_dates
from quantboost.panel.universe import is_member
from quantboost.reading.frames import KEYS, require_columns, require_complete, require_unique


@dataclass(frozen=True)
class Panel(CalendarRows):
    """A market's `CalendarRows`, whose frame also holds the columns that columns.py describes."""

    @classmethod
    def build(
        cls,
        source: pl.DataFrame,
        market: MarketColumns,
        actions: pl.DataFrame | None = None,
        spells: pl.DataFrame | None = None,
    ) -> "Panel":
        """Check a table and make a panel of it.

        Args:
            source: A row for each entity and time, in any order. Without a column of entities it
                is one asset.
            market: What its columns mean.
            actions: Splits, dividends and corrected prices, as `apply_actions` takes them.
            spells: When each entity was in the universe, as `is_member` takes them. By default,
                whenever it was listed.
        """
        source = _with_complete_keys(source)
        calendar = source["time"].unique().sort()
        # A return that starts on an asset's last date needs one more row to end on.
        extra_dates = 1 if market.returns_ahead else 0
        rows = CalendarRows(fill_dates(source, calendar, extra_dates), source, calendar, market)
        frame = with_returns(rows, actions)

        # Nobody can trade on the news of a delisting, which a row that declares one would give.
        member = pl.col(LISTED) & ~pl.col(DELISTED)
        if spells is not None:
            member = member & is_member(frame, spells)
        return cls(frame.with_columns(member.alias(MEMBER)), source, calendar, market)

    @cached_property
    def entities(self) -> pl.Series:
        """The distinct entities, in the frame's order."""
        return self.frame["entity"].unique(maintain_order=True)


def _with_complete_keys(source: pl.DataFrame) -> pl.DataFrame:
    require_columns(source, ["time"], "The data")
    if "entity" not in source:
        remedy = "If it holds several assets, name their column with `entity`."
        require_unique(source, ["time"], "The data", remedy)
        source = source.with_columns(entity=pl.lit("asset"))
    require_complete(source, KEYS, "The data")
    if source.is_empty():
        raise InputError("The data has no rows.")
    return source
