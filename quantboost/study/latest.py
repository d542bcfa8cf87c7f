"""Scoring the newest date with a study's last fitted models."""

from pathlib import Path

import polars as pl

from quantboost.data.frames import KEYS
from quantboost.errors import InputError
from quantboost.files import as_json
from quantboost.report.results import Results, results_folder
from quantboost.study.design import lay_out, study_features
from quantboost.study.inputs import load_inputs
from quantboost.study.models import load_fitted, predict
from quantboost.study.runner import StudyLike
from quantboost.study.spec import load_study
from quantboost.study.strategy import Desk


def predict_latest(
    study: StudyLike, out: str | Path | None = None, *, data: str | Path | None = None
) -> pl.DataFrame:
    """Each model's forecast for the data's newest date and, with a strategy, its target weight."""
    (spec, folder), results = load_study(study), Results(results_folder(study, out))
    current = as_json(spec.model_dump(exclude_none=True, warnings=False))
    inputs = load_inputs(spec, folder, None if data is None else Path(data), unseal=True)
    for section in ("features", "label"):
        if _without_code(current[section]) != _without_code(results.summary["study"][section]):
            raise InputError(
                f"[{section}] has changed since the models in {results.folder} were fitted. Run "
                "the study again."
            )
    panel = inputs.panel(spec)
    features, newest = study_features(spec, panel, inputs)[0], panel.calendar[-1]
    rows = features.select(*KEYS, known_at="time", label=pl.lit(None, pl.Float64))
    design = lay_out(rows, list(spec.features), features.get_column, panel.calendar)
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


def _without_code(section: dict) -> list:
    return [
        (name, {**value, "function": None} if isinstance(value, dict) else value)
        for name, value in section.items()
    ]
