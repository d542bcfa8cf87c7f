"""A study from its data to its forecasts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.reading.frames import KEYS
from quantboost.study.design import (
    Design,
    Window,
    plan_windows,
    probe_functions,
    read_design,
    study_features,
    write_tables,
)
from quantboost.study.execution import run_locally, run_on_dask
from quantboost.study.fitting import Checkpoints, Fit, Task, task_key
from quantboost.study.inputs import Inputs
from quantboost.study.models import make_learners, predict
from quantboost.study.spec import Study
from quantboost.study.strategy import Desk

# Told what is going on, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]


def quiet(stage: str, done: int, total: int) -> None:
    pass


@dataclass
class Workers:
    """Where fits run, and where finished ones are kept."""

    checkpoints: Checkpoints | None = None
    client: Any = None
    n_jobs: int = -1
    progress: Progress = quiet
    counts: dict[str, int] = field(default_factory=lambda: {"fitted": 0, "reused": 0})

    def fit(self, tasks: list[Task], design: Design, stage: str) -> list[Fit]:
        hashes = design.row_hashes()
        keys = [task_key(task, design, hashes) for task in tasks]
        fits = {
            key: fit for key in keys if self.checkpoints and (fit := self.checkpoints.load(key))
        }
        pending = {key: task for key, task in zip(keys, tasks, strict=True) if key not in fits}
        self.counts["reused"] += len(fits)
        self.counts["fitted"] += len(pending)
        total = len(fits) + len(pending)
        self.progress(stage, len(fits), total)
        finished = (
            run_on_dask(pending, design, self.client)
            if self.client
            else run_locally(pending, design, self.n_jobs)
        )
        for key, fit in finished:
            if self.checkpoints:
                self.checkpoints.save(key, fit)
            fits[key] = fit
            self.progress(stage, len(fits), total)
        return [fits[key] for key in keys]


class Session:
    """Everything is checked on construction, before anything is written."""

    design: Design
    rows: pl.DataFrame
    tables: dict[str, Any]

    def __init__(self, study: Study, inputs: Inputs) -> None:
        self.study, self.learners = study, make_learners(study)
        self.panel = inputs.panel(study)
        self.calendar = self.panel.calendar
        self.labels = study.label.build(self.panel, study.lag)
        self.windows = plan_windows(study, self.calendar, self.labels)
        self.features, self.timing = study_features(study, self.panel, inputs)
        for column in self.features:
            if not column.count():
                raise InputError(
                    f"features.{column.name} has no value on any date. Check that its window fits "
                    "the data, and that its source has the same entities and dates."
                )
        self.probes = probe_functions(study, self.features, self.calendar[self.windows[-1].refit])
        self.desk = Desk.open(study, self.panel, 0 if study.paths else self.windows[0].refit)
        self.is_probability = study.label.transform == "sign"

    def pass_through_stores(self, folder: Path) -> None:
        self.tables, keys = (
            write_tables(folder, self.features, self.labels),
            self.features.select(KEYS),
        )
        del self.features, self.labels, self.panel  # the design takes their place in memory
        self.design, self.rows = read_design(folder, self.tables, keys, self.calendar)

    def fit(self, workers: Workers, windows: list[Window]) -> dict[str, list[Fit]]:
        tasks = [
            Task(
                f"models.{name}, at the refit of {self.calendar[window.refit]}",
                learner,
                self.design.training_rows(window),
            )
            for window in windows
            for name, learner in self.learners.items()
        ]
        fits = workers.fit(tasks, self.design, "Fitting")
        return {
            name: fits[number :: len(self.learners)] for number, name in enumerate(self.learners)
        }

    def forecast(
        self, fits: dict[str, list[Fit]], windows: list[Window]
    ) -> dict[str, pl.DataFrame]:
        """By model: entity, time, prediction, label, and the training mean as baseline."""
        design = self.design
        order = self.rows.select(pl.arg_sort_by("time", "entity")).to_series().to_numpy()
        bounds = np.searchsorted(
            design.dates[order], [*(window.refit for window in windows), windows[-1].stop]
        )
        blocks = np.split(order[: bounds[-1]], bounds[:-1])[1:]
        means = [design.y[design.training_rows(window)].mean() for window in windows]
        rows = self.rows.select(*KEYS, "label")[np.concatenate(blocks)].with_columns(
            baseline=np.repeat(means, np.diff(bounds))
        )
        return {
            name: rows.with_columns(
                prediction=np.concatenate(
                    [
                        predict(fit.model, design, block)
                        for fit, block in zip(own, blocks, strict=True)
                    ]
                )
            )
            for name, own in fits.items()
        }

    def trials(self, fits: dict[str, list[Fit]]) -> pl.DataFrame:
        schema = {
            "model": pl.String,
            "time": self.calendar.dtype,
            "settings": pl.String,
            "loss": pl.Float64,
            "standard_error": pl.Float64,
            "fold_losses": pl.List(pl.Float64),
            "chosen": pl.Boolean,
            "versions": pl.String,
        }
        records = [
            {"model": name, "time": self.calendar[window.refit], **trial}
            for name, own in fits.items()
            for fit, window in zip(own, self.windows, strict=False)
            for trial in fit.trials
        ]
        return pl.DataFrame(records, schema)  # type: ignore[arg-type]
