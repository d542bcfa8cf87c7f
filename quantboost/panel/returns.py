"""Working out returns from prices or from declared returns, with actions and delistings.

Growth, here, is one plus a simple return.
"""

import polars as pl

from quantboost.errors import InputError
from quantboost.panel.actions import apply_actions
from quantboost.panel.columns import DELISTED, IDLE, LEVEL, LISTED, RETURN, ROW, TURNOVER, UNPAID
from quantboost.panel.rows import CalendarRows
from quantboost.reading.frames import KEYS


def with_returns(
    rows: CalendarRows, actions: pl.DataFrame | None, on_open_date: pl.Series
) -> pl.DataFrame:
    """The frame of some rows, with the columns that follow from its quotes.

    It always gains LISTED and DELISTED. A market with prices or returns also gives RETURN and
    LEVEL, and TURNOVER if it has a volume.

    Args:
        rows: A market's rows, with IDLE.
        actions: Splits, dividends and corrected prices.
        on_open_date: For each row, whether the market was open.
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
        if market.adjustment:
            quotes = _adjusted(rows, quotes, market.adjustment)
        growth = _price_growth(quotes, has_actions=actions is not None)
        listed = price.is_not_null()
    else:
        price = None
        growth = rows.simple_returns(market.returns or "", "returns") + 1
        listed = _listed_without_prices(rows, growth)

    exits = _declared_exits(rows, growth)
    growth_with_exit = growth.fill_null(1) * (1 + exits)
    growth = growth.zip_with(exits.is_null(), growth_with_exit)
    frame = rows.frame.with_columns(listed.alias(LISTED), exits.is_not_null().alias(DELISTED))
    is_void = ~on_open_date | (frame[IDLE] & ~frame[DELISTED])
    if is_void.any():
        frame, growth = _passing_over(frame, growth, is_void, from_prices=price is not None)
    frame = with_growth(frame.with_columns(pl.col(LISTED) & ~pl.col(IDLE)), growth)
    rows.reject(
        frame[LEVEL].is_infinite(),
        "The returns compound beyond any number",
        "If they are prices, declare them as `price`.",
    )
    if market.volume:
        frame = frame.with_columns(_turnover(rows, market.volume, price).alias(TURNOVER))
    return frame


def _passing_over(
    frame: pl.DataFrame, growth: pl.Series, is_void: pl.Series, from_prices: bool
) -> tuple[pl.DataFrame, pl.Series]:
    """Take the price from the void rows. Any move that they show counts at the next real price."""
    has_price = (frame[LISTED] | growth.is_not_null()) & ~is_void
    moves = frame.select("entity", growth=growth, has_price=has_price)
    own = pl.col("growth")
    prices_before = pl.col("has_price").cum_sum().shift(1, fill_value=0).over("entity")
    moves = moves.with_columns(prices_before=prices_before)
    compounded = pl.lit(_since_last_price(moves))
    # Nothing can be held before an entity's first real price.
    at_first_price = pl.when(frame[DELISTED] | (not from_prices)).then(own)
    is_held = pl.col("prices_before") > 0
    moves = moves.select(
        growth=pl.when("has_price").then(
            pl.when(is_held).then(compounded).otherwise(at_first_price)
        ),
        unpaid=pl.when(is_held & ~pl.col("has_price")).then(compounded - 1).otherwise(0.0),
    )
    frame = frame.with_columns(pl.col(LISTED) & ~is_void, moves["unpaid"].alias(UNPAID))
    return frame, moves["growth"]


def _since_last_price(moves: pl.DataFrame) -> pl.Series:
    """Each row's growth, compounded with that of the rows without a price just before it."""
    growth = pl.col("growth").fill_null(1)
    has_price = pl.col("has_price")
    in_gaps = moves.with_row_index("row").filter(~has_price | ~has_price.shift(fill_value=True))
    compounded = in_gaps.select(growth.cum_prod().over("entity", "prices_before")).to_series()
    return moves.select(growth).to_series().scatter(in_gaps["row"], compounded)


def with_growth(frame: pl.DataFrame, growth: pl.Series) -> pl.DataFrame:
    """A panel's `frame` with the RETURN and LEVEL that follow from each row's `growth`."""
    frame = frame.with_columns((growth - 1).alias(RETURN), growth.fill_null(1).alias(LEVEL))
    has_level = pl.col(LISTED) | pl.col(RETURN).is_not_null()
    compounded = pl.col(LEVEL).cum_prod().over("entity")
    return frame.with_columns(pl.when(has_level).then(compounded))


def _quotes(rows: CalendarRows, name: str, actions: pl.DataFrame | None) -> pl.DataFrame:
    """Each row's corrected price, split and dividend."""
    price = rows.numbers(name, "price").cast(pl.Float64)
    quotes = rows.frame.select(*KEYS, price=price, split=pl.lit(1.0), dividend=pl.lit(0.0))
    if actions is not None:
        quotes = apply_actions(quotes, actions)
    rows.reject(
        quotes["price"] <= 0,
        "The price is not positive",
        "If it is a code for no price, list it in `missing`. If a minus sign marks the midpoint of "
        "two quotes, as in CRSP, set negative_price = 'midpoint'. Otherwise correct it.",
    )
    return quotes


def _adjusted(rows: CalendarRows, quotes: pl.DataFrame, name: str) -> pl.DataFrame:
    factor = rows.numbers(name, "adjustment").cast(pl.Float64)
    rows.reject(
        quotes["price"].is_not_null() & (factor <= 0).fill_null(True),
        "The adjustment is missing or not positive",
        "Every price needs one: 1 leaves it as it is.",
    )
    return quotes.with_columns(pl.col("price") * factor, pl.col("dividend") * factor.fill_null(1))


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
    rows.require_possible(exits, name, "delisting_return")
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


def _turnover(rows: CalendarRows, name: str, price: pl.Series | None) -> pl.Series:
    volume = rows.numbers(name, "volume").cast(pl.Float64)
    rows.reject(volume < 0, "The volume is negative", "Correct it, or list it in `missing`.")
    if rows.market.volume_unit == "shares" and price is not None:
        return volume * price
    return volume
