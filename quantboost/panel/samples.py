"""Markets to try things on: a synthetic one, and real prices that another package ships."""

import importlib.util
from pathlib import Path

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.reading.tables import read_table

US_STOCKS_NOTE = (
    "The sample is 20 large US stocks that all lasted from 1990 to 2022, as shipped with skfolio. "
    "It holds survivors only, so results on it are flattered and prove nothing about a strategy."
)

_FEWEST_DATES = 10
_MOST_ROWS = 100_000_000
_FIRST_DAY = "2015-01-02"

_TRAIT_PERSISTENCE = 0.98  # the correlation from one date to the next
_SIGNAL_DEVIATION = 0.92  # before it is scaled to 1
_TAIL_DEGREES = 6  # of Student's t, for an asset's own returns
_FACTOR_VOLATILITY = 0.01
_WORST_RETURN = -0.9

# Each asset draws its own from between these bounds.
_BETAS = (0.6, 1.4)
_OWN_VOLATILITIES = (0.012, 0.022)
_FIRST_PRICES = (20, 100)

# The logarithm of the money traded in a day.
_LOG_TURNOVER_MEAN = 17
_LOG_TURNOVER_ACROSS_ASSETS = 0.8
_LOG_TURNOVER_ACROSS_DATES = 0.4

_SHARE_LISTING_LATE = 0.25
_SHARE_DELISTING = 0.2
_DELISTING_RETURNS = (-0.3, 0.3)


def us_stocks() -> pl.DataFrame:
    """Daily adjusted closes of 20 US stocks: entity, time, close. Needs the extra `samples`."""
    package = importlib.util.find_spec("skfolio")  # importing it would take seconds
    if package is None or package.origin is None:
        raise InputError(
            'The sample prices come with skfolio. In the checkout: pip install ".[samples]"'
        )
    path = Path(package.origin).parent / "datasets/data/sp500_dataset.csv.gz"
    return read_table(path, wide="close")


def synthetic_market(
    n_assets: int = 60, n_dates: int = 1500, strength: float = 0.05, seed: int = 0
) -> pl.DataFrame:
    """Make up a daily market with a planted signal.

    Two traits, `value` and `quality`, drift slowly, and a nonlinear function of them sets the next
    day's expected return. There is a common factor. A quarter of the assets list late, and a fifth
    delist, losing nothing on average.

    Args:
        n_assets: How many assets there are in all.
        n_dates: How many weekdays, from the start of 2015.
        strength: The signal's correlation with an asset's own return. 0 plants nothing.
        seed: The same seed gives the same market.

    Returns:
        Rows of entity, time, close, volume, value, quality and delisting_return.
    """
    is_too_small = n_assets < 1 or n_dates < _FEWEST_DATES
    if not 0 <= strength < 1 or is_too_small or n_assets * n_dates > _MOST_ROWS:
        raise InputError(
            "A synthetic market needs 0 <= strength < 1, an asset, 10 dates, and at most 100 "
            "million rows."
        )
    # Drawing in another order would change the market of every seed.
    rng = np.random.default_rng(seed)
    value, quality = _draw_traits(rng, n_dates, n_assets)
    returns = _draw_returns(rng, _signal(value, quality), strength)
    close = rng.uniform(*_FIRST_PRICES, n_assets) * np.cumprod(1 + returns, axis=0)
    turnover = _draw_turnover(rng, n_dates, n_assets)
    first, last = _draw_lives(rng, n_dates, n_assets)
    exits = rng.choice(_DELISTING_RETURNS, n_assets)

    dates = np.arange(n_dates)[:, None]
    columns = {
        "close": close,
        "volume": np.round(turnover / close),
        "value": value,
        "quality": quality,
        "delisting_return": np.where(dates == last, exits, np.nan),
    }
    return _listed_rows(columns, is_listed=(dates >= first) & (dates <= last))


def _draw_traits(
    rng: np.random.Generator, n_dates: int, n_assets: int
) -> tuple[np.ndarray, np.ndarray]:
    """Two autoregressions for each asset, which are standard normal on every date."""
    traits = rng.standard_normal((n_dates, 2, n_assets))
    renewal = np.sqrt(1 - _TRAIT_PERSISTENCE**2)
    for date in range(1, n_dates):
        traits[date] = _TRAIT_PERSISTENCE * traits[date - 1] + renewal * traits[date]
    return traits[:, 0], traits[:, 1]


def _signal(value: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """A function of the traits with mean 0 and variance 1, much of which a linear model misses."""
    interaction = np.tanh(value) * np.tanh(2 * quality)
    mean_of_cosine = np.exp(-0.5)
    return (np.tanh(value) + interaction + np.cos(quality) - mean_of_cosine) / _SIGNAL_DEVIATION


def _draw_returns(rng: np.random.Generator, signal: np.ndarray, strength: float) -> np.ndarray:
    n_dates, n_assets = signal.shape
    shocks = rng.standard_t(_TAIL_DEGREES, signal.shape)
    shock_deviation = np.sqrt(_TAIL_DEGREES / (_TAIL_DEGREES - 2))
    own = np.sqrt(1 - strength**2) * shocks / shock_deviation
    own[1:] += strength * signal[:-1]

    factor = _FACTOR_VOLATILITY * rng.standard_normal((n_dates, 1))
    beta = rng.uniform(*_BETAS, n_assets)
    volatility = rng.uniform(*_OWN_VOLATILITIES, n_assets)
    return np.maximum(factor * beta + own * volatility, _WORST_RETURN)


def _draw_turnover(rng: np.random.Generator, n_dates: int, n_assets: int) -> np.ndarray:
    usual = rng.normal(_LOG_TURNOVER_MEAN, _LOG_TURNOVER_ACROSS_ASSETS, n_assets)
    daily = _LOG_TURNOVER_ACROSS_DATES * rng.standard_normal((n_dates, n_assets))
    return np.exp(usual + daily)


def _draw_lives(
    rng: np.random.Generator, n_dates: int, n_assets: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each asset's first and last date. A survivor's last is beyond the calendar."""
    middle = n_dates // 2
    lists_late = rng.random(n_assets) < _SHARE_LISTING_LATE
    first = np.where(lists_late, rng.integers(0, middle, n_assets), 0)
    delists = rng.random(n_assets) < _SHARE_DELISTING
    last = np.where(delists, rng.integers(middle, n_dates - 1, n_assets), n_dates)
    # One asset lasts throughout, so that every date has a row.
    first[0] = 0
    last[0] = n_dates
    return first, last


def _listed_rows(columns: dict[str, np.ndarray], is_listed: np.ndarray) -> pl.DataFrame:
    """Matrices of dates by assets as one long frame, sorted by entity and time."""
    asset, date = np.nonzero(is_listed.T)
    names = pl.Series([f"S{number:03}" for number in range(is_listed.shape[1])])
    return pl.DataFrame(
        {
            "entity": names.gather(asset),
            "time": np.busday_offset(np.datetime64(_FIRST_DAY), date),
            **{name: values[date, asset] for name, values in columns.items()},
        },
        nan_to_null=True,
    )
