"""The kinds of label. Each covers the dates from t + lag to t + lag + horizon."""

from typing import Literal, Self

import polars as pl
from pydantic import Field, model_validator

from quantboost.errors import InputError
from quantboost.features.base import Window
from quantboost.features.cross_section import centred_rank
from quantboost.panel.columns import DATE, EXIT, LEVEL, MEMBER
from quantboost.panel.panel import Panel
from quantboost.reading.frames import KEYS
from quantboost.spec import Spec

_FEW_ROWS, _FEWEST_LABELS = 500, 0.1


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

    def reach(self, lag: int) -> int:
        """Dates from a decision to its label's end."""
        return max(lag, self.start or 0) + self.horizon

    def build(self, panel: Panel, lag: int) -> pl.DataFrame:
        """The members' complete labels: entity, time, end, known_at, label."""
        frame = panel.frame.with_columns(label=self._values(panel, lag).cast(pl.Float64))
        label = pl.col("label")
        frame = frame.filter(
            MEMBER, pl.col(DATE) + self.reach(lag) + self.delay < len(panel.calendar)
        )
        possible, frame = len(frame), frame.filter(label.is_finite())
        if (
            "return" in self.kind
            and possible > _FEW_ROWS
            and len(frame) < _FEWEST_LABELS * possible
        ):
            raise InputError(
                f"label: only {len(frame):,} of {possible:,} rows have a price at both ends of "
                "their horizon. Do the assets use different dates? Put them on one calendar."
            )
        if self.kind == "relative_return":
            frame = frame.with_columns(label - label.mean().over("time"))
        transforms = {
            None: label,
            "sign": (label > 0).cast(pl.Float64),
            "rank": centred_rank(label),
            "log": label.log(),
        }
        ends = frame[DATE] + self.reach(lag)
        return frame.select(
            *KEYS,
            end=panel.calendar.gather(ends),
            known_at=panel.calendar.gather(ends + self.delay),
            label=transforms[self.transform],
        ).filter(label.is_finite())

    def _values(self, panel: Panel, lag: int) -> pl.Series:
        frame, reach, value = panel.frame, self.reach(lag), pl.col("value")
        if self.column:
            read = panel.simple_returns if self.kind == "excess_return" else panel.numbers
            frame = frame.with_columns(value=read(self.column, "label.column").cast(pl.Float64))
        if self.kind == "column":
            return frame.select(
                value.shift(min((self.start or 0) - lag, 0)).over("entity")
            ).to_series()
        if self.kind == "mean":
            return frame.select(
                value.rolling_mean(self.horizon).shift(-reach).over("entity")
            ).to_series()
        if not panel.has_returns:
            raise InputError("label: a return needs `price` or `returns` to be set for the data.")
        level = pl.col(LEVEL)
        delisted = pl.col(DATE) + reach > pl.col(DATE).filter(level.is_not_null()).max()
        final = (
            pl.when(delisted)
            .then(level.drop_nulls().last() * (1 + pl.col(EXIT)))
            .otherwise(level.shift(-reach))
        )
        growth = final / level.shift(-lag)
        result = growth.log() if self.kind == "log_return" else growth - 1
        if self.kind == "excess_return":
            # The rate is the date's, so that it still covers an asset that has left.
            rates = frame.group_by(DATE).agg(value.mean()).sort(DATE)["value"]
            riskless = rates.log1p().rolling_sum(self.horizon).shift(-reach).exp() - 1
            return frame.select(result.over("entity")).to_series() - riskless.gather(frame[DATE])
        return frame.select(result.over("entity")).to_series()
