"""The first stage: a study's data, features and labels, all checked before anything is written."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from quantboost.errors import InputError
from quantboost.features.build import compute_features
from quantboost.features.kinds import AnyFeature
from quantboost.panel.panel import Panel
from quantboost.study.inputs import Inputs
from quantboost.study.spec import Study
from quantboost.study.strategy import Desk
from quantboost.study.windows import Window, plan_windows

_PROBED_VALUES = 20

Timing = dict[str, dict[str, Any]]  # by stored feature: what was read, and when it was known


@dataclass(frozen=True)
class Plan:
    """What the later stages need of a prepared study. It holds none of the large tables."""

    calendar: pl.Series
    windows: list[Window]
    desk: Desk | None
    timing: Timing
    probes: dict[str, list[float]]


@dataclass(frozen=True)
class Prepared:
    """A study's market, and its members' features and labels."""

    plan: Plan
    panel: Panel
    features: pl.DataFrame
    labels: pl.DataFrame


def prepare(study: Study, inputs: Inputs) -> Prepared:
    """Compute the features and labels that a `study` declares, from its `inputs`."""
    panel = inputs.panel(study.data)
    calendar = panel.calendar
    labels = study.label.build(panel, study.lag)
    windows = plan_windows(
        study.walk_forward, calendar, labels["time"].unique(), study.label_wait, study.data.zone
    )
    features, timing = study_features(study, panel, inputs)
    for column in features:
        if not column.count():
            raise InputError(
                f"features.{column.name} has no value on any date. Check that its window fits "
                "the data, and that its source has the same entities and dates."
            )
    probes = probe_functions(study.features, features, calendar[windows[-1].refit])
    first_traded = 0 if study.paths else windows[0].refit
    desk = Desk.open(study.strategy, study.costs, study.label, panel, first_traded)
    return Prepared(Plan(calendar, windows, desk, timing, probes), panel, features, labels)


def study_features(study: Study, panel: Panel, inputs: Inputs) -> tuple[pl.DataFrame, Timing]:
    """The features of a `study` on its `panel`, with paths starting from that of its `inputs`."""
    # With lag 0, data stamped with only a date may have come after that day's close.
    same_day = study.strategy is None or study.lag > 0
    return compute_features(
        panel, study.features, inputs.folder, same_day, study.data.zone, pl.Float32
    )


def probe_functions(
    declared: Mapping[str, AnyFeature], features: pl.DataFrame, time: Any
) -> dict[str, list[float]]:
    """A few values of each function of the user's, which show later whether it has changed.

    Args:
        declared: The study's [features].
        features: Their values.
        time: The date to take them from.
    """
    rows = features.filter(pl.col("time") == time)
    return {
        name: rows[name].drop_nulls().head(_PROBED_VALUES).to_list()
        for name, feature in declared.items()
        if feature.kind == "function"
    }
