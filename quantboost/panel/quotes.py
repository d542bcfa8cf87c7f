"""Which of a table's rows hold a price that could be traded at, and when in the day it is known."""

import re

import polars as pl

from quantboost.panel.columns import MarketColumns
from quantboost.reading.names import find_column, name_key

# Such as "Open", "adj_close", "PX_LOW" and CRSP's "openprc".
_OPEN = re.compile(r"(\$|adj(usted)?[_.]?|px_|dly)?open(ing)?(_?(price|prc|adj))?")
_OF_THE_DAY = re.compile(r"(\$|adj(usted)?[_.]?|px_|dly)?(high|low|close|vwap)(_?(price|prc|adj))?")
_CLOSE = re.compile(r"(\$|adj(usted)?[_.]?|px_)?(close|price)(_?(price|adj))?")
# These two are searched for in the name of the market's own price.
_BEFORE_THE_CLOSE = re.compile(r"open|[tv]wap|^o$")
_SURELY_THE_CLOSE = re.compile(r"close|last|settle|^(adj(usted)?[_.]?|dly)?(price|prc|px|p|c)$")
_VOLUME = re.compile(r"(\$|adj(usted)?[_.]?|px_)?volume(_?adj)?")


def with_named_quotes(market: MarketColumns, table: pl.DataFrame) -> MarketColumns:
    """A `market` with any price and volume that it left undeclared, going by a `table`'s names."""

    def named(pattern: re.Pattern[str]) -> str | None:
        numbers = (name for name, dtype in table.schema.items() if dtype.is_numeric())
        return next((name for name in numbers if pattern.fullmatch(name_key(name))), None)

    found = {"price": market.price or named(_CLOSE), "volume": market.volume or named(_VOLUME)}
    return market.model_copy(update=found)


def is_priced_at_close(market: MarketColumns) -> bool:
    """Whether the `market`'s price is the day's last, as declared or else going by its name."""
    if market.price_time:
        return market.price_time == "close"
    return not _BEFORE_THE_CLOSE.search(name_key(market.price or market.returns))


def _is_surely_priced_at_close(market: MarketColumns) -> bool:
    """A price of an unknown name may be set at any time of the day."""
    has_unknown_name = market.price and not _SURELY_THE_CLOSE.search(name_key(market.price))
    return is_priced_at_close(market) and bool(market.price_time or not has_unknown_name)


def is_known_with_price(market: MarketColumns, column: str) -> bool:
    """Whether a `column` of this `market` is known by the time that its date's price is set."""
    name = name_key(column)
    own = [market.price, market.returns, market.adjustment]
    if name in [name_key(each) for each in own if each] or _OPEN.fullmatch(name):
        return True
    is_volume = market.volume is not None and name == name_key(market.volume)
    return _is_surely_priced_at_close(market) and (is_volume or bool(_OF_THE_DAY.fullmatch(name)))


def _numbers(source: pl.DataFrame, name: str, setting: str) -> pl.Series:
    """Whatever is wrong with the column's type is reported later, with its values."""
    column = source[find_column(name, source.columns, setting)]
    return column.cast(pl.Float64).fill_nan(None) if column.dtype.is_numeric() else column


def with_unsigned_price(source: pl.DataFrame, market: MarketColumns) -> pl.DataFrame:
    """A `market`'s `source` without any signs and zeros that are declared to be marks on prices."""
    if not (market.price and market.negative_price):
        return source
    price = _numbers(source, market.price, "price")
    if not price.dtype.is_float():
        return source
    return source.with_columns(price.abs().replace(0, None))


def idle_rows(source: pl.DataFrame, market: MarketColumns) -> pl.Series:
    """Which rows of a `market`'s `source` have zero volume, so that their price is an old one.

    Currencies and indexes often have zeros for want of a figure. So zero counts only once an asset
    has had some volume.
    """
    volume = _numbers(source, market.volume, "volume") if market.volume else None
    if volume is None or not volume.dtype.is_float() or not (volume == 0).any():
        return pl.repeat(False, len(source), eager=True)
    rows = source.select("entity", "time", volume=volume)
    first_traded = pl.col("time").filter(pl.col("volume") > 0).min().over("entity")
    is_idle = (pl.col("volume") == 0) & (pl.col("time") > first_traded)
    return rows.select(is_idle.fill_null(False)).to_series()


def quoted_rows(source: pl.DataFrame, market: MarketColumns) -> pl.Series:
    """Which rows of a `market`'s `source` have a price, or the sign of one."""
    if market.price:
        return _numbers(source, market.price, "price").is_not_null()
    if market.returns and not market.returns_ahead:
        returns = _numbers(source, market.returns, "returns")
        times = source["time"]
        # Nothing came before the first date to give it returns.
        return returns.is_not_null() | (times == times.min())
    # Having a price must not depend on the coming return.
    return pl.repeat(True, len(source), eager=True)
