"""Working out returns from prices or from declared returns, with actions and delistings.

Growth, here, is one plus a simple return.
"""

import polars as pl

from quantboost.errors import InputError
from quantboost.panel.actions import apply_actions
from quantboost.panel.columns import DELISTED, EXIT, LEVEL, LISTED, RETURN, ROW, TURNOVER
from quantboost.panel.rows import CalendarRows
from quantboost.reading.frames import KEYS


def with_returns(rows: CalendarRows, actions: pl.DataFrame | None) -> pl.DataFrame:
    """The frame of `rows`, with the columns that follow from its quotes and any `actions`.

    It always gains LISTED and DELISTED. A market with prices or returns also gives RETURN, LEVEL
    and EXIT, and TURNOVER if it has a volume.
    """
    market = rows.market
    if actions is not None and not market.price:
        raise InputError("Splits, dividends and corrections apply to prices. Set `price`.")
    if not rows.has_returns:
        return rows.frame.with_columns(
            pl.col(ROW).is_not_null().alias(LISTED), pl.lit(False).alias(DELISTED)
        )

    if market.price:
        quotes = _quotes(rows, market.price, actions)
        price = quotes["price"]
        growth = _price_growth(quotes, has_actions=actions is not None)
        listed = price.is_not_null()
    else:
        price = None
        growth = rows.simple_returns(market.returns or "", "returns") + 1
        listed = _listed_without_prices(rows, growth)

    exits = _declared_exits(rows, growth)
    growth_with_exit = growth.fill_null(1) * (1 + exits)
    growth = growth.zip_with(exits.is_null(), growth_with_exit)
    frame = rows.frame.with_columns(
        (growth - 1).alias(RETURN), listed.alias(LISTED), exits.is_not_null().alias(DELISTED)
    )
    frame = _with_level(rows, frame, growth)
    if market.volume:
        frame = frame.with_columns(_turnover(rows, market.volume, price).alias(TURNOVER))

    assumed = pl.lit(market.assumed_delisting_return, pl.Float64)
    is_declared = pl.col(DELISTED).any().over("entity")
    return frame.with_columns(pl.when(is_declared).then(0.0).otherwise(assumed).alias(EXIT))


def _quotes(rows: CalendarRows, name: str, actions: pl.DataFrame | None) -> pl.DataFrame:
    """Each row's corrected price, split and dividend."""
    price = rows.numbers(name, "price").cast(pl.Float64)
    quotes = rows.frame.select(*KEYS, price=price, split=pl.lit(1.0), dividend=pl.lit(0.0))
    if actions is not None:
        quotes = apply_actions(quotes, actions)
    rows.reject(
        quotes["price"] <= 0,
        "The price is not positive",
        "Correct it, or leave it empty if there was none.",
    )
    return quotes


def _price_growth(quotes: pl.DataFrame, has_actions: bool) -> pl.Series:
    """The growth of a holding since the last price seen."""
    price = pl.col("price")
    split = pl.col("split")
    dividend = pl.col("dividend")
    if has_actions:
        # An action on a date without a price counts at the next price. So they accumulate over
        # stretches of rows, each of which ends at a price.
        stretch = price.is_not_null().shift(1, fill_value=True).cum_sum()
        shares = split.cum_prod()
        # A dividend is paid on the shares held on its own date, before any later split.
        dividend = ((dividend * shares).cum_sum() / shares).over("entity", stretch)
        split = shares.over("entity", stretch)
    last_seen = price.forward_fill().shift().over("entity")
    return quotes.select((price + dividend) * split / last_seen).to_series()


def _listed_without_prices(rows: CalendarRows, growth: pl.Series) -> pl.Series:
    if rows.market.returns_ahead:  # being listed must not depend on the coming return
        return rows.frame[ROW].is_not_null()
    is_first = rows.frame["entity"].is_first_distinct()  # nothing came before to give it a return
    return growth.is_not_null() | is_first


def _declared_exits(rows: CalendarRows, growth: pl.Series) -> pl.Series:
    """The delisting returns that a column gives, and null on every other row."""
    name = rows.market.delisting_return
    if not isinstance(name, str):
        return growth.clear(len(growth))
    exits = rows.fractions(name, "delisting_return")
    rows.reject(exits < -1, "The delisting return is below -100%", "Check return_unit.")
    exits = rows.at_their_ends(exits)

    returns = rows.frame.select("entity", growth=growth, exit=exits)
    earlier_exits = pl.col("exit").shift().is_not_null().cum_sum()
    has_left = (earlier_exits > 0).over("entity")
    has_return = pl.coalesce("growth", "exit").is_not_null()
    rows.reject(
        returns.select(has_left & has_return).to_series(),
        "There is a return after a delisting",
        "Fill delisting_return on an asset's last row only, and leave it empty elsewhere.",
    )
    return exits


def _with_level(rows: CalendarRows, frame: pl.DataFrame, growth: pl.Series) -> pl.DataFrame:
    """Add the compounded growth, on the rows that are listed or have a return."""
    frame = frame.with_columns(growth.fill_null(1).alias(LEVEL))
    has_level = pl.col(LISTED) | pl.col(RETURN).is_not_null()
    compounded = pl.col(LEVEL).cum_prod().over("entity")
    frame = frame.with_columns(pl.when(has_level).then(compounded))
    rows.reject(
        frame[LEVEL].is_infinite(),
        "The returns compound beyond any number",
        "If they are prices, declare them as `price`.",
    )
    return frame


def _turnover(rows: CalendarRows, name: str, price: pl.Series | None) -> pl.Series:
    volume = rows.numbers(name, "volume").cast(pl.Float64)
    rows.reject(volume < 0, "The volume is negative", "Correct it or leave it empty.")
    if rows.market.volume_unit == "shares" and price is not None:
        return volume * price
    return volume
