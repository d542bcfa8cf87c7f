"""Whether forecasts predict. Standard errors allow for shared dates and overlapping labels."""

import itertools
import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.forecast.ranking import quantile_means, rank_evidence
from quantboost.forecast.skill import FEWEST_STRETCHES, Rows, Skill, measure_skill
from quantboost.panel.calendar import find_shifted, index_times
from quantboost.panel.open_dates import open_dates
from quantboost.reading.arrays import as_floats
from quantboost.reading.frame_times import with_times
from quantboost.reading.frames import (
    KEYS,
    require_columns,
    require_complete,
    require_unique,
    to_polars,
)
from quantboost.stats.claims import LEVEL, Contest, Evidence, allowing_for
from quantboost.stats.losses import ROW_LOSSES
from quantboost.stats.means import MeanTest, mean_test

_DECAY_STEPS = 5
# A forecast this close to the training mean, in deviations of the label, is only that mean.
_SAME_AS_BASELINE = 1e-6


class Score(NamedTuple):
    """One model's forecasts, judged as if no other had been tried."""

    figures: dict[str, Any]
    skill: Skill
    rows: Rows
    keys: pl.DataFrame  # the entity and time of each of those rows
    calendar: pl.Series

    def among(self, n_trials: int, effective_trials: float) -> dict[str, Any]:
        """The figures, if it is one of `n_trials` that amount to `effective_trials` apart."""
        p_value = allowing_for(self.skill.p_value, effective_trials)
        return self.figures | {
            "trials": n_trials,
            "effective_trials": effective_trials,
            "p_value": p_value,
            "predicts": p_value < LEVEL,
        }


def evaluate_forecasts(
    predictions: Any, horizon: int, *, probabilities: bool = False, baselines: Collection[str] = ()
) -> dict[str, dict[str, Any]]:
    """Score forecasts, and test each model's skill, allowing for the number of models.

    Args:
        predictions: A frame of entity, time, prediction, label and perhaps model. A column
            `baseline` holds the training mean; without it, R² is against zero alone. If
            the label is a rank, a sign or a log return, put the plain return in a column `outcome`.
        horizon: The labels' length in dates.
        probabilities: The labels are 0 and 1, and the predictions their probabilities.
        baselines: The models that make no claim to predict.

    Returns:
        By model, its figures. `predicts` says whether it has skill.
    """
    frame, calendar = _on_open_dates(*_labelled_rows(predictions))
    scores = _score_rows(frame, calendar, horizon, probabilities, baselines)
    claims = {
        name: Evidence(np.arange(len(score.skill.evidence)), score.skill.evidence)
        for name, score in scores.items()
        if name not in baselines
    }
    contest = Contest(claims, horizon=horizon)
    return {
        name: score.among(len(claims), contest.effective_trials(name))
        for name, score in scores.items()
    }


def score_models(
    predictions: Any, horizon: int, probabilities: bool, baselines: Collection[str]
) -> dict[str, Score]:
    """Each model's score, on all its dates. The arguments are those of `evaluate_forecasts`."""
    return _score_rows(*_labelled_rows(predictions), horizon, probabilities, baselines)


def _score_rows(
    frame: pl.DataFrame,
    calendar: pl.Series,
    horizon: int,
    probabilities: bool,
    baselines: Collection[str],
) -> dict[str, Score]:
    if horizon < 1:
        raise InputError(f"horizon must be at least 1, not {horizon}.")
    loss = "log_loss" if probabilities else "squared_error"
    models = {str(name): rows for (name,), rows in frame.group_by("model", maintain_order=True)}
    scores = {}
    for name, table in models.items():
        rows = _as_rows(table)
        skill = measure_skill(rows, horizon)
        if name in baselines:
            skill = skill._replace(p_value=math.nan)
        figures = _figures(table, skill, horizon, loss)
        figures["versus"] = {}
        scores[name] = Score(figures, skill, rows, table.select(KEYS), calendar)
    for first, second in itertools.combinations(models, 2):
        other = models[second].select(*KEYS, other="prediction")
        both = models[first].join(other, KEYS, maintain_order="left")
        test = _loss_saved(both, "other", horizon, loss)
        for name, rival, sign in ((first, second, 1), (second, first, -1)):
            scores[name].figures["versus"][rival] = {
                "loss_saved": sign * test.mean,
                "t": sign * test.t,
                "p_value": 2 * min(test.p_value, 1 - test.p_value),
            }
    return scores


def _labelled_rows(predictions: Any) -> tuple[pl.DataFrame, pl.Series]:
    """The checked rows that have a label, with `date` pointing into their calendar."""
    frame = with_times(to_polars(predictions, "The predictions"), "The predictions")
    require_columns(frame, ["time", "prediction", "label"], "The predictions")
    frame = frame.with_columns(
        pl.lit(name).alias(name) for name in ("model", "entity") if name not in frame
    )
    require_complete(frame, ["model", *KEYS], "The predictions")
    require_unique(frame, ["model", *KEYS], "The predictions")
    names = ("prediction", "label", "baseline", "outcome")
    given = [frame[name] for name in names if name in frame]
    frame = frame.with_columns(
        pl.Series(column.name, as_floats(column, f"The predictions: {column.name!r}"))
        for column in given
        if not column.dtype.is_numeric()
    )
    numbers = pl.col(column.name for column in given)
    calendar, dates = index_times(frame["time"])
    frame = frame.with_columns(numbers.cast(pl.Float64).fill_nan(None), date=dates)
    frame = frame.drop_nulls("label")
    are_finite = pl.all_horizontal(numbers.is_finite().fill_null(False).all())
    if frame.is_empty() or not frame.select(are_finite).item():
        raise InputError(
            "Every row that has a label needs a finite prediction, and any baseline and outcome "
            "too. There must be such rows."
        )
    return frame, calendar


