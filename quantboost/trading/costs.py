"""What trading costs."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import polars as pl

from quantboost.errors import InputError


@dataclass(frozen=True)
class Costs:
    """A trade of u in money costs

        |u| (half_spread_bps + commission_bps) / 10,000  +  impact · σ · |u|^1.5 / sqrt(V)

    where σ is the asset's volatility per date and V its volume in money, both from earlier dates.
    `half_spread_bps` may be a table by asset and date. Short positions pay `borrow_rate` a year,
    counted actual/360. No trade exceeds the share `max_participation` of its date's volume.
    """

    half_spread_bps: Any = 0
    commission_bps: float = 0
    impact: float = 0
    borrow_rate: float = 0
    max_participation: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_unset = name == "max_participation" and value is None
            is_exempt = is_unset or (name == "half_spread_bps" and _is_table(value))
            if not is_exempt and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise InputError(f"{name} must be a number of at least 0, not {value!r}.")

    @property
    def needs_volume(self) -> bool:
        return self.impact > 0 or self.max_participation is not None


def _is_table(value: Any) -> bool:
    return isinstance(value, dict | pl.LazyFrame) or bool(getattr(value, "shape", ()))
