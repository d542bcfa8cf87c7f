"""A market's rows on its calendar, with returns, delistings and index membership worked out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from quantboost.errors import InputError
from quantboost.panel.actions import apply_actions
from quantboost.panel.universe import is_member
from quantboost.reading.frames import (
    KEYS,
    describe_row,
    entity_text,
    require_columns,
    require_complete,
    require_unique,
)
from quantboost.reading.layout import name_key
from quantboost.reading.tables import find_column, sort_rows
from quantboost.spec import Spec

MAX_PANEL_ROWS = 200_000_000
# The panel's own columns, named so that no file's can collide with them.
DATE, ROW, LISTED, MEMBER = "·date", "·row", "·listed", "·member"
DELISTED = "·delisted"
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
            "A column that is filled on an asset's last row, and adds to that row's return. Or "
            "one fraction, which follows the last row of any asset whose data ends."
        ),
    )
    missing_delisting_return: float | None = Field(
        None, ge=-1, description="That fraction, for assets whose cell in the column is empty."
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

    @property
    def assumed_delisting_return(self) -> float | None:
        given = self.delisting_return
        return given if isinstance(given, float) else self.missing_delisting_return


@dataclass(frozen=True)
class Panel:
    """`frame` has a row for every date from an entity's first to its last, in that order.

    So within an entity, a shift by rows is a shift by dates. RETURN runs from the last price seen,
    and LEVEL compounds it. LISTED marks rows that have a price, and MEMBER those of them that are
    in the universe. DELISTED marks a row whose RETURN includes a declared delisting return. EXIT
    is the return that follows an entity's last row: 0 after such a row, and else the assumed one.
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
            remedy = "If it holds several assets, name their column with `entity`."
            require_unique(source, ["time"], "The data", remedy)
            source = source.with_columns(entity=pl.lit("asset"))
        require_complete(source, KEYS, "The data")
        if source.is_empty():
            raise InputError("The data has no rows.")
        calendar = source["time"].unique().sort()
        panel = cls(
            _fill_dates(source, calendar, int(market.returns_ahead)), source, calendar, market
        )
        frame = panel._with_returns(actions)
        # Nobody can trade on the news of a delisting, which a row that declares one would give.
        member = pl.col(LISTED) & ~pl.col(DELISTED)
        member = member if spells is None else member & is_member(frame, spells)
        return cls(frame.with_columns(member.alias(MEMBER)), source, calendar, market)

    @cached_property
    def entities(self) -> pl.Series:
        return self.frame["entity"].unique(maintain_order=True)

    @property
    def has_returns(self) -> bool:
        return bool(self.market.price or self.market.returns)

    def is_quoted(self, name: str) -> bool:
        """Whether a column is the price, the returns or the volume, which the close reveals."""
        quoted = self.market.price, self.market.returns, self.market.volume
        return name_key(name) in [name_key(each) for each in quoted if each]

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

    def fractions(self, name: str, setting: str) -> pl.Series:
        values = self.numbers(name, setting).cast(pl.Float64)
        return values / 100 if self.market.return_unit == "percent" else values

    def simple_returns(self, name: str, setting: str) -> pl.Series:
        """A column of returns, read as the data declares them, each ending at its row's date."""
        values = self.fractions(name, setting)
        values = values.exp() - 1 if self.market.return_type == "log" else values
        self.reject(
            values < -1,
            f"{setting}: the return is below -100%",
            "Set return_unit = 'percent' or return_type = 'log' if that is what they are.",
        )
        return self._at_their_ends(values)

    def _at_their_ends(self, returns: pl.Series) -> pl.Series:
        if not self.market.returns_ahead:
            return returns
        values = self.frame.select("entity", value=returns)
        return values.select(pl.col("value").shift().over("entity")).to_series()

    def reject(self, bad: pl.Series, complaint: str, remedy: str) -> None:
        if bad.any():
            example = describe_row(self.frame.select(KEYS).row(bad.arg_true()[0], named=True))
            raise InputError(f"{complaint} at {example} ({bad.sum():,} rows in all). {remedy}")

    def _with_returns(self, actions: pl.DataFrame | None) -> pl.DataFrame:
        market, frame = self.market, self.frame
        if actions is not None and not market.price:
            raise InputError("Splits, dividends and corrections apply to prices. Set `price`.")
        if not self.has_returns:
            return frame.with_columns(
                pl.col(ROW).is_not_null().alias(LISTED), pl.lit(False).alias(DELISTED)
            )
        price = self.numbers(market.price, "price").cast(pl.Float64) if market.price else None
        if price is not None:
            price, growth = self._price_growth(price, actions)
            listed = price.is_not_null()
        else:
            growth, listed = self._declared_growth()
        exits = self._declared_exits(growth)
        growth = growth.zip_with(exits.is_null(), growth.fill_null(1) * (1 + exits))
        frame = frame.with_columns(
            (growth - 1).alias(RETURN), listed.alias(LISTED), exits.is_not_null().alias(DELISTED)
        )
        level = growth.fill_null(1).alias(LEVEL)
        has_level = pl.col(LISTED) | pl.col(RETURN).is_not_null()
        frame = frame.with_columns(level).with_columns(
            pl.when(has_level).then(pl.col(LEVEL).cum_prod().over("entity"))
        )
        self.reject(
            frame[LEVEL].is_infinite(),
            "The returns compound beyond any number",
            "If they are prices, declare them as `price`.",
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
        assumed = pl.lit(market.assumed_delisting_return, pl.Float64)
        is_declared = pl.col(DELISTED).any().over("entity")
        return frame.with_columns(pl.when(is_declared).then(0.0).otherwise(assumed).alias(EXIT))

    def _declared_exits(self, growth: pl.Series) -> pl.Series:
        name = self.market.delisting_return
        if not isinstance(name, str):
            return growth.clear(len(growth))
        exits = self.fractions(name, "delisting_return")
        self.reject(exits < -1, "The delisting return is below -100%", "Check return_unit.")
        exits = self._at_their_ends(exits)
        rows = self.frame.select("entity", growth=growth, exit=exits)
        has_left = (pl.col("exit").shift().is_not_null().cum_sum() > 0).over("entity")
        self.reject(
            rows.select(has_left & pl.coalesce("growth", "exit").is_not_null()).to_series(),
            "There is a return after a delisting",
            "Fill delisting_return on an asset's last row only, and leave it empty elsewhere.",
        )
        return exits

    def _price_growth(
        self, price: pl.Series, actions: pl.DataFrame | None
    ) -> tuple[pl.Series, pl.Series]:
        frame = self.frame.select(*KEYS, price=price, split=pl.lit(1.0), dividend=pl.lit(0.0))
        if actions is not None:
            frame = apply_actions(frame, actions)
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
        growth = self.simple_returns(self.market.returns or "", "returns") + 1
        if self.market.returns_ahead:  # being listed must not depend on its coming return
            return growth, self.frame[ROW].is_not_null()
        is_first = self.frame["entity"].is_first_distinct()
        return growth, growth.is_not_null() | is_first


def _fill_dates(source: pl.DataFrame, calendar: pl.Series, extra: int) -> pl.DataFrame:
    keys = source.select(
        entity_text(source["entity"]), pl.Series(DATE, calendar.search_sorted(source["time"]))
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
