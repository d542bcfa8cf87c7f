"""The audits of a study that run before any model is fitted."""

import contextlib
import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from quantboost import identity
from quantboost.audit import adjusted
from quantboost.audit.far_ahead import Returns, screen_far_ahead
from quantboost.audit.noise import with_noise
from quantboost.audit.replay import ROWS, audit_features
from quantboost.audit.result import AuditResult
from quantboost.audit.timing import holding_numbers, screen_nearby
from quantboost.errors import AuditError, InputError
from quantboost.features.supplied import Column, Function, Stored
from quantboost.panel.checks import Finding, check_panel, unmatched_entities
from quantboost.panel.clock import instants, kind_of
from quantboost.panel.columns import MEMBER, RETURN
from quantboost.panel.panel import Panel
from quantboost.panel.quotes import is_known_with_price, with_named_quotes
from quantboost.reading.dates import as_clock
from quantboost.reading.entities import match_entities
from quantboost.reading.frames import KEYS
from quantboost.reading.names import find_column, name_key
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
    on_trust: list[str]  # the features whose timing is only declared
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
    findings = [*inputs.findings, *_unmatched_by_features(study, inputs, prepared)]
    findings += check_panel(panel)
    survivors_only = panel.has_returns and any(each.check == "survivors only" for each in findings)
    data_hash = identity.frame_digest(inputs.data)
    study, inputs = _as_settled(study, inputs, panel)
    replay = _replay_features(study, inputs, thorough)
    screens = [_screen_features(study, prepared, thorough), *_screen_levels(study, inputs)]
    for each in screens:
        _accept(each, study.audit.accept)
    audits = [replay, *screens, _check_universe(panel, replay, survivors_only)]
    stop_on_failure(audits)
    return Screening(
        audits=audits,
        on_trust=_taken_on_trust(study, inputs),
        data_checks=[finding.as_record() for finding in findings],
        notes=inputs.notes,
        data_hash=data_hash,
        n_rows=len(panel.source),
        n_entities=len(panel.entities),
    )


def _unmatched_by_features(study: Study, inputs: Inputs, prepared: Prepared) -> list[Finding]:
    """The members that a stored table lacks, or that a function never gives a value."""
    features = prepared.features
    sources: dict[str, pl.Series | None] = {}
    for name, feature in study.features.items():
        if isinstance(feature, Stored):
            sources[f"Table {feature.table!r}"] = feature.stored_entities(inputs.folder)
        elif isinstance(feature, Function) and features[name].has_nulls():
            sources[f"Feature {name!r}"] = features["entity"].filter(features[name].is_not_null())
    findings = []
    for source, entities in sources.items():
        if entities is not None:
            match = match_entities(features["entity"], entities)
            findings += unmatched_entities(match, match.summary(source))
    return findings


def stop_on_failure(audits: list[AuditResult]) -> None:
    """Raise `AuditError` if any of the `audits` has failed."""
    failed = [audit for audit in audits if audit.verdict == "fail"]
    if not failed:
        return
    lines = ["The study looks ahead, and was stopped.", *map(str, failed)]
    if all(audit.check in ("timing screen", adjusted.CHECK) for audit in failed):
        flagged = list(dict.fromkeys(name for audit in failed for name in audit.flagged))
        lines.append(
            f"Mend or delay those features, or accept them with `accept = {flagged}` under [audit]."
        )
    raise AuditError("\n".join(lines))


def _as_settled(study: Study, inputs: Inputs, panel: Panel) -> tuple[Study, Inputs]:
    """What the whole data showed about its own layout, which part of it might not.

    That is where the market begins, and what period a column's dates begin.
    """
    features = {
        name: feature.with_period(panel, f"features.{name}")
        for name, feature in study.features.items()
        if isinstance(feature, Column)
    }
    data = inputs.data
    if len(panel.closed):
        data = data.filter(pl.col("time") >= panel.calendar[0])
    settled = study.model_copy(update={"features": study.features | features})
    return settled, replace(inputs, data=data)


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
    by_close = any(getattr(feature, "by_close", False) for feature in study.features.values())
    is_bare = kind_of(calendar) in ("dates", "numbers")
    waits_a_date = is_bare and not study.sees_whole_day and not by_close

    @functools.cache
    def positions(clock: str) -> np.ndarray:
        times = as_clock(data[find_column(clock, data.columns, "known_at")])
        known = instants(times, calendar, zone).fill_null(_BEFORE_ALL_TIME)
        found = instants(calendar, times, zone).search_sorted(known, "left").to_numpy()
        return found + waits_a_date

    return {
        name: positions(clock)
        for name in data.columns
        if name != common and (clock := clocks.get(name_key(name), common))
    }


