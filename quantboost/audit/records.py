"""Auditing what a study really used, from the records that its fits and trades left."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from quantboost.audit.result import AuditResult
from quantboost.audit.splits import count_overlaps
from quantboost.wording import counted


def fingerprint(X: np.ndarray, y: np.ndarray, rows: np.ndarray | None = None) -> str:
    """Of all the rows' labels, and the features of some spread among them."""
    rows = np.arange(len(y)) if rows is None else rows
    some = rows[:: len(rows) // 2000 + 1]
    return hashlib.sha256(y[rows].tobytes() + X[some].tobytes()).hexdigest()[:16]


def record_fit(
    X: np.ndarray,
    y: np.ndarray,
    start: np.ndarray,
    known: np.ndarray,
    splits: Sequence[Any],
    is_frozen: bool,
) -> dict[str, Any]:
    """What a model was handed. `start` and `known` are the labels' calendar positions."""
    return {
        "rows": len(y),
        "fingerprint": fingerprint(X, y),
        "first_date": int(start.min()),
        "last_date": int(start.max()),
        "last_known": int(known.max()),
        "splits": len(splits),
        "overlaps": sum(count_overlaps(start, known, train, valid)[0] for train, valid in splits),
        "is_frozen": is_frozen,
    }


def audit_values(timing: Mapping[str, Mapping[str, Any]], n_features: int) -> AuditResult:
    values = sum(record["values"] for record in timing.values())
    stored = f"{values:,} stored values were compared with their decision times. " if timing else ""
    others = counted(n_features - len(timing), "feature")
    result = AuditResult(
        "values known in time",
        f"{stored}The replay covers the {others} made from the data's own rows.",
    )
    for name, record in timing.items():
        if record["late"]:
            result.fail(
                f"{record['late']:,} values of {name!r} were used before they were known.",
                column=name,
            )
    return result


def audit_fits(
    fits: Sequence[Mapping[str, Any]], allowed: Callable[[int, int], str]
) -> list[AuditResult]:
    """`allowed(first, refit)` fingerprints the rows from `first` on, as known at the refit."""
    labels = AuditResult(
        "training labels",
        f"{len(fits)} fits and their {sum(fit['splits'] for fit in fits)} validation splits were "
        "checked for labels not yet known, or overlapping.",
    )
    steps = AuditResult(
        "fitted steps",
        f"The rows handed to each of {len(fits)} fits, preprocessing included, were compared "
        "with those known at its refit.",
    )
    expected: dict[tuple[int, int], str] = {}
    for fit in fits:
        which, window = (
            f"{fit['model']!r} at its refit of {fit['refit_time']}",
            (fit["first_date"], fit["refit"]),
        )
        if fit["last_known"] > fit["refit"]:
            late = counted(fit["last_known"] - fit["refit"], "date")
            labels.fail(f"{which} trained on labels known {late} later.")
        if fit["overlaps"]:
            labels.fail(
                f"{which} had {fit['overlaps']:,} training labels that overlap a validation block."
            )
        if window not in expected:
            expected[window] = allowed(*window)
        if fit["fingerprint"] != expected[window]:
            steps.fail(f"{which} was fitted on other rows than those known then.")
    for model in dict.fromkeys(fit["model"] for fit in fits if fit["is_frozen"]):
        steps.fail(f"{model!r} holds a step that was fitted before the study split its data.")
    return [labels, steps]


def audit_trades(
    trades: Mapping[str, tuple[np.ndarray, np.ndarray, np.ndarray]], lag: int
) -> AuditResult:
    """By model and date: whether a decision was made, the turnover, and whether it earned."""
    decision = f"a decision {counted(lag, 'date')} before"
    result = AuditResult(
        "trades after signals",
        f"Every trade of {counted(len(trades), 'model')} was matched with {decision}.",
    )
    for model, (decided, turnover, earned) in trades.items():
        due = np.append(np.zeros(lag, bool), decided)[: len(decided)]
        if (early := (turnover > 0) & ~due).any():
            result.fail(f"{model!r} traded on {counted(early.sum(), 'date')} without {decision}.")
        if earned.any() and (not turnover.any() or earned.argmax() <= (turnover > 0).argmax()):
            result.fail(f"{model!r} earned a return before it held anything.")
    return result


class Outcome(NamedTuple):
    """The parts of a run that the future must not change. Each has a `time` column."""

    forecasts: pl.DataFrame
    settings: pl.DataFrame
    ledgers: pl.DataFrame


def audit_future(rerun: Callable[[bool], Outcome], cut: Any) -> AuditResult:
    """`rerun(with_noise)` runs the study afresh, perhaps with every input after `cut` replaced."""

    def differing(first: Outcome, second: Outcome) -> list[str]:
        past = pl.col("time") <= cut
        return [
            name
            for name, a, b in zip(Outcome._fields, first, second, strict=True)
            if len(a) and not a.filter(past).equals(b.filter(past))
        ]

    clean = rerun(False)
    count = len(clean.forecasts.filter(pl.col("time") <= cut))
    result = AuditResult(
        "future replaced with noise",
        f"{count:,} forecasts, their settings and the ledgers up to {cut} were compared."
        if count
        else "",
    )
    if changed := differing(clean, rerun(True)):
        if differing(clean, rerun(False)):
            result.unchecked.append("Two runs on the same data differ. Seed every random step.")
        else:
            result.fail(
                f"The {' and '.join(changed)} up to {cut} change when later data is replaced "
                "with noise."
            )
    return result
