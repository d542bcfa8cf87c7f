"""How runs differ: in their settings, and in their results on the rows that they share."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
import polars as pl

from quantboost.forecast.evaluate import FEWEST_STRETCHES, LEVEL
from quantboost.forecast.ranking import rank_correlations
from quantboost.panel.calendar import index_times
from quantboost.reading.frames import KEYS
from quantboost.runs.saved import SavedRun
from quantboost.stats.losses import ROW_LOSSES
from quantboost.stats.means import holm, mean_test
from quantboost.wording import counted

_ROUNDING = 1e-9
# A vendor's corrections change a few labels. Beyond this share, the runs forecast other things.
_MOST_REVISED = 0.05


class Measure(StrEnum):
    """What two models are compared by."""

    LOSS = "loss"
    RANK_IC = "rank IC"
    NET_RETURN = "net return"


@dataclass(frozen=True)
class Contender:
    """One model of one run."""

    run: SavedRun
    label: str
    model: str


@dataclass(frozen=True)
class Difference:
    """A paired test of one measure. Its figures are NaN where there is no fair test."""

    dates: int = 0
    value: float = math.nan
    against_value: float = math.nan
    standard_error: float = math.nan  # of value less against_value
    p_value: float = math.nan  # two-sided
    obstacle: str = ""  # why there is no test
    note: str = ""


@dataclass(frozen=True)
class PairedTest:
    """A model of a later run against one of the first run."""

    contender: Contender
    against: Contender
    measure: Measure
    difference: Difference

    @property
    def answer(self) -> str:
        """Whether the contender is better or worse, or why that cannot be said."""
        test = self.difference
        if test.obstacle:
            return test.obstacle
        if test.value == test.against_value and not test.standard_error:
            return "The same"
        if not test.p_value < LEVEL:
            return "Not distinguishable"
        is_higher = test.value > test.against_value
        return "Worse" if is_higher == (self.measure is Measure.LOSS) else "Better"


def differing_settings(runs: Sequence[SavedRun]) -> dict[str, list[Any]]:
    """Each setting that the `runs` do not all share, and its value in each: None if unset."""
    settings = [_settings_of(run) for run in runs]
    if len({run.record.saved.format for run in runs}) == 1:  # formats hash differently
        for own, run in zip(settings, runs, strict=True):
            own |= _hashes_of(run)
    names = dict.fromkeys(itertools.chain(*settings))
    values = {name: [own.get(name) for own in settings] for name in names}
    return {name: each for name, each in values.items() if each.count(each[0]) < len(each)}


def _settings_of(run: SavedRun) -> dict[str, Any]:
    record = run.record
    dates = f"{record.data.first} to {record.data.last}"
    return _flat(record.study) | {"(dates)": dates} | _flat({"versions": record.versions})


def _hashes_of(run: SavedRun) -> dict[str, str]:
    """These show a changed file or an edited function, which no setting does."""
    data = run.record.data
    tables = {
        f"(hash of the {kind})": each.table.partition("-")[2] for kind, each in data.stores.items()
    }
    return {"(hash of the data)": data.hash} | tables


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def paired_tests(runs: Sequence[SavedRun], labels: Sequence[str]) -> list[PairedTest]:
    """Test each later run against the first. p-values allow for the number of pairs.

    Args:
        runs: The runs.
        labels: What to call each.
    """
    tests = []
    for run, label in zip(runs[1:], labels[1:], strict=True):
        for model, rival in _pairs(run, runs[0]):
            contender = Contender(run, label, model)
            against = Contender(runs[0], labels[0], rival)
            rows = _shared_forecasts(contender, against)
            differences = {
                Measure.LOSS: _compare_loss(rows, run, runs[0]),
                Measure.RANK_IC: _compare_ranking(rows, run, runs[0]),
                Measure.NET_RETURN: _compare_returns(contender, against),
            }
            tests += [PairedTest(contender, against, *each) for each in differences.items()]
    return _allowing_for_their_number(tests)


def _pairs(run: SavedRun, first: SavedRun) -> list[tuple[str, str]]:
    """A model meets its namesake in the first run, or else all of that run's models."""
    rivals = _claimants(first)
    pairs = []
    for model in _claimants(run):
        pairs += [(model, model)] if model in rivals else [(model, rival) for rival in rivals]
    return pairs


def _claimants(run: SavedRun) -> list[str]:
    """The models other than baselines, unless there are none."""
    models = run.record.study["models"]
    return [name for name in models if models[name]["kind"] != "mean"] or list(models)


