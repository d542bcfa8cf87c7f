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


def us_stocks() -> pl.DataFrame:
    """Daily adjusted closes of 20 US stocks: entity, time, close. Needs the extra `samples`."""
    package = importlib.util.find_spec("skfolio")  # importing it would take seconds
    if package is None or package.origin is None:
        raise InputError(
            'The sample prices come with skfolio. In the checkout: pip install ".[samples]"'
        )
    return read_table(
        Path(package.origin).parent / "datasets/data/sp500_dataset.csv.gz", wide="close"
    )


def synthetic_market(
    n_assets: int = 60, n_dates: int = 1500, strength: float = 0.05, seed: int = 0
) -> pl.DataFrame:
    """Daily rows of entity, time, close, volume, value, quality and delisting_return.

    `value` and `quality` drift slowly. A nonlinear function of the two sets the next day's expected
    return, and `strength` is its correlation with an asset's own return; 0 plants nothing. There is
    a common factor. A quarter of the assets list late, and a fifth delist, losing nothing on
    average.
    """
    if not 0 <= strength < 1 or n_assets < 1 or n_dates < 10 or n_assets * n_dates > 10**8:
        raise InputError(
            "A synthetic market needs 0 <= strength < 1, an asset, 10 dates, and at most 100 "
            "million rows."
        )
    rng, shape = np.random.default_rng(seed), (n_dates, n_assets)
    traits = rng.standard_normal((n_dates, 2, n_assets))
    for date in range(1, n_dates):
        traits[date] = 0.98 * traits[date - 1] + np.sqrt(1 - 0.98**2) * traits[date]
    value, quality = traits[:, 0], traits[:, 1]
    signal = (
        np.tanh(value) + np.tanh(value) * np.tanh(2 * quality) + np.cos(quality) - np.exp(-0.5)
    ) / 0.92
    own = np.sqrt(1 - strength**2) * rng.standard_t(6, shape) / np.sqrt(1.5)
    own[1:] += strength * signal[:-1]
    factor = 0.01 * rng.standard_normal((n_dates, 1))
    returns = np.maximum(
        factor * rng.uniform(0.6, 1.4, n_assets) + own * rng.uniform(0.012, 0.022, n_assets), -0.9
    )
    close = rng.uniform(20, 100, n_assets) * np.cumprod(1 + returns, axis=0)
    traded = np.exp(rng.normal(17, 0.8, n_assets) + 0.4 * rng.standard_normal(shape))
    first = np.where(rng.random(n_assets) < 0.25, rng.integers(0, n_dates // 2, n_assets), 0)
    last = np.where(
        rng.random(n_assets) < 0.2, rng.integers(n_dates // 2, n_dates - 1, n_assets), n_dates
    )
    first[0], last[0] = 0, n_dates  # so that every date has a row
    dates = np.arange(n_dates)[:, None]
    exits = np.where(dates == last, rng.choice([-0.3, 0.3], n_assets), np.nan)
    entity, date_of = np.nonzero(((dates >= first) & (dates <= last)).T)
    columns = {
        "close": close,
        "volume": np.round(traded / close),
        "value": value,
        "quality": quality,
        "delisting_return": exits,
    }
    return pl.DataFrame(
        {
            "entity": pl.Series([f"S{number:03}" for number in range(n_assets)]).gather(entity),
            "time": np.busday_offset(np.datetime64("2015-01-02"), date_of),
            **{name: values[date_of, entity] for name, values in columns.items()},
        },
        nan_to_null=True,
    )
