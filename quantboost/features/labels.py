"""The kinds of label. Each covers the dates from t + lag to t + lag + horizon."""

from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from quantboost.errors import InputError
from quantboost.features.base import Window
from quantboost.features.cross_section import centred_rank
from quantboost.panel.codes import outlying_code
from quantboost.panel.columns import DATE, LEVEL, MEMBER
from quantboost.panel.endings import exit_return
from quantboost.panel.panel import Panel
from quantboost.reading.frames import KEYS
from quantboost.spec import Spec

# In a panel of more rows than this, at least this share must have a return as their label.
_FEW_ROWS = 500
_FEWEST_LABELS = 0.1


class Label(Spec):
    kind: Literal["return", "log_return", "excess_return", "relative_return", "mean", "column"] = (
        "return"
    )
    horizon: Window
    column: str | None = Field(
        None, description="For mean and column. For excess_return, the riskless return per date."
    )
    start: int | None = Field(
        None, description="For column: how many dates after its row's date a value's span begins."
    )
    transform: Literal["sign", "rank", "log"] | None = Field(
        None, description="sign makes it 1 or 0, for classifiers."
    )
    delay: int = Field(0, ge=0, description="Dates from a label's end until it is published.")
    lag: int | None = Field(
        None,
        ge=0,
        description=(
            "Dates from a decision to its label's start. Unset: the strategy's lag, or else 1 for "
            "a return and 0 for the other kinds."
        ),
    )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.kind in ("excess_return", "mean", "column")) != (self.column is not None):
            raise ValueError(
                "`column` goes with the kinds excess_return, mean and column, which all need it."
            )
        if (self.kind == "column") != (self.start is not None):
            raise ValueError(
                "the kind column, and only that, needs `start`: 0 if a value's span begins at "
                "its row's date, -1 if a date before."
            )
        return self

    @property
    def is_binary(self) -> bool:
        """Whether it is 1 or 0, so that forecasts of it are probabilities."""
        return self.transform == "sign"

    @property
    def is_return(self) -> bool:
        """Whether it is made from the market's returns."""
        return self.kind.endswith("return")

    @property
    def own_lag(self) -> int:
        """Its lag where no strategy sets one."""
        # A return from the very price that a feature saw holds that price's bounce.
        return int(self.is_return) if self.lag is None else self.lag

    @property
    def riskless_column(self) -> str | None:
        """The column of riskless returns, if it names one."""
        return self.column if self.kind == "excess_return" else None

    def untransformed(self) -> Self:
        """The same label as a holder gets it. Ranks, signs and logarithms all hide a long tail."""
        keeps_transform = self.transform == "log" and not self.is_return
        return self.model_copy(
            update={
                "kind": "return" if self.kind == "log_return" else self.kind,
                "transform": self.transform if keeps_transform else None,
            }
        )

    def reach(self, lag: int) -> int:
        """Dates from a decision to its label's end."""
        return max(lag, self.start or 0) + self.horizon

    def build(self, panel: Panel, lag: int, may_be_few: bool = False) -> pl.DataFrame:
        """The members' complete labels: entity, time, end, known_at and label.

        Args:
            panel: The market.
            lag: Dates from a decision to its label's start.
            may_be_few: Do not refuse a panel in which hardly any row has a return.
        """
        rows = self._spans(panel, lag)
        rows = rows.filter(MEMBER, pl.col("end") + self.delay < len(panel.calendar))
        label = pl.col("label")
        n_possible = len(rows)
        rows = rows.filter(label.is_finite())
        are_few = n_possible > _FEW_ROWS and len(rows) < _FEWEST_LABELS * n_possible
        if self.is_return and are_few and not may_be_few:
            raise InputError(
                f"label: only {len(rows):,} of {n_possible:,} rows have a price at both ends of "
                "their horizon. Do the assets use different dates? Put them on one calendar."
            )
        # A label that ends late must not alter those that are known before it.
        on_time = pl.col("end") == pl.col(DATE) + self.reach(lag)
        if self.kind == "relative_return":
            rows = rows.with_columns(label - pl.when(on_time).then(label).mean().over("time"))
        transforms = {
            None: label,
            "sign": (label > 0).cast(pl.Float64),
            "rank": _rank_among(label, on_time),
            "log": label.log(),
        }
        return rows.select(
            *KEYS,
            end=panel.calendar.gather(rows["end"]),
            known_at=panel.calendar.gather(rows["end"] + self.delay),
            label=transforms[self.transform],
        ).filter(label.is_finite())

    def _spans(self, panel: Panel, lag: int) -> pl.DataFrame:
        """The panel's rows with their label, and its end as a position in the calendar."""
        reach = self.reach(lag)
        if self.is_return:
            return self._returns(panel, lag)
        values = panel.numbers(self.column or "", "label.column").cast(pl.Float64)
        if (code := outlying_code(values)) is not None:
            raise InputError(
                f"label.column: column {self.column!r} repeats {code:g}, far from its other "
                "values. That is a code for a missing one. Read the file with "
                f"missing = [{code:g}]."
            )
        value = pl.col("value")
        if self.kind == "column":
            label = value.shift(min((self.start or 0) - lag, 0))
        else:
            label = value.rolling_mean(self.horizon).shift(-reach)
        rows = panel.frame.select(*KEYS, DATE, MEMBER, value=values)
        return rows.with_columns(label=label.over("entity"), end=pl.col(DATE) + reach)

    def _returns(self, panel: Panel, lag: int) -> pl.DataFrame:
        if not panel.has_returns:
            raise InputError("label: a return needs `price` or `returns` to be set for the data.")
        rows = _holding_growth(panel, lag, self.reach(lag))
        growth = pl.col("growth")
        label = growth.log() if self.kind == "log_return" else growth - 1
        if self.riskless_column:
            rates = panel.returns_by_date(self.riskless_column, "label.column")
            label = label - _compounded(rates, rows["start"], rows["end"])
        return rows.with_columns(label=label)


