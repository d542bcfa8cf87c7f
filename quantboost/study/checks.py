"""The audits of a study that run before any model is fitted."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from quantboost.audit.replay import ROWS, audit_features
from quantboost.audit.result import AuditResult
from quantboost.audit.timing import screen_timing
from quantboost.features.supplied import Column, Function
from quantboost.panel.clock import instants
from quantboost.panel.panel import MEMBER, Panel
from quantboost.reading.dates import as_clock
from quantboost.reading.frames import KEYS
from quantboost.reading.layout import name_key
from quantboost.reading.tables import find_column
from quantboost.study.design import study_features
from quantboost.study.inputs import Inputs
from quantboost.study.spec import Study

_QUICK_CELLS, _THOROUGH_CELLS = 1_500_000, 30_000_000
_FEWEST_ENTITIES = 5


def _some_entities(frame: pl.DataFrame, n_features: int, cells: int) -> tuple[pl.DataFrame, str]:
    """Whole histories of as many entities as a budget allows."""
    if "entity" not in frame or len(frame) * n_features <= cells:
        return frame, ""
    entities = frame["entity"].unique().sort()
    count = min(
        max(len(entities) * cells // (len(frame) * n_features), _FEWEST_ENTITIES), len(entities)
    )
    chosen = entities.gather(np.linspace(0, len(entities) - 1, count).astype(int))
    return frame.filter(
        pl.col("entity").is_in(chosen.implode())
    ), f" It used {count:,} of the {len(entities):,} entities."


def _labels_in_data(study: Study, data: pl.DataFrame) -> dict[str, int]:
    """The columns that are declared to look ahead, and by how many dates."""
    label, market, spans = study.label, study.data, {}
    if market.returns_ahead:
        benchmark = study.strategy and study.strategy.benchmark
        spans = dict.fromkeys([market.returns, market.delisting_return, benchmark], 1)
    if label.kind == "column":
        spans[label.column] = (label.start or 0) + label.horizon + label.delay
    elif label.kind == "mean":
        spans[label.column] = label.delay
    return {
        find_column(name, data.columns, "data"): span
        for name, span in spans.items()
        if isinstance(name, str) and span > 0
    }


def _published_later(study: Study, data: pl.DataFrame) -> dict[str, np.ndarray]:
    """By column, the position of the date on which each row's value becomes known.

    A column named known_at is taken to cover all that are not quotes or declared otherwise.
    """
    market, zone, calendar = study.data, study.data.zone, data["time"].unique().sort()
    quotes = (*KEYS, market.price, market.returns, market.volume, market.delisting_return)
    clocks: dict[str, Any] = {name_key(name): None for name in quotes if isinstance(name, str)}
    for feature in study.features.values():
        if isinstance(feature, Column):
            clocks[name_key(feature.column)] = (
                clocks.get(name_key(feature.column)) or feature.known_at
            )
    common = next((name for name in data.columns if name_key(name) == "known_at"), None)

    @functools.cache
    def positions(clock: str) -> np.ndarray:
        times = as_clock(data[find_column(clock, data.columns, "known_at")])
        known = instants(times, calendar, zone).fill_null(-(2**62))
        return instants(calendar, times, zone).search_sorted(known, "left").to_numpy()

    return {
        name: positions(clock)
        for name in data.columns
        if name != common and (clock := clocks.get(name_key(name), common))
    }


def replay_features(study: Study, inputs: Inputs, thorough: bool) -> AuditResult:
    def features(data: pl.DataFrame) -> pl.DataFrame:
        cut_off = replace(inputs, data=data.rename({"·known_at": "known_at"}, strict=False))
        result = study_features(study, cut_off.panel(study), cut_off)[0]
        # A feature that shares the label's name must not pass as the label.
        return result.rename({name: f"{name} (the feature)" for name in unknown}, strict=False)

    # The user's code may need particular entities, and is where leaks are likely.
    has_code = any(isinstance(feature, Function) for feature in study.features.values())
    data, sampled = _some_entities(
        inputs.data, len(study.features), _THOROUGH_CELLS if thorough or has_code else _QUICK_CELLS
    )
    unknown = _labels_in_data(study, data)
    published = _published_later(study, data) if has_code else None
    # The rows are cut by their dates, since a price is not held back by a filing's known_at.
    data = data.rename({"known_at": "·known_at"}, strict=False)
    n_cuts = 12 if thorough else 6 if has_code else 3
    result = audit_features(features, data, labels=unknown, n_cuts=n_cuts, published=published)
    result.covered += sampled
    return result


def screen_features(
    study: Study, features: pl.DataFrame, labels: pl.DataFrame, thorough: bool
) -> AuditResult:
    frame, sampled = _some_entities(
        features, len(study.features), _THOROUGH_CELLS if thorough else 4 * _QUICK_CELLS
    )
    frame = frame.join(labels.select(*KEYS, "label"), KEYS, "left")
    result = screen_timing(frame, "label", horizon=study.label.horizon)
    result.covered += sampled if result.covered else ""
    accepted = [item for item in result.evidence if item["column"] in study.audit.accept]
    result.evidence = [item for item in result.evidence if item not in accepted]
    result.unchecked += [
        f"Accepted by name, though flagged. {item['message']}" for item in accepted
    ]
    return result


def check_universe(panel: Panel, replay: AuditResult, survivors_only: bool) -> AuditResult:
    result = AuditResult(
        "universe",
        "The replay confirms that each date's members do not change with later data."
        if replay.covered
        else "",
    )
    if ROWS in replay.flagged:
        result.fail("Which rows are forecast depends on later data.")
    if survivors_only:
        result.unchecked.append(
            "No asset ever leaves the data, so its assets were chosen with hindsight: it holds "
            "survivors only."
        )
    result.notes.append(
        f"{panel.frame[MEMBER].sum():,} of {len(panel.source):,} rows are in the universe."
    )
    return result
