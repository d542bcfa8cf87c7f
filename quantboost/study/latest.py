"""Scoring the newest date with a study's last fitted models."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.files import as_json
from quantboost.reading.frames import KEYS
from quantboost.report.results import Results, results_folder
from quantboost.study.design import lay_out, probe_functions, study_features
from quantboost.study.inputs import load_inputs
from quantboost.study.models import load_fitted, predict
from quantboost.study.runner import StudyLike
from quantboost.study.spec import Study, load_study
from quantboost.study.strategy import Desk


def predict_latest(
    study: StudyLike, out: str | Path | None = None, *, data: str | Path | None = None
) -> pl.DataFrame:
    """Each model's forecast for the data's newest date and, with a strategy, its target weight."""
    (spec, folder), results = load_study(study), Results(results_folder(study, out))
    inputs = load_inputs(spec, folder, None if data is None else Path(data), unseal=True)
    panel = inputs.panel(spec)
    features, newest = study_features(spec, panel, inputs)[0], panel.calendar[-1]
    if change := _change(spec, features, panel.calendar, results.summary):
        raise InputError(
            f"{change} has changed since the models in {results.folder} were fitted. Run the "
            "study again."
        )
    rows = features.select(*KEYS, known_at="time", label=pl.lit(None, pl.Float64))
    design = lay_out(
        rows,
        list(spec.features),
        features.get_column,
        panel.calendar,
        results.summary["data"]["levels"],
    )
    desk, tables = Desk.open(spec, panel, len(panel.calendar) - 1), []
    for name, model in results.summary["models"].items():
        fitted = load_fitted(results.folder / model["last"])
        # Earlier forecasts keep the schedule, and fill the older tranches.
        earlier = results.predictions.filter(
            pl.col("model") == name,
            pl.col("time") < newest,
            pl.col("time").is_in(panel.calendar.implode()),
        )
        since = earlier["time"].max()
        unscored = (
            (rows["time"] >= newest if since is None else rows["time"] > since)
            .arg_true()
            .to_numpy()
        )
        scored = rows.select(KEYS)[unscored].with_columns(
            prediction=predict(fitted, design, unscored)
        )
        table = scored.filter(pl.col("time") == newest).select(
            *KEYS, pl.lit(name).alias("model"), "prediction"
        )
        if desk:
            history = pl.concat([earlier.select(scored.columns), scored])
            weights = desk.targets(history, spec.label.transform == "sign", last_too=True)[-1]
            table = table.join(
                pl.DataFrame({"entity": desk.assets, "weight": weights}),
                "entity",
                "left",
                maintain_order="left",
            )
        tables.append(table.sort("prediction", descending=True, maintain_order=True))
    return pl.concat(tables)


def _change(
    study: Study, features: pl.DataFrame, calendar: pl.Series, fitted: dict[str, Any]
) -> str | None:
    """What no longer means what it did to the fitted models."""
    current = as_json(study.model_dump(exclude_none=True, warnings=False))
    for section in ("features", "label"):
        if _without_code(current[section]) != _without_code(fitted["study"][section]):
            return f"[{section}]"
    if study.lag != fitted["study"].get("strategy", {}).get("lag", 0):
        return "strategy.lag"
    probes, last_refit = fitted["data"]["function_probes"], fitted["refits"][-1]["test_from"]
    if not probes:
        return None
    time = next((time for time in calendar.reverse() if as_json(time) == last_refit), None)
    if time is None:  # the file no longer reaches back that far
        return None
    for name, values in probe_functions(study, features, time).items():
        if len(values) != len(probes[name]) or not np.allclose(values, probes[name], 1e-3, 0):
            return f"The code or the data of features.{name}"
    return None


def _without_code(section: dict) -> list:
    return [
        (name, {**value, "function": None} if isinstance(value, dict) else value)
        for name, value in section.items()
    ]
