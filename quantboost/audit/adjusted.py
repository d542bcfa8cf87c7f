"""Features that read the level of a back-adjusted price, which tells of splits still to come.

A stock that will split is divided down in all its history, so a low adjusted price marks a future
winner. An honest feature is the same whatever each asset's history has been multiplied by.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import polars as pl

from quantboost.audit.result import AuditResult
from quantboost.forecast.ranking import rank_correlations
from quantboost.panel.calendar import index_times
from quantboost.panel.columns import MarketColumns
from quantboost.reading.frames import KEYS
from quantboost.reading.names import find_column
from quantboost.wording import counted

CHECK = "adjusted prices"

_POWERS_OF_TWO = (-3, 2, -1, 3, 1, -2)  # these scale a float without rounding it
_NEAR_THE_PRICE = 0.2  # the median distance in logarithms, for a column in the price's own unit
_SAME_ORDER = 0.97
_FEWEST_ASSETS_TO_ORDER = 10
_ROUNDING = 1e-3  # in the feature's deviations
_SHARE_CHANGED = 0.05  # of a feature's values, below which they are only ties that rounding broke
_MOST_ROWS_COMPARED = 50_000

Powers = Mapping[str, int]  # by column: 1 if it moves with the price, and -1 if against it
Compute = Callable[[pl.DataFrame, list[str]], pl.DataFrame]  # from data to the features named


def audit_adjustment(
    compute: Compute, data: pl.DataFrame, market: MarketColumns, names: list[str]
) -> AuditResult:
    """Check that no feature depends on what later splits did to earlier prices.

    Args:
        compute: Gives the features.
        data: The market's rows, of several entities.
        market: What its columns mean. It must have a price.
        names: The features to check.
    """
    result = AuditResult(
        CHECK,
        f"The check computed {counted(len(names), 'feature')} again with each asset's history "
        "rescaled, as a later split would.",
    )
    price = find_column(market.price or "", data.columns, "price")
    as_traded = {
        find_column(name, data.columns, "data.as_traded") for name in market.as_traded or []
    }
    powers = _split_powers(data, market, price, as_traded)
    adjusted = [find_column(name, data.columns, "data.adjusted") for name in market.adjusted or []]
    base = compute(data, names)
    suspects = names if powers or adjusted else []
    for own_powers in _ways_to_move(adjusted):
        if suspects:
            rescaled = _rescaled(data, {**powers, **own_powers})
            suspects = _changed(base, compute(rescaled, suspects))
    if price in powers and not as_traded:
        suspects += [name for name in _ordered_like(data, price, base) if name not in suspects]
    for name in suspects:
        result.fail(
            f"Column {name!r} depends on the level of a price or of a volume in shares. If those "
            "are adjusted for splits, it knows which assets will split. Use a ratio, such as a "
            "return. If a column is as it traded, say so in [data], as in "
            f"as_traded = [{price!r}]. If it reads a figure per share, or a count of shares, that "
            "was adjusted for the same splits, list that in `adjusted`.",
            column=name,
        )
    return result


def _split_powers(
    data: pl.DataFrame, market: MarketColumns, price: str, as_traded: set[str]
) -> dict[str, int]:
    """The columns that a later split would have altered."""
    if market.adjustment:
        return {find_column(market.adjustment, data.columns, "adjustment"): 1}
    if price in as_traded:  # then so are the other quotes
        return {}
    some = data.gather_every(len(data) // _MOST_ROWS_COMPARED + 1)

    def is_a_price(column: pl.Series) -> bool:
        distance = (column / some[price]).log().abs().fill_nan(np.inf).median()
        return isinstance(distance, float) and distance < _NEAR_THE_PRICE

    numbers = [column for column in some.drop(KEYS) if column.dtype.is_numeric()]
    powers = {column.name: 1 for column in numbers if is_a_price(column)}
    if market.volume and market.volume_unit == "shares":
        powers[find_column(market.volume, data.columns, "volume")] = -1
    return {name: power for name, power in powers.items() if name not in as_traded}


def _ways_to_move(adjusted: list[str]) -> Iterator[Powers]:
    """A figure per share moves with the price, and a count of shares against it.

    Nothing says which is which, so a feature passes if it holds in any of these ways.
    """
    yield dict.fromkeys(adjusted, 1)
    for name in adjusted:
        yield dict.fromkeys(adjusted, 1) | {name: -1}
    if len(adjusted) > 1:
        yield dict.fromkeys(adjusted, -1)


def _rescaled(data: pl.DataFrame, powers: Powers) -> pl.DataFrame:
    numbers = data["entity"].rank("dense").to_numpy()
    exponents = np.take(_POWERS_OF_TWO, numbers, mode="wrap")
    return data.with_columns(
        data[name].cast(pl.Float64) * 2.0 ** (power * exponents) for name, power in powers.items()
    )


def _changed(base: pl.DataFrame, other: pl.DataFrame) -> list[str]:
    changed = []
    for column in other.drop(KEYS):
        old = base[column.name]
        if old.dtype.is_numeric():
            tolerance = _ROUNDING * np.nanstd(old.to_numpy()) if old.count() else 0.0
            differs = ((column - old).abs() > tolerance).fill_null(False)
            differs = differs | (column.is_null() != old.is_null())
        else:
            differs = column.ne_missing(old)
        if differs.sum() > _SHARE_CHANGED * old.count():
            changed.append(column.name)
    return changed


def _ordered_like(data: pl.DataFrame, price: str, features: pl.DataFrame) -> list[str]:
    """The features that order each date's assets as the price does, such as its ready logarithm."""
    _, dates = index_times(features["time"])
    rows = features.filter(dates % (len(features) // _MOST_ROWS_COMPARED + 1) == 0)
    rows = rows.filter(pl.len().over("time") >= _FEWEST_ASSETS_TO_ORDER)
    if rows.is_empty():
        return []
    levels = rows.select(KEYS).join(data.select(*KEYS, price), KEYS, "left", maintain_order="left")
    _, dates = index_times(rows["time"])
    found = []
    for column in rows.drop(KEYS):
        if column.dtype.is_numeric():
            pair = (each.cast(pl.Float64).to_numpy() for each in (column, levels[price]))
            correlations = rank_correlations(dates, *pair)
            known = correlations[~np.isnan(correlations)]
            if len(known) and abs(known.mean()) > _SAME_ORDER:
                found.append(column.name)
    return found
