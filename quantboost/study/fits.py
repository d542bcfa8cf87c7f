"""The third stage: every model, fitted at every refit."""

import json
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from quantboost.study.checkpoints import Checkpoints, task_key
from quantboost.study.design import Design
from quantboost.study.execution import run_locally, run_on_dask
from quantboost.study.fitting import Fit, Task
from quantboost.study.forecasters.protocol import Forecaster
from quantboost.study.prepared import Plan
from quantboost.study.provenance import Provenance, library_versions

# Told what is going on, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]


def quiet(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


class Contestant(NamedTuple):
    """A model of the study, and where its fits come from."""

    forecaster: Forecaster
    provenance: Provenance
    source: Path | None  # the file of its class, whose neighbours it may import at any time


class Batch(NamedTuple):
    """The fit of each of some tasks, and how many had to be made."""

    fits: list[Fit]
    fitted: int
    reused: int


@dataclass(frozen=True)
class Workers:
    """Where fits run, and where finished ones are kept."""

    cores: int
    client: Any = None  # Dask's
    checkpoints: Checkpoints | None = None
    progress: Progress = quiet

    def fit(self, tasks: list[Task], design: Design, stage: str) -> Batch:
        """Carry out the `tasks` on a `design`, telling `progress` that this is the `stage`."""
        keys = [task_key(task, design) for task in tasks]
        # Two tasks may be the same, as when two models have the same settings.
        first_alike: dict[tuple[str, str], int] = {}
        stands_for = [
            first_alike.setdefault((keys[number], task.provenance.code), number)
            for number, task in enumerate(tasks)
        ]
        fits: dict[int, Fit] = {}
        pending = {}
        for number in first_alike.values():
            saved = self.checkpoints and self.checkpoints.load(keys[number], tasks[number])
            if saved:
                fits[number] = saved
            else:
                pending[number] = tasks[number]

        def keep(number: int, fit: Fit) -> None:
            if self.checkpoints:
                self.checkpoints.save(keys[number], tasks[number], fit)
            fits[number] = fit

        reused = len(fits)
        self.progress(stage, reused, len(first_alike))
        if self.client:
            finishing = run_on_dask(pending, design, self.client, keep)
        else:
            finishing = run_locally(pending, design, self.cores, keep)
        with closing(finishing):  # so that an interrupt stops the threads at once
            for done, _ in enumerate(finishing, start=reused + 1):
                self.progress(stage, done, len(first_alike))
        return Batch([fits[number] for number in stands_for], len(pending), reused)


@dataclass(frozen=True)
class Fits:
    """Each model's fits, in the order of the plan's windows."""

    by_model: Mapping[str, list[Fit]]
    fitted: int
    reused: int


def place_of(model: str, refit_time: object) -> str:
    """How messages name the fit of a `model` at `refit_time`."""
    return f"models.{model}, at the refit of {refit_time}"


def fit_all(
    contestants: Mapping[str, Contestant], design: Design, plan: Plan, workers: Workers
) -> Fits:
    """Fit the `contestants` on the `design` at each window of the `plan`, using the `workers`."""
    tasks = [
        Task(place_of(name, plan.calendar[window.refit]), *contestant, design.training_rows(window))
        for window in plan.windows
        for name, contestant in contestants.items()
    ]
    batch = workers.fit(tasks, design, "Fitting")
    step = len(contestants)
    by_model = {name: batch.fits[number::step] for number, name in enumerate(contestants)}
    return Fits(by_model, batch.fitted, batch.reused)


def tried_settings(fits: Fits, plan: Plan) -> pl.DataFrame:
    """The table of every setting that the `fits` tried, at each refit of the `plan`."""
    schema: dict[str, Any] = {
        "model": pl.String,
        "time": plan.calendar.dtype,
        "settings": pl.String,
        "loss": pl.Float64,
        "standard_error": pl.Float64,
        "fold_losses": pl.List(pl.Float64),
        "chosen": pl.Boolean,
        "versions": pl.String,
    }
    versions = json.dumps(library_versions())
    rows = [
        {"model": name, "time": plan.calendar[window.refit], **dict(tried), "versions": versions}
        for name, own in fits.by_model.items()
        for fit, window in zip(own, plan.windows, strict=True)
        for tried in fit.tried
    ]
    return pl.DataFrame(rows, schema)
