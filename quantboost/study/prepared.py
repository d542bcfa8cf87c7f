"""The first stage: a study's data, features and labels, all checked before anything is written."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.features.build import compute_features
from quantboost.features.kinds import AnyFeature
from quantboost.panel.actions import require_unadjusted
from quantboost.panel.doubts import Doubt, other_readings
from quantboost.panel.panel import Panel
from quantboost.reading.frames import KEYS
from quantboost.study.inputs import Inputs, naming_table
from quantboost.study.spec import Study
from quantboost.study.strategy import Desk
from quantboost.study.windows import Window, plan_windows

_PROBED_VALUES = 20

Timing = dict[str, dict[str, Any]]  # by stored feature: what was read, and when it was known


class Outcomes(NamedTuple):
    """What forecasts are held to besides their labels. Each has entity, time and outcome."""

    plain: pl.DataFrame | None  # the labels before their transform, if they have one
    doubted: list[tuple[Doubt, pl.DataFrame]]  # the same under each other reading of the data


@dataclass(frozen=True)
class Plan:
    """What the later stages need of a prepared study. It holds none of the large tables."""

    calendar: pl.Series
    windows: list[Window]
    desk: Desk | None
    outcomes: Outcomes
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
    panel = inputs.panel(study)
    if inputs.actions is not None:
        with naming_table(study):
            require_unadjusted(panel.frame, inputs.actions)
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
    label = study.label.untransformed()

    def outcomes_in(market: Panel) -> pl.DataFrame:
        rows = label.build(market, study.lag, may_be_few=True)
        is_tested = pl.col("time") >= calendar[windows[0].refit]
        return rows.filter(is_tested).select(*KEYS, outcome="label")

    doubted = []
    for doubt, other in other_readings(panel):
        if label.is_return:
            doubted.append((doubt, outcomes_in(other)))
        desk = desk and desk.doubting(doubt, other)
    outcomes = Outcomes(None if label == study.label else outcomes_in(panel), doubted)
    plan = Plan(calendar, windows, desk, outcomes, timing, probes)
    return Prepared(plan, panel, features, labels)


def study_features(study: Study, panel: Panel, inputs: Inputs) -> tuple[pl.DataFrame, Timing]:
    """The features of a `study` on its `panel`, with paths starting from that of its `inputs`."""
    return compute_features(
        panel, study.features, inputs.folder, study.sees_whole_day, study.data.zone, pl.Float32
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
