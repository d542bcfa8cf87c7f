"""Scoring the newest date with a study's last fitted models."""

from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError, at_place
from quantboost.features.labels import Label
from quantboost.files import as_json
from quantboost.kernels.team import thread_count
from quantboost.reading.frames import KEYS
from quantboost.runs.layout import results_folder
from quantboost.runs.record import RunRecord
from quantboost.runs.saved import SavedRun
from quantboost.study.design import lay_out
from quantboost.study.execution import require_unforked
from quantboost.study.forecasters.encoding import Encoding, Features, Form
from quantboost.study.forecasters.fitted import FittedModel
from quantboost.study.forecasters.making import source_file
from quantboost.study.inputs import load_inputs
from quantboost.study.prepared import probe_functions, study_features
from quantboost.study.probes import still_holds
from quantboost.study.spec import Study, StudyLike, load_study
from quantboost.study.standing import standing_targets
from quantboost.study.strategy import Desk
from quantboost.user_code import importing_beside

_PROBE_TOLERANCE = 1e-3  # relative; a function may round differently on a longer file


def predict_latest(
    study: StudyLike,
    out: str | Path | None = None,
    *,
    run: str | int | None = None,
    data: str | Path | None = None,
) -> pl.DataFrame:
    """Forecast the data's newest date with each model's last fit.

    Args:
        study: The path of a study file, or a dict of the same shape.
        out: Its results folder. Unset: results/NAME beside the study file.
        run: The name or number of the run whose models to use. Unset: the newest.
        data: A folder to look in first for the study's files.

    Returns:
        Entity, time, model and prediction. A strategy adds the `weight` that stands since the date
        on which it last `rebalanced`, and the date of its `next_rebalance`, which a holiday may
        put off.
    """
    require_unforked()
    spec, folder = load_study(study)
    saved = SavedRun(results_folder(study, out), run)
    inputs = load_inputs(spec, folder, data, unseal=True)
    panel = inputs.panel(spec)
    rows = study_features(spec, panel, inputs)[0]
    if change := _change(spec, rows, panel.calendar, saved.record):
        raise InputError(
            f"{change} has changed since the models in {saved.folder} were fitted. Run the "
            "study again."
        )
    features = lay_out(len(rows), list(spec.features), rows.get_column)
    earlier_dates = saved.predictions["time"].unique()
    first_test = panel.calendar.search_sorted(earlier_dates.sort().head(1))[0]
    first_test = min(first_test, len(panel.calendar) - 1)
    desk = Desk.open(spec.strategy, spec.costs, spec.label, panel, first_test)
    n_before = int((earlier_dates < panel.calendar[0]).sum())  # the file may now start later
    tables = []
    sources = {name: source_file(model, folder) for name, model in spec.models.items()}
    for model in saved.record.models:
        with importing_beside(sources.get(model)):
            forecasts = _forecasts_to_date(
                saved, model, rows.select(KEYS), features, panel.calendar
            )
        tables.append(_newest(forecasts, model, panel.calendar[-1], desk, n_before))
    return pl.concat(tables)


def _forecasts_to_date(
    run: SavedRun, name: str, keys: pl.DataFrame, features: Features, calendar: pl.Series
) -> pl.DataFrame:
    """The run's own forecasts, which keep the schedule and fill older tranches, then new ones."""
    newest = calendar[-1]
    earlier = run.predictions.filter(
        pl.col("model") == name,
        pl.col("time") < newest,
        pl.col("time").is_in(calendar.implode()),
    ).select(*KEYS, "prediction")
    last_scored = earlier["time"].max()
    is_new = keys["time"] >= newest if last_scored is None else keys["time"] > last_scored
    summary = run.record.models[name]
    encoding = Encoding(Form(summary.inputs), run.record.data.levels)
    model = FittedModel(run.read(summary.last), PurePosixPath(summary.last).suffix, encoding)
    unscored = is_new.arg_true().to_numpy()
    with at_place(f"models.{name}"):
        model.require_runnable(run.record.versions["python"])
        if summary.probe and not still_holds(summary.probe, model):
            raise InputError(
                "Code that it uses has changed since it was fitted, and its forecasts with it. "
                "Run the study again."
            )
        predictions = model.predict(features, unscored, thread_count(-1), run.path / summary.last)
    return pl.concat([earlier, keys[unscored].with_columns(prediction=predictions)])


def _newest(
    forecasts: pl.DataFrame, model: str, time: Any, desk: Desk | None, n_before: int
) -> pl.DataFrame:
    table = forecasts.filter(pl.col("time") == time).select("entity", "prediction")
    if desk:
        targets = standing_targets(desk, forecasts, n_before)
        # An asset that has no price today is not forecast, but its target stands.
        is_shown = pl.col("prediction").is_not_null() | (pl.col("weight") != 0)
        table = targets.join(table, "entity", "left", maintain_order="left").filter(is_shown)
    table = table.select(
        "entity",
        pl.lit(time, forecasts["time"].dtype).alias("time"),
        pl.lit(model).alias("model"),
        "prediction",
        pl.exclude("entity", "prediction"),
    )
    return table.sort("prediction", descending=True, nulls_last=True, maintain_order=True)


def _change(
    study: Study, features: pl.DataFrame, calendar: pl.Series, fitted: RunRecord
) -> str | None:
    """What no longer means what it did to the fitted models."""
    settings = study.as_settings()
    for section in ("features", "label"):
        if _without_code(settings[section]) != _without_code(fitted.study[section]):
            return f"[{section}]"
    had_strategy = "strategy" in fitted.study
    if (study.strategy or had_strategy) and study.lag != _lag_of(fitted):
        return "strategy.lag"
    probes = fitted.data.function_probes
    if not probes:
        return None
    last_refit = fitted.refits[-1].test_from
    time = next((time for time in calendar.reverse() if as_json(time) == last_refit), None)
    if time is None:  # the file no longer reaches back that far
        return None
    for name, values in probe_functions(study.features, features, time).items():
        before = np.array(probes[name], float)
        if len(values) != len(before) or not np.allclose(values, before, _PROBE_TOLERANCE, 0):
            return f"The code or the data of features.{name}"
    return None


def _lag_of(fitted: RunRecord) -> int:
    if "strategy" in fitted.study:
        return fitted.study["strategy"]["lag"]
    label = Label.model_validate(fitted.study["label"])
    return 0 if fitted.saved.format == 1 else label.own_lag


def _without_code(section: dict[str, Any]) -> list[tuple[str, Any]]:
    """A function may be renamed or moved. Its probes show whether it still does the same."""
    return [
        (name, value | {"function": None} if isinstance(value, dict) else value)
        for name, value in section.items()
    ]