def _allowing_for_their_number(tests: list[PairedTest]) -> list[PairedTest]:
    adjusted = list(tests)
    for measure in Measure:
        made = [
            position
            for position, test in enumerate(tests)
            if test.measure is measure and not math.isnan(test.difference.p_value)
        ]
        p_values = holm(np.array([tests[position].difference.p_value for position in made]))
        for position, p_value in zip(made, p_values.tolist(), strict=True):
            difference = replace(tests[position].difference, p_value=p_value)
            adjusted[position] = replace(tests[position], difference=difference)
    return adjusted


def _join(own: pl.DataFrame, other: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The rows that both have. The other's columns end in _against."""
    times = own["time"].dtype
    if times.base_type() != other["time"].dtype.base_type():
        other = other.clear()
    other = other.cast({"time": times})
    return own.join(other, keys, suffix="_against", maintain_order="left")


def _shared_forecasts(contender: Contender, against: Contender) -> pl.DataFrame:
    own, other = (
        each.run.predictions.filter(model=each.model).drop("model").drop_nulls("label")
        for each in (contender, against)
    )
    rows = _join(own, other, KEYS)
    return rows.with_columns(date=index_times(rows["time"])[1])


def _horizon(*runs: SavedRun) -> int:
    return max(run.record.study["label"]["horizon"] for run in runs)


def _with_equal_labels(rows: pl.DataFrame) -> pl.DataFrame | None:
    """The rows whose label is the same in both runs, or None if the runs have other labels."""
    label, other = pl.col("label"), pl.col("label_against")
    equal = rows.filter(label.is_close(other, rel_tol=_ROUNDING, abs_tol=_ROUNDING))
    return equal if len(equal) >= (1 - _MOST_REVISED) * len(rows) else None


def _compare_loss(rows: pl.DataFrame, run: SavedRun, first: SavedRun) -> Difference:
    equal = _with_equal_labels(rows)
    if equal is None:
        return Difference(obstacle="Not compared: the labels differ")
    is_probability = first.record.study["label"].get("transform") == "sign"
    loss = ROW_LOSSES["log_loss" if is_probability else "squared_error"]
    label = equal["label"].to_numpy()
    difference = _test(
        loss(label, equal["prediction"].to_numpy()),
        loss(label, equal["prediction_against"].to_numpy()),
        equal["date"].to_numpy(),
        _horizon(run, first),
    )
    if revised := len(rows) - len(equal):
        note = f"The loss leaves out {counted(revised, 'row')} whose labels differ."
        return replace(difference, note=note)
    return difference


def _compare_ranking(rows: pl.DataFrame, run: SavedRun, first: SavedRun) -> Difference:
    dates = rows["date"].to_numpy()
    own, other = (
        rank_correlations(
            dates, rows[f"prediction{end}"].to_numpy(), rows[f"label{end}"].to_numpy()
        )
        for end in ("", "_against")
    )
    both_rank = np.flatnonzero(~np.isnan(own + other))
    if len(rows) and not len(both_rank):
        return Difference(obstacle="Not compared: no date is ranked by both")
    difference = _test(own[both_rank], other[both_rank], both_rank, _horizon(run, first))
    if _with_equal_labels(rows) is None:
        note = "The labels differ, so each rank IC is against its own run's label."
        return replace(difference, note=note)
    return difference


def _compare_returns(contender: Contender, against: Contender) -> Difference:
    results = [each.run.record.trading.get(each.model) for each in (contender, against)]
    if results[0] is None or results[1] is None:
        return Difference(obstacle="Not compared: one has no strategy")
    if results[0].ruined or results[1].ruined:
        return Difference(obstacle="Not compared: one is ruined")
    own, other = (
        each.run.ledger(each.model).select(
            "time", "net_return", since=pl.col("time").to_physical().shift()
        )
        for each in (contender, against)
    )
    # A month's return and a day's can end on the same date, so their starts must agree too.
    rows = _join(own, other, ["time"]).filter(pl.col("since").eq_missing(pl.col("since_against")))
    a_year = results[0].periods_per_year
    return _test(
        a_year * rows["net_return"].to_numpy(),
        a_year * rows["net_return_against"].to_numpy(),
        np.arange(len(rows)),
        horizon=1,
    )


def _test(own: np.ndarray, other: np.ndarray, dates: np.ndarray, horizon: int) -> Difference:
    if not len(own):
        return Difference(obstacle="Not compared: nothing in common")
    test = mean_test(own - other, dates, horizon)
    means = Difference(test.n_dates, float(own.mean()), float(other.mean()))
    if test.n_dates < FEWEST_STRETCHES * horizon:
        return replace(means, obstacle="Too few dates to tell")
    two_sided = 2 * min(test.p_value, 1 - test.p_value)
    if test.standard_error == 0 and test.mean != 0:  # the same gap on every date
        two_sided = 0.0
    return replace(means, standard_error=test.standard_error, p_value=two_sided)