def _on_open_dates(frame: pl.DataFrame, calendar: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """A stray date of one asset must not weigh as much as a whole market's."""
    by_model = frame.select("model", "date").partition_by("model")
    counts = [np.bincount(rows["date"], minlength=len(calendar)) for rows in by_model]
    is_open = open_dates(np.max(counts, axis=0))
    if is_open.all():
        return frame, calendar
    dates = frame["date"].to_numpy()
    positions = np.cumsum(is_open, dtype=dates.dtype) - 1
    frame = frame.with_columns(date=positions[dates]).filter(is_open[dates])
    return frame, calendar.filter(is_open)


def _as_rows(table: pl.DataFrame) -> Rows:
    return Rows(
        dates=table["date"].to_numpy(),
        forecast=table["prediction"].to_numpy(),
        label=table["label"].to_numpy(),
        outcome=table["outcome" if "outcome" in table else "label"].to_numpy(),
        baseline=table["baseline"].to_numpy() if "baseline" in table else None,
    )


def _loss_saved(rows: pl.DataFrame, rival: str, horizon: int, loss: str) -> MeanTest:
    """Diebold and Mariano's paired test."""
    label, ours, theirs = (rows[name].to_numpy() for name in ("label", "prediction", rival))
    return mean_test(
        ROW_LOSSES[loss](label, theirs) - ROW_LOSSES[loss](label, ours),
        rows["date"].to_numpy(),
        horizon,
    )


def _figures(rows: pl.DataFrame, skill: Skill, horizon: int, loss: str) -> dict[str, Any]:
    dates, forecast, label = (rows[name].to_numpy() for name in ("date", "prediction", "label"))
    result = _coverage(rows) | _losses(rows, horizon, loss)
    ranking = mean_test(skill.rank_ic, horizon=horizon)
    p_loss = math.nan
    if "baseline" in rows:  # beating zero proves nothing, since any drift does that
        p_loss = _loss_saved(rows, "baseline", horizon, loss).p_value
    fifths = [mean_test(fifth, horizon=horizon) for fifth in quantile_means(dates, forecast, label)]
    return result | {
        "rank_ic": ranking.mean,
        "rank_ic_se": ranking.standard_error,
        "rank_ic_t": ranking.t,
        "rank_ic_dates": skill.ranked_dates,
        "too_short": result["dates"] < FEWEST_STRETCHES * horizon,
        "p_loss": p_loss,
        "lowers_loss": p_loss < LEVEL,
        "p_ranking": skill.p_ranking,
        "p_returns": skill.p_returns,
        "p_clark_west": skill.p_clark_west,
        "p_alone": skill.p_value,
        "quantile_returns": [test.mean for test in fifths],
        "quantile_returns_se": [test.standard_error for test in fifths],
        "ic_decay": _decay(rows, horizon) if skill.ranked_dates else [],
    }


def _coverage(rows: pl.DataFrame) -> dict[str, Any]:
    """How much there was to forecast, and how much got more than the training mean."""
    forecast = pl.col("prediction")
    if "baseline" in rows:
        least = _SAME_AS_BASELINE * pl.col("label").std().fill_null(0)
        is_real = (forecast - pl.col("baseline")).abs() > least
    else:
        is_real = ((forecast.max() > forecast.min()) | (pl.len() == 1)).over("date")
    real = rows.select("date", "entity", is_real.alias("is_real")).filter("is_real")
    return {
        "rows": len(rows),
        "dates": rows["date"].n_unique(),
        "assets": rows["entity"].n_unique(),
        "forecast_dates": real["date"].n_unique(),
        "forecast_assets": real["entity"].n_unique(),
    }


def _losses(rows: pl.DataFrame, horizon: int, loss: str) -> dict[str, Any]:
    dates, forecast, label = (rows[name].to_numpy() for name in ("date", "prediction", "label"))
    names = {"mse": "squared_error", "mae": "absolute_error"}
    rivals = {"r2_zero": "zero", "r2": "baseline"}
    if loss == "log_loss":
        names[loss] = loss
    else:  # zero is no probability
        rows = rows.with_columns(zero=0.0)
    result = {}
    for key, name in names.items():
        test = mean_test(ROW_LOSSES[name](label, forecast), dates, horizon)
        result[key] = test.mean
        result[f"{key}_se"] = test.standard_error
    for key, rival in rivals.items():
        result[key] = result[f"{key}_se"] = math.nan
        if rival in rows:
            saved = _loss_saved(rows, rival, horizon, "squared_error")
            total = (result["mse"] + saved.mean) or math.nan
            result[key] = saved.mean / total
            result[f"{key}_se"] = saved.standard_error / total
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
        test = mean_test(rank_evidence(dates, forecast, matched).rank_ic, horizon=horizon)
        decay.append({"age": age, "rank_ic": test.mean, "se": test.standard_error})
    return decay
