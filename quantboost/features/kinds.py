"""The kinds of feature. Each looks only backwards, counting dates of the panel's calendar."""

from typing import Annotated, Literal, Self

import polars as pl
from pydantic import Field, model_validator

from quantboost.features.base import Context, Feature, Window, enough
from quantboost.features.supplied import Column, Function, Stored
from quantboost.panel.columns import LEVEL, MEMBER, RETURN, TURNOVER


class Return(Feature):
    """The return from `window` dates ago to `skip` dates ago."""

    kind: Literal["return", "momentum"]
    window: Window
    skip: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _covers_a_date(self) -> Self:
        if self.skip >= self.window:
            raise ValueError("skip must be less than window, which includes it.")
        return self

    def expression(self, context: Context) -> pl.Expr:
        level = context.market_column(LEVEL).forward_fill()
        return level.shift(self.skip) / level.shift(self.window) - 1


class Volatility(Feature):
    """The standard deviation of returns, per date."""

    kind: Literal["volatility"]
    window: Window = Field(ge=2)

    def expression(self, context: Context) -> pl.Expr:
        return context.market_column(RETURN).rolling_std(
            self.window, min_samples=enough(self.window)
        )


class Liquidity(Feature):
    """The logarithm of the mean volume in money, or of Amihud's mean |return| / volume."""

    kind: Literal["liquidity"]
    window: Window
    measure: Literal["volume", "amihud"] = "volume"

    def expression(self, context: Context) -> pl.Expr:
        daily = context.market_column(TURNOVER)
        if self.measure == "amihud":
            daily = context.market_column(RETURN).abs() / daily.replace(0, None)
        return daily.rolling_mean(self.window, min_samples=enough(self.window)).log()


class HighDistance(Feature):
    """The fall from the highest level of the window, as a negative fraction."""

    kind: Literal["high_distance"]
    window: Window

    def expression(self, context: Context) -> pl.Expr:
        level = context.market_column(LEVEL)
        return level / level.rolling_max(self.window, min_samples=enough(self.window)) - 1


class Beta(Feature):
    """The slope of returns on the members' mean return."""

    kind: Literal["beta"]
    window: Window = Field(ge=3)

    def values(self, context: Context) -> pl.Series:
        own = context.market_column(RETURN)
        market = pl.when(own.is_not_null()).then(own.filter(MEMBER).mean().over("time"))
        frame = context.panel.frame.select(
            "entity", own=pl.when(market.is_not_null()).then(own), market=market
        )

        def mean(values: pl.Expr) -> pl.Expr:
            return values.rolling_mean(self.window, min_samples=enough(self.window)).over("entity")

        x, y = pl.col("market"), pl.col("own")
        return frame.select(
            (mean(x * y) - mean(x) * mean(y)) / (mean(x * x) - mean(x) ** 2)
        ).to_series()


AnyFeature = Annotated[
    Return | Volatility | Liquidity | HighDistance | Beta | Column | Stored | Function,
    Field(discriminator="kind"),
]
