"""A market's rows on its calendar, with returns, delistings and index membership worked out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from quantboost.data.frames import (
    KEYS,
    describe_row,
    require_columns,
    require_complete,
    require_unique,
)
from quantboost.data.tables import find_column, sort_rows
from quantboost.errors import InputError
from quantboost.spec import Spec

MAX_PANEL_ROWS = 200_000_000
# The panel's own columns, named so that no file's can collide with them.
DATE, ROW, LISTED, MEMBER = "·date", "·row", "·listed", "·member"
RETURN, LEVEL, TURNOVER, EXIT = "·return", "·level", "·volume", "·exit"


class MarketColumns(Spec):
    """What a table's columns mean. Prices and returns are declared, never told apart by size."""

    price: str | None = Field(None, description="A column of prices.")
    returns: str | None = Field(
        None, description="A column of returns, each ending at its row's date."
    )
    return_type: Literal["simple", "log"] = "simple"
    return_unit: Literal["fraction", "percent"] = "fraction"
    returns_ahead: bool = Field(False, description="Each return starts at its row's date instead.")
    volume: str | None = Field(None, description="A column of traded volume.")
    volume_unit: Literal["shares", "money"] = "shares"
    delisting_return: float | str | None = Field(
        None,
        description=(
            "A column that is filled on an asset's last row, or one simple return for all whose "
            "data ends."
        ),
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.price and self.returns:
            raise ValueError("give `price` or `returns`, not both.")
        if self.volume and self.volume_unit == "shares" and not self.price:
            raise ValueError("a volume in shares needs `price`. Or set volume_unit = 'money'.")
        if isinstance(self.delisting_return, float) and self.delisting_return < -1:
            raise ValueError("delisting_return is a fraction, and cannot be below -1.")
        return self


@dataclass(frozen=True)
class Panel:
    """`frame` has a row for every date from an entity's first to its last, in that order.

    So within an entity, a shift by rows is a shift by dates. RETURN runs from the last price seen,
    and LEVEL compounds it. LISTED marks rows that have a price, and MEMBER those of them that are
    in the universe. EXIT is the delisting return that follows an entity's last row.
    """

    frame: pl.DataFrame
    source: pl.DataFrame  # the rows as given, which ROW points into
    calendar: pl.Series
    market: MarketColumns

    @classmethod
    def build(
        cls,
        source: pl.DataFrame,
        market: MarketColumns,
        actions: pl.DataFrame | None = None,
        spells: pl.DataFrame | None = None,
    ) -> "Panel":
        require_columns(source, ["time"], "The data")
        if "entity" not in source:
            require_unique(source, ["time"], "The data, for which no `entity` column is named,")
            source = source.with_columns(entity=pl.lit("asset"))
        require_complete(source, KEYS, "The data")
        if source.is_empty():
            raise InputError("The data has no rows.")
        calendar = source["time"].unique().sort()
        panel = cls(
            _fill_dates(source, calendar, int(market.returns_ahead)), source, calendar, market
        )
        frame = panel._with_returns(actions)
        member = pl.col(LISTED) if spells is None else pl.col(LISTED) & is_member(frame, spells)
        return cls(frame.with_columns(member.alias(MEMBER)), source, calendar, market)

    @cached_property
    def entities(self) -> pl.Series:
        return self.frame["entity"].unique(maintain_order=True)

    @property
    def has_returns(self) -> bool:
        return bool(self.market.price or self.market.returns)

    def column(self, name: str, setting: str) -> pl.Series:
        """One of the source's columns, on the panel's rows."""
        values = self.source[find_column(name, self.source.columns, setting)].gather(
            self.frame[ROW]
        )
        return values.fill_nan(None) if values.dtype.is_float() else values

    def numbers(self, name: str, setting: str) -> pl.Series:
        values = self.column(name, setting)
        if not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
            raise InputError(f"{setting}: column {name!r} holds {values.dtype}, not numbers.")
        values = values if values.dtype.is_float() else values.cast(pl.Float64)
        self.reject(
            values.is_infinite(),
            f"{setting}: column {name!r} is infinite",
            "Correct it or leave it empty.",
        )
        return values

    def reject(self, bad: pl.Series, complaint: str, remedy: str) -> None:
        if bad.any():
            example = describe_row(self.frame.select(KEYS).row(bad.arg_true()[0], named=True))
            raise InputError(f"{complaint} at {example} ({bad.sum():,} rows in all). {remedy}")

    def _with_returns(self, actions: pl.DataFrame | None) -> pl.DataFrame:
        market, frame = self.market, self.frame
        if actions is not None and not market.price:
            raise InputError("Splits, dividends and corrections apply to prices. Set `price`.")
        if not self.has_returns:
            return frame.with_columns(pl.col(ROW).is_not_null().alias(LISTED))
        price = self.numbers(market.price, "price").cast(pl.Float64) if market.price else None
        if price is not None:
            price, growth = self._price_growth(price, actions)
            listed = price.is_not_null()
        else:
            growth, listed = self._declared_growth()
        frame = frame.with_columns((growth - 1).alias(RETURN), listed.alias(LISTED))
        level = growth.fill_null(1).alias(LEVEL)
        has_level = pl.col(LISTED) | pl.col(RETURN).is_not_null()
        frame = frame.with_columns(level).with_columns(
            pl.when(has_level).then(pl.col(LEVEL).cum_prod().over("entity"))
        )
        if market.volume:
            volume = self.numbers(market.volume, "volume").cast(pl.Float64)
            self.reject(volume < 0, "The volume is negative", "Correct it or leave it empty.")
            frame = frame.with_columns(
                (
                    volume * price
                    if market.volume_unit == "shares" and price is not None
                    else volume
                ).alias(TURNOVER)
            )
        if isinstance(market.delisting_return, str):
            exits: Any = self.numbers(market.delisting_return, "delisting_return")
            self.reject(exits < -1, "The delisting return is below -100%", "Give it as a fraction.")
        else:
            exits = pl.lit(market.delisting_return, pl.Float64)
        return frame.with_columns(exits.alias(EXIT)).with_columns(
            pl.col(EXIT).drop_nulls().last().over("entity")
        )

    def _price_growth(
        self, price: pl.Series, actions: pl.DataFrame | None
    ) -> tuple[pl.Series, pl.Series]:
        frame = self.frame.select(*KEYS, price=price, split=pl.lit(1.0), dividend=pl.lit(0.0))
        if actions is not None:
            frame = _apply_actions(frame, actions)
        self.reject(
            frame["price"] <= 0,
            "The price is not positive",
            "Correct it, or leave it empty if there was none.",
        )
        # An action on a date without a price counts at the next price.
        stretch = pl.col("price").is_not_null().shift(1, fill_value=True).cum_sum()
        split, dividend = pl.col("split"), pl.col("dividend")
        if actions is not None:
            split, dividend = (
                split.cum_prod().over("entity", stretch),
                dividend.cum_sum().over("entity", stretch),
            )
        before = pl.col("price").forward_fill().shift().over("entity")
        return frame["price"], frame.select(
            (pl.col("price") + dividend) * split / before
        ).to_series()

    def _declared_growth(self) -> tuple[pl.Series, pl.Series]:
        market = self.market
        values = self.numbers(market.returns or "", "returns").cast(pl.Float64)
        values = values / 100 if market.return_unit == "percent" else values
        growth = values.exp() if market.return_type == "log" else values + 1
        self.reject(
            growth < 0,
            "The return is below -100%",
            "Set return_unit = 'percent' or return_type = 'log' if that is what they are.",
        )
        if market.returns_ahead:  # whether a row is listed must not depend on its coming return
            shifted = self.frame.select("entity", growth=growth).select(
                pl.col("growth").shift().over("entity")
            )
            return shifted.to_series(), self.frame[ROW].is_not_null()
        is_first = self.frame["entity"].is_first_distinct()
        return growth, growth.is_not_null() | is_first


def _fill_dates(source: pl.DataFrame, calendar: pl.Series, extra: int) -> pl.DataFrame:
    keys = source.select(
        pl.col("entity").cast(pl.String), pl.Series(DATE, calendar.search_sorted(source["time"]))
    )
    keys = sort_rows(keys.with_row_index(ROW), ["entity", DATE])
    run, date = keys["entity"].rle_id().to_numpy(), keys[DATE].to_numpy().astype(np.int64)
    if ((run[1:] == run[:-1]) & (date[1:] == date[:-1])).any():
        require_unique(source, KEYS, "The data")
    first_rows = np.flatnonzero(np.diff(run, prepend=-1))
    first = date[first_rows]
    lengths = (
        np.minimum(date[np.append(first_rows[1:], len(run)) - 1] + extra, len(calendar) - 1)
        - first
        + 1
    )
    if lengths.sum() > MAX_PANEL_ROWS:
        raise InputError(
            f"{len(first):,} entities on {len(calendar):,} distinct times make {lengths.sum():,} "
            f"rows; the limit is {MAX_PANEL_ROWS:,}. Round the times to a common calendar."
        )
    shift = np.cumsum(lengths) - lengths - first
    dates = np.arange(lengths.sum()) - np.repeat(shift, lengths)
    rows = np.full(len(dates), -1)
    rows[shift[run] + date] = keys[ROW].to_numpy()
    return pl.DataFrame(
        {
            "entity": keys["entity"].gather(np.repeat(first_rows, lengths)),
            "time": calendar.gather(dates),
            DATE: dates.astype(np.int32),
            ROW: pl.Series(rows).cast(pl.UInt32, strict=False),
        }
    )


def _apply_actions(frame: pl.DataFrame, actions: pl.DataFrame) -> pl.DataFrame:
    """`split` is new shares per old, and `dividend` is per new share.

    `price` mends a bad print, and a price of 0 removes it.
    """
    actions = actions.rename(str.lower)
    require_columns(actions, KEYS, "The table of actions")
    unknown = set(actions.columns) - {*KEYS, "split", "dividend", "price", "note"}
    if unknown or actions["time"].dtype != frame["time"].dtype:
        raise InputError(
            "The table of actions takes split, dividend, price and note, on the data's dates; "
            f"it has {actions.columns}."
        )
    require_unique(actions, KEYS, "The table of actions")
    actions = actions.drop("note", strict=False).with_columns(
        pl.col("entity").cast(pl.String), pl.exclude(*KEYS, "note").cast(pl.Float64).fill_nan(None)
    )
    if "split" in actions and (actions["split"] <= 0).any():
        raise InputError(
            "A split must be above 0: 2 for two-for-one. Leave it empty where there is none."
        )
    lives = frame.group_by("entity").agg(first=pl.col("time").min(), last=pl.col("time").max())
    inside = actions.join(lives, "entity").filter(pl.col("time").is_between("first", "last"))
    if len(stray := inside.join(frame, KEYS, "anti")):
        raise InputError(
            f"The action for {describe_row(stray.select(KEYS).row(0, named=True))} is not on a "
            "date of the data. Move it to its ex-date."
        )
    if "price" in actions:  # NaN overwrites a value, as null would not
        actions = actions.with_columns(pl.col("price").replace(0, np.nan))
    return frame.update(actions, on=KEYS, maintain_order="left").with_columns(
        pl.col("price").fill_nan(None)
    )


def is_member(rows: pl.DataFrame, spells: pl.DataFrame) -> pl.Series:
    """Whether each row falls in a spell, from its `start` up to but not including its `end`."""
    require_columns(spells, ["entity", "start", "end"], "The table of membership spells")
    require_complete(spells, ["entity", "start"], "The table of membership spells")
    time = (
        rows["time"].dt.date()
        if spells["start"].dtype == pl.Date and rows["time"].dtype.is_temporal()
        else rows["time"]
    )
    if time.dtype.is_temporal() != spells["start"].dtype.is_temporal():
        raise InputError(
            f"The spells start on {spells['start'].dtype}, but the data's times are {time.dtype}."
        )
    spells = spells.select(
        pl.col("entity").cast(pl.String), pl.col("start", "end").cast(time.dtype)
    )
    if len(backwards := spells.filter(pl.col("end") < pl.col("start"))):
        raise InputError(
            f"The spell with {describe_row(backwards.row(0, named=True))} ends before it starts."
        )
    inside = (
        pl.DataFrame({"entity": rows["entity"].cast(pl.String), "time": time})
        .with_row_index()
        .join(spells, "entity")
        .filter(pl.col("start") <= pl.col("time"), (pl.col("time") < pl.col("end")).fill_null(True))
    )
    member = np.zeros(len(rows), bool)
    member[inside["index"].to_numpy()] = True
    return pl.Series(member)
