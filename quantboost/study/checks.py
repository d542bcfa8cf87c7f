"""The audits of a study that run before any model is fitted."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from quantboost import identity
from quantboost.audit.replay import ROWS, audit_features
from quantboost.audit.result import AuditResult
from quantboost.audit.timing import screen_timing
from quantboost.errors import AuditError
from quantboost.features.supplied import Column, Function
from quantboost.panel.checks import check_panel
from quantboost.panel.clock import instants
from quantboost.panel.columns import MEMBER
from quantboost.panel.panel import Panel
from quantboost.reading.dates import as_clock
from quantboost.reading.frames import KEYS
from quantboost.reading.keys import find_column
from quantboost.reading.layout import name_key
from quantboost.study.inputs import Inputs
from quantboost.study.prepared import Prepared, study_features
from quantboost.study.spec import Study

# How many values an audit may look at, before it takes only some of the entities.
_QUICK_REPLAY_CELLS = 1_500_000
_QUICK_SCREEN_CELLS = 6_000_000
_THOROUGH_CELLS = 30_000_000
_FEWEST_ENTITIES = 5
_CUTS_WITHOUT_CODE = 3
_CUTS_WITH_CODE = 6
_THOROUGH_CUTS = 12
_BEFORE_ALL_TIME = -(2**62)


@dataclass(frozen=True)
class Screening:
    """What is known of the data once it has passed the first audits."""

    audits: list[AuditResult]
    data_checks: list[dict[str, Any]]
    notes: list[str]
    data_hash: str
    n_rows: int
    n_entities: int


def screen(study: Study, inputs: Inputs, prepared: Prepared, thorough: bool) -> Screening:
    """Check the data, and stop if a feature looks ahead.

    Args:
        study: The study.
        inputs: Its data.
        prepared: Its features and labels.
        thorough: Look at more of the data, with more cuts.
    """
    panel = prepared.panel
    findings = check_panel(panel)
    survivors_only = panel.has_returns and any(each.check == "survivors only" for each in findings)
    replay = _replay_features(study, inputs, thorough)
    audits = [
        replay,
        _screen_features(prepared, study.label.horizon, study.audit.accept, thorough),
        _check_universe(panel, replay, survivors_only),
    ]
    stop_on_failure(audits)
    return Screening(
        audits=audits,
        data_checks=[finding.as_record() for finding in findings],
        notes=inputs.notes,
        data_hash=identity.frame_digest(inputs.data),
        n_rows=len(inputs.data),
        n_entities=len(panel.entities),
    )


def stop_on_failure(audits: list[AuditResult]) -> None:
    """Raise `AuditError` if any of the `audits` has failed."""
    failed = [audit for audit in audits if audit.verdict == "fail"]
    if not failed:
        return
    lines = ["The study looks ahead, and was stopped.", *map(str, failed)]
    if all(audit.check == "timing screen" for audit in failed):
        lines.append(
            f"Delay those features, or accept them with `accept = {failed[0].flagged}` under "
            "[audit]."
        )
    raise AuditError("\n".join(lines))


def _some_entities(frame: pl.DataFrame, n_features: int, cells: int) -> tuple[pl.DataFrame, str]:
    """Whole histories of as many entities as a budget allows, and a sentence that says so."""
    n_cells = len(frame) * n_features
    if "entity" not in frame or n_cells <= cells:
        return frame, ""
    entities = frame["entity"].unique().sort()
    affordable = len(entities) * cells // n_cells
    count = min(max(affordable, _FEWEST_ENTITIES), len(entities))
    chosen = entities.gather(np.linspace(0, len(entities) - 1, count).astype(int))
    sentence = f" It used {count:,} of the {len(entities):,} entities."
    return frame.filter(pl.col("entity").is_in(chosen.implode())), sentence


def _labels_in_data(study: Study, data: pl.DataFrame) -> dict[str, int]:
    """The columns that are declared to look ahead, and by how many dates."""
    label = study.label
    market = study.data
    spans = {}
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
    market = study.data
    zone = market.zone
    calendar = data["time"].unique().sort()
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
        known = instants(times, calendar, zone).fill_null(_BEFORE_ALL_TIME)
        return instants(calendar, times, zone).search_sorted(known, "left").to_numpy()

    return {
        name: positions(clock)
        for name in data.columns
        if name != common and (clock := clocks.get(name_key(name), common))
    }


def _replay_features(study: Study, inputs: Inputs, thorough: bool) -> AuditResult:
    def features(data: pl.DataFrame) -> pl.DataFrame:
        cut_off = replace(inputs, data=data.rename({"·known_at": "known_at"}, strict=False))
        result = study_features(study, cut_off.panel(study.data), cut_off)[0]
        # A feature that shares the label's name must not pass as the label.
        return result.rename({name: f"{name} (the feature)" for name in unknown}, strict=False)

    # The user's code may need particular entities, and is where leaks are likely.
    has_code = any(isinstance(feature, Function) for feature in study.features.values())
    cells = _THOROUGH_CELLS if thorough or has_code else _QUICK_REPLAY_CELLS
    data, sampled = _some_entities(inputs.data, len(study.features), cells)
    unknown = _labels_in_data(study, data)
    published = _published_later(study, data) if has_code else None
    # The rows are cut by their dates, since a price is not held back by a filing's known_at.
    data = data.rename({"known_at": "·known_at"}, strict=False)
    n_cuts = _CUTS_WITH_CODE if has_code else _CUTS_WITHOUT_CODE
    if thorough:
        n_cuts = _THOROUGH_CUTS
    result = audit_features(features, data, labels=unknown, n_cuts=n_cuts, published=published)
    result.covered += sampled
    return result


def _screen_features(
    prepared: Prepared, horizon: int, accept: list[str], thorough: bool
) -> AuditResult:
    cells = _THOROUGH_CELLS if thorough else _QUICK_SCREEN_CELLS
    frame, sampled = _some_entities(prepared.features, prepared.features.width - len(KEYS), cells)
    frame = frame.join(prepared.labels.select(*KEYS, "label"), KEYS, "left")
    result = screen_timing(frame, "label", horizon=horizon)
    if result.covered:
        result.covered += sampled
    accepted = [item for item in result.evidence if item["column"] in accept]
    result.evidence = [item for item in result.evidence if item not in accepted]
    result.unchecked += [
        f"Accepted by name, though flagged. {item['message']}" for item in accepted
    ]
    return result


def _check_universe(panel: Panel, replay: AuditResult, survivors_only: bool) -> AuditResult:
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