def _holding_growth(panel: Panel, lag: int, reach: int) -> pl.DataFrame:
    """What a holding grows to, and when. As in the simulator, each trade waits for a price.

    If its asset has left by the end, it gets the last price and any delisting return. If there is
    no price to buy at before the end, there is no holding.
    """
    assumed = panel.market.assumed_delisting_return or 0.0
    exits = panel.endings.select("entity", exit=pl.when("has_left").then(exit_return(assumed)))
    rows = panel.frame.select(*KEYS, DATE, MEMBER, LEVEL)
    rows = rows.join(exits, "entity", "left", maintain_order="left")
    level = pl.col(LEVEL)
    next_level = level.backward_fill()
    next_date = pl.when(level.is_not_null()).then(DATE).backward_fill()
    at_exit = level.drop_nulls().last() * (1 + pl.col("exit"))
    growth = next_level.shift(-reach).fill_null(at_exit) / next_level.shift(-lag)
    rows = rows.with_columns(
        growth=growth.over("entity"),
        start=next_date.shift(-lag).over("entity").fill_null(pl.col(DATE) + lag),
        end=next_date.shift(-reach).over("entity").fill_null(pl.col(DATE) + reach),
    )
    is_bought = pl.col("start") < pl.col(DATE) + reach
    return rows.with_columns(pl.when(is_bought).then("growth"))


def _compounded(rates: np.ndarray, starts: pl.Series, ends: pl.Series) -> pl.Series:
    """The return over each span (start, end] of dates. NaN if one of its `rates` is missing."""
    first, last = (each.clip(0, len(rates) - 1).to_numpy() for each in (starts, ends))
    logs = np.nancumsum(np.log1p(rates))
    gaps = np.cumsum(np.isnan(rates))
    return pl.Series(
        np.where(gaps[last] == gaps[first], np.expm1(logs[last] - logs[first]), np.nan)
    )


def _rank_among(label: pl.Expr, on_time: pl.Expr) -> pl.Expr:
    """Centred ranks among a date's labels that end on time. A late one takes its place in them."""
    late_rank = pl.when(~on_time).then(label).rank()
    share_below = (label.rank() - late_rank) / on_time.sum()
    among_the_others = (share_below - 0.5).over("time")
    return centred_rank(pl.when(on_time).then(label)).fill_null(among_the_others)
