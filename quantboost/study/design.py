"""A study's features and labels, passed through the stores and laid out for fitting."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.features.build import compute_features
from quantboost.panel.calendar import period_starts, position_before
from quantboost.panel.panel import Panel
from quantboost.reading.frames import KEYS
from quantboost.store.features import FeatureStore
from quantboost.store.labels import LabelStore
from quantboost.study.inputs import Inputs, reaches
from quantboost.study.spec import Study
from quantboost.wording import counted

_PROBED_VALUES = 20


class Window(NamedTuple):
    """Positions in the calendar."""

    oldest: int  # the first date to train on
    refit: int  # the first date to forecast
    stop: int


@dataclass(frozen=True)
class Design:
    """Rows with a label come first, in time order, so that a training window is a slice."""

    X: np.ndarray  # float32, column by column; a category is its position in `levels`
    names: list[str]
    levels: dict[int, list[str]]
    y: np.ndarray  # of the labelled rows
    dates: np.ndarray  # each row's position in the calendar
    known: np.ndarray  # each label's
    n_dates: int

    def training_rows(self, window: Window) -> slice:
        first = np.searchsorted(self.dates[: len(self.y)], window.oldest)
        return slice(int(first), int(np.searchsorted(self.known, window.refit, "right")))

    def frame(self, rows: Any) -> pl.DataFrame:
        """The features by name, sharing the matrix's memory where `rows` is a slice."""
        columns = [pl.Series(name, self.X[rows, column]) for column, name in enumerate(self.names)]
        for column, levels in self.levels.items():
            columns[column] = pl.Series(self.names[column], levels, pl.String).gather(
                columns[column].cast(pl.UInt32, strict=False)
            )
        return pl.DataFrame(columns)

    def row_hashes(self) -> np.ndarray:
        labelled = self.frame(slice(len(self.y)))
        extra = {"label": self.y, "time": self.dates[: len(self.y)], "known_at": self.known}
        return labelled.with_columns(**extra).hash_rows().to_numpy()


def study_features(
    study: Study, panel: Panel, inputs: Inputs
) -> tuple[pl.DataFrame, dict[str, dict[str, Any]]]:
    # With lag 0, data stamped with only a date may have come after that day's close.
    same_day = study.strategy is None or study.lag > 0
    return compute_features(
        panel, study.features, inputs.folder, same_day, study.data.zone, pl.Float32
    )


def probe_functions(study: Study, features: pl.DataFrame, time: Any) -> dict[str, list[float]]:
    """A few values of each function of the user's on one date, which show if it has changed."""
    rows = features.filter(pl.col("time") == time)
    return {
        name: rows[name].drop_nulls().head(_PROBED_VALUES).to_list()
        for name, feature in study.features.items()
        if feature.kind == "function"
    }


def plan_windows(study: Study, calendar: pl.Series, labels: pl.DataFrame) -> list[Window]:
    plan, reach = study.walk_forward, study.label.reach(study.lag) + study.label.delay
    tested = reaches(calendar, plan.first_test, study.data.zone, "walk_forward.first_test")
    if (
        labels.is_empty()
        or not tested.any()
        or labels["time"].max() < calendar[tested.arg_true()[0]]
    ):
        seal = "" if plan.sealed_from is None else " Data from sealed_from on is left out."
        raise InputError(
            f"walk_forward.first_test: no label is left to test on from {plan.first_test}. The "
            f"data runs from {calendar[0]} to {calendar[-1]}, and a label needs "
            f"{counted(reach, 'more date')}. Choose an earlier date, or a shorter horizon.{seal}"
        )
    starts = period_starts(calendar, plan.refit_every, tested.arg_true()[0]).tolist()
    oldest = [
        position_before(calendar, start, plan.window) if plan.window else 0 for start in starts
    ]
    windows = list(map(Window, oldest, starts, [*starts[1:], len(calendar)]))
    labelled = calendar.search_sorted(labels["time"].unique()).to_numpy()
    for window in windows:
        if not ((labelled >= window.oldest) & (labelled + reach <= window.refit)).any():
            raise InputError(
                "walk_forward.first_test: no rows are left to train on at the refit of "
                f"{calendar[window.refit]}. Its window has {window.refit - window.oldest:,} "
                f"dates, and a label is known {counted(reach, 'date')} after its decision. Choose "
                "a later first_test, a longer window or a shorter horizon."
            )
    return windows


def content_hash(frame: pl.DataFrame) -> str:
    return hashlib.sha256(
        repr(frame.schema).encode() + frame.hash_rows().to_numpy().tobytes()
    ).hexdigest()[:20]


def write_tables(folder: Path, features: pl.DataFrame, labels: pl.DataFrame) -> dict[str, Any]:
    """Tables are named by their content, so that editing a feature contradicts nothing."""
    tables = {}
    for kind, store, rows in (
        ("features", FeatureStore(folder), features),
        ("labels", LabelStore(folder), labels),
    ):
        name = f"{kind}-{content_hash(rows)}"
        if name not in store.tables():  # each delay has been applied, so a row is known at its time
            store.write(name, rows if "known_at" in rows else rows.with_columns(known_at="time"))
        tables[kind] = {"table": name, "version": store.version(name)}
    return tables


def read_design(
    folder: Path, tables: dict[str, Any], keys: pl.DataFrame, calendar: pl.Series
) -> tuple[Design, pl.DataFrame]:
    """The design, and its rows' entity, time, known_at and label."""
    labels = LabelStore(folder).read(tables["labels"]["table"], version=tables["labels"]["version"])
    labels = labels.with_columns(pl.col("time", "known_at").cast(calendar.dtype)).drop("end")
    rows = keys.join(labels, KEYS, "left").sort(pl.col("label").is_null(), "time", "entity")
    match = FeatureStore(folder).match(
        rows, tables["features"]["table"], version=tables["features"]["version"]
    )
    return lay_out(rows, match.value_names, lambda name: match.read(name)[0], calendar), rows


def lay_out(
    rows: pl.DataFrame,
    names: list[str],
    column_of: Any,
    calendar: pl.Series,
    fitted_levels: Mapping[str, list[str]] | None = None,
) -> Design:
    X, levels = np.empty((len(rows), len(names)), np.float32, order="F"), {}
    for column, name in enumerate(names):
        values = column_of(name)
        if values.dtype == pl.String:  # numbered as they first appear, whatever comes later
            in_time = values.gather(rows.select(pl.arg_sort_by("time", "entity")).to_series())
            seen = in_time.drop_nulls().unique(maintain_order=True)
            levels[column] = list(dict.fromkeys([*(fitted_levels or {}).get(name, []), *seen]))
            values = values.cast(pl.Enum(levels[column])).to_physical().cast(pl.Float32)
        X[:, column] = values.to_numpy()
    labelled = rows.drop_nulls("label")
    dates, known = (
        calendar.search_sorted(times).to_numpy().astype(np.int32)
        for times in (rows["time"], labelled["known_at"])
    )
    return Design(X, names, levels, labelled["label"].to_numpy(), dates, known, len(calendar))