def _replay_features(study: Study, inputs: Inputs, thorough: bool) -> AuditResult:
    def features(data: pl.DataFrame) -> pl.DataFrame:
        cut_off = replace(inputs, data=data.rename({"·known_at": "known_at"}, strict=False))
        result = study_features(study, cut_off.panel(study), cut_off)[0]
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


def _supplied(study: Study) -> list[str]:
    """The features that quantboost did not make from the prices."""
    kinds = Column | Stored | Function
    return [name for name, feature in study.features.items() if isinstance(feature, kinds)]


def _screen_features(study: Study, prepared: Prepared, thorough: bool) -> AuditResult:
    cells = _THOROUGH_CELLS if thorough else _QUICK_SCREEN_CELLS
    frame, sampled = _some_entities(prepared.features, len(study.features), cells)
    frame = frame.join(prepared.labels.select(*KEYS, "label"), KEYS, "left")
    horizon = study.label.horizon
    result = screen_nearby(frame, "label", horizon, list(study.features))

    panel = prepared.panel
    declared = study.data.periods_per_year
    returns = Returns("label", horizon, horizon, are_labels=True, declared_periods=declared)
    supplied = holding_numbers(frame, _supplied(study))
    if panel.has_returns and supplied:
        coming = panel.frame.select(*KEYS, label=pl.col(RETURN).shift(-1).over("entity"))
        frame = frame.drop("label").join(coming, KEYS, "left")
        returns = Returns("label", step=1, lag=study.lag, declared_periods=declared)
    screen_far_ahead(result, frame, supplied, returns)
    if result.covered:
        result.covered += sampled
    return result


def _features_of(
    study: Study, inputs: Inputs, data: pl.DataFrame, names: list[str]
) -> pl.DataFrame:
    some = study.model_copy(update={"features": {name: study.features[name] for name in names}})
    altered = replace(inputs, data=data)
    return study_features(some, altered.panel(study), altered)[0]


def _screen_levels(study: Study, inputs: Inputs) -> list[AuditResult]:
    """One asset's history tells nothing by its scale, and the built-in features are all ratios."""
    names = _supplied(study)
    data = inputs.data
    market = with_named_quotes(study.data, data)
    if not (names and market.price and "entity" in data and data["entity"].n_unique() > 1):
        return []
    has_code = any(isinstance(feature, Function) for feature in study.features.values())
    cells = _THOROUGH_CELLS if has_code else _QUICK_REPLAY_CELLS
    data, sampled = _some_entities(data, len(names), cells)
    compute = functools.partial(_features_of, study, replace(inputs, actions=None))
    result = adjusted.audit_adjustment(compute, data, market, names)
    result.covered += sampled
    return [result]


def _accept(result: AuditResult, names: list[str]) -> None:
    accepted = [item for item in result.evidence if item["column"] in names]
    result.evidence = [item for item in result.evidence if item not in accepted]
    result.unchecked += [
        f"Accepted by name, though flagged. {item['message']}" for item in accepted
    ]


def _taken_on_trust(study: Study, inputs: Inputs) -> list[str]:
    """The features that hold, or read, a column whose making no audit can replay."""
    market = study.data
    functions = [name for name, each in study.features.items() if isinstance(each, Function)]
    proven = [
        name
        for name, feature in study.features.items()
        if isinstance(feature, Column) and is_known_with_price(market, feature.column)
    ]
    if functions:
        data, _ = _some_entities(inputs.data, len(functions), _THOROUGH_CELLS)
        quotes = [name for name in data.columns if is_known_with_price(market, name)]
        noisy = with_noise(data, np.ones(len(data), bool), (*KEYS, "known_at", *quotes))
        with contextlib.suppress(InputError):  # then it does read those columns
            base, other = (_features_of(study, inputs, each, functions) for each in (data, noisy))
            proven += [name for name in functions if base[name].equals(other[name])]
    return [name for name in _supplied(study) if name not in proven]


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
            "Hardly any asset ever leaves the data, so its assets were chosen with hindsight: it "
            "holds survivors only."
        )
    result.notes.append(
        f"{panel.frame[MEMBER].sum():,} of {len(panel.source):,} rows are in the universe."
    )
    return result
