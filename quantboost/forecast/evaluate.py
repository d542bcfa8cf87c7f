"""Whether forecasts predict. Standard errors allow for shared dates and overlapping labels."""

import itertools
import math
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.forecast.ranking import quantile_means, rank_correlations
from quantboost.panel.calendar import find_shifted, index_times
from quantboost.reading.frames import (
    KEYS,
    require_columns,
    require_complete,
    require_unique,
    to_polars,
)
from quantboost.stats.losses import ROW_LOSSES
from quantboost.stats.means import MeanTest, holm, mean_test

LEVEL = 0.05
# The share of that level spent on the ranking test; the rest goes to the test of the loss.
_RANKING_SHARE = 0.9
FEWEST_STRETCHES = 10  # of one horizon each, below which no test is to be trusted
_DECAY_STEPS = 5


def evaluate_forecasts(
    predictions: Any, horizon: int, *, probabilities: bool = False, baselines: Collection[str] = ()
) -> dict[str, dict[str, Any]]:
    """Results by model, for a frame of entity, time, prediction, label and perhaps model.

    `horizon` is the labels' length in dates. A column `baseline` holds the training mean; without
    it the comparison is with zero alone. `baselines` names models that make no claim to predict.
    """
    frame = to_polars(predictions)
    require_columns(frame, ["time", "prediction", "label"], "The predictions")
    frame = frame.with_columns(
        pl.lit(name).alias(name) for name in ("model", "entity") if name not in frame
    )
    require_complete(frame, ["model", *KEYS], "The predictions")
    require_unique(frame, ["model", *KEYS], "The predictions")
    if horizon < 1:
        raise InputError(f"horizon must be at least 1, not {horizon}.")
    numbers = pl.col(name for name in ("prediction", "label", "baseline") if name in frame)
    frame = frame.with_columns(
        numbers.cast(pl.Float64).fill_nan(None), date=index_times(frame["time"])[1]
    )
    frame = frame.drop_nulls("label")
    if (
        frame.is_empty()
        or not frame.select(pl.all_horizontal(numbers.is_finite().fill_null(False).all())).item()
    ):
        raise InputError(
            "Every row that has a label needs a finite prediction, and there must be such rows."
        )
    loss = "log_loss" if probabilities else "squared_error"
    models = {str(name): rows for (name,), rows in frame.group_by("model", maintain_order=True)}
    results = {name: _evaluate(rows, horizon, loss) for name, rows in models.items()}
    claims = [name for name in models if name not in baselines]
    adjusted = dict(
        zip(claims, holm(np.array([results[name]["p_value"] for name in claims])), strict=True)
    )
    for name, result in results.items():
        result["p_value"] = float(adjusted.get(name, math.nan))
        result["predicts"] = result["p_value"] < LEVEL
        result["versus"] = {}
    for first, second in itertools.combinations(models, 2):
        both = models[first].join(
            models[second].select(*KEYS, other="prediction"), KEYS, maintain_order="left"
        )
        test = _loss_saved(both, "other", horizon, loss)
        for name, other, sign in ((first, second, 1), (second, first, -1)):
            two_sided = 2 * min(test.p_value, 1 - test.p_value)
            results[name]["versus"][other] = {
                "loss_saved": sign * test.mean,
                "t": sign * test.t,
                "p_value": two_sided,
            }
    return results


def _loss_saved(rows: pl.DataFrame, rival: str, horizon: int, loss: str) -> MeanTest:
    """Diebold and Mariano's paired test."""
    label, ours, theirs = (rows[name].to_numpy() for name in ("label", "prediction", rival))
    return mean_test(
        ROW_LOSSES[loss](label, theirs) - ROW_LOSSES[loss](label, ours),
        rows["date"].to_numpy(),
        horizon,
    )


def _evaluate(rows: pl.DataFrame, horizon: int, loss: str) -> dict[str, Any]:
    dates, forecast, label = (rows[name].to_numpy() for name in ("date", "prediction", "label"))
    result: dict[str, Any] = {"rows": len(rows), "dates": rows["date"].n_unique()}
    names = {"mse": "squared_error", "mae": "absolute_error"} | (
        {loss: loss} if loss == "log_loss" else {}
    )
    for key, name in names.items():
        test = mean_test(ROW_LOSSES[name](label, forecast), dates, horizon)
        result[key], result[f"{key}_se"] = test.mean, test.standard_error
    rows = rows.with_columns(zero=0.0)
    for key, rival in (("r2_zero", "zero"), ("r2", "baseline")):
        result[key] = result[f"{key}_se"] = math.nan
        if rival in rows and (rival, loss) != ("zero", "log_loss"):  # zero is no probability
            saved = _loss_saved(rows, rival, horizon, "squared_error")
            total = (result["mse"] + saved.mean) or math.nan
            result[key], result[f"{key}_se"] = saved.mean / total, saved.standard_error / total
    by_date = rank_correlations(dates, forecast, label)
    ranking = mean_test(by_date, horizon=horizon)
    result |= {
        "rank_ic": ranking.mean,
        "rank_ic_se": ranking.standard_error,
        "rank_ic_t": ranking.t,
        "rank_ic_dates": ranking.n_dates,
    }

    # Beating zero proves nothing, since any drift does that.
    by_loss = (
        _loss_saved(rows, "baseline", horizon, loss).p_value if "baseline" in rows else math.nan
    )
    by_rank = ranking.p_value if ranking.n_dates >= FEWEST_STRETCHES * horizon else math.nan
    combined = (
        by_loss
        if math.isnan(by_rank)
        else np.fmin(by_rank / _RANKING_SHARE, by_loss / (1 - _RANKING_SHARE))
    )
    result["too_short"] = result["dates"] < FEWEST_STRETCHES * horizon
    result |= {
        "p_loss": by_loss,
        "lowers_loss": by_loss < LEVEL,
        "p_ranking": by_rank,
        "p_value": math.nan if result["too_short"] else float(combined),
    }
    fifths = [mean_test(fifth, horizon=horizon) for fifth in quantile_means(dates, forecast, label)]
    result["quantile_returns"] = [test.mean for test in fifths]
    result["quantile_returns_se"] = [test.standard_error for test in fifths]
    result["ic_decay"] = _decay(rows, horizon) if ranking.n_dates else []
    return result


def _decay(rows: pl.DataFrame, horizon: int) -> list[dict[str, float]]:
    """The rank IC of forecasts that are 0, 1, 2, ... horizons old."""
    entity = (
        rows["entity"]
        .cast(pl.String)
        .cast(pl.Categorical)
        .to_physical()
        .to_numpy()
        .astype(np.int64)
    )
    dates, forecast, label = (rows[name].to_numpy() for name in ("date", "prediction", "label"))
    keys = entity << 32 | dates
    order = np.argsort(keys, kind="stable")
    keys, dates, forecast, label = keys[order], dates[order], forecast[order], label[order]
    decay = []
    for age in range(0, _DECAY_STEPS * horizon, horizon):
        matched = np.append(label, np.nan)[find_shifted(keys, age)]
        test = mean_test(rank_correlations(dates, forecast, matched), horizon=horizon)
        decay.append({"age": age, "rank_ic": test.mean, "se": test.standard_error})
    return decay
