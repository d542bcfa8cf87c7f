"""The fourth stage: each model's out-of-sample forecasts, and the trades that they lead to."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from quantboost.errors import at_place
from quantboost.reading.frames import KEYS
from quantboost.study.design import Design
from quantboost.study.fits import Contestant, Fits, place_of
from quantboost.study.prepared import Plan
from quantboost.trading.backtest import Backtest
from quantboost.user_code import importing_beside


@dataclass(frozen=True)
class Forecasts:
    """What each model said, and what trading on that gave."""

    # Of entity, time, label, prediction, and the training mean as baseline.
    by_model: Mapping[str, pl.DataFrame]
    backtests: Mapping[str, Backtest]  # empty without a strategy

    def stacked(self) -> pl.DataFrame:
        """All models' forecasts in one frame, with a column `model`."""
        return pl.concat(
            rows.with_columns(model=pl.lit(name)) for name, rows in self.by_model.items()
        )


def forecast(
    contestants: Mapping[str, Contestant], fits: Fits, design: Design, plan: Plan, threads: int
) -> Forecasts:
    """Forecast every row from the first refit on, each with the latest fit before it.

    Args:
        contestants: The models.
        fits: Their fits.
        design: The rows.
        plan: The windows that were fitted, and the desk that trades.
        threads: The most to use.
    """
    windows = plan.windows
    blocks = rows_by_window(design, plan)
    means = [design.y[design.training_rows(window)].mean() for window in windows]
    rows = design.rows.select(*KEYS, "label")[np.concatenate(blocks)]
    rows = rows.with_columns(baseline=np.repeat(means, list(map(len, blocks))))
    by_model = {}
    for name, own in fits.by_model.items():
        predictions = []
        for fit, window, block in zip(own, windows, blocks, strict=True):
            place = place_of(name, plan.calendar[window.refit])
            with at_place(place), importing_beside(contestants[name].source):
                predictions.append(fit.model.predict(design.features, block, threads))
        by_model[name] = rows.with_columns(prediction=np.concatenate(predictions))
    desk = plan.desk
    backtests = {name: desk.trade(each) for name, each in by_model.items()} if desk else {}
    return Forecasts(by_model, backtests)


def rows_by_window(design: Design, plan: Plan) -> list[np.ndarray]:
    """The numbers of the rows that each window forecasts, by time and then entity."""
    order = design.rows.select(pl.arg_sort_by("time", "entity")).to_series().to_numpy()
    dates = design.dates[order]
    return [
        order[np.searchsorted(dates, window.refit) : np.searchsorted(dates, window.stop)]
        for window in plan.windows
    ]
