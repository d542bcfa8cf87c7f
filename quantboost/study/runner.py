"""Running a study and publishing its results."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from quantboost.audit.result import AuditResult, overall
from quantboost.errors import AuditError, InputError
from quantboost.files import file_name, write_json
from quantboost.forecast.evaluate import evaluate_forecasts
from quantboost.panel.checks import check_panel
from quantboost.reading.frames import KEYS
from quantboost.report.results import FORMAT, Results, results_folder
from quantboost.study.checks import check_universe, replay_features, screen_features
from quantboost.study.design import content_hash
from quantboost.study.execution import connect
from quantboost.study.fitting import Checkpoints, Fit, library_versions
from quantboost.study.hindsight import audit_records, audit_with_noise
from quantboost.study.history import History
from quantboost.study.inputs import Inputs, load_inputs
from quantboost.study.models import explain, model_suffix, save_fitted
from quantboost.study.paths import run_paths
from quantboost.study.session import Progress, Session, Workers, quiet
from quantboost.study.spec import load_study
from quantboost.trading.backtest import Backtest

StudyLike = str | Path | Mapping[str, Any]
_PUBLISHED = (
    "predictions.parquet",
    "trials.parquet",
    "ledgers",
    "models",
    "report.html",
    "results.json",
)


def run_study(
    study: StudyLike,
    out: str | Path | None = None,
    *,
    data: str | Path | None = None,
    scheduler: str | None = None,
    n_jobs: int = -1,
    unseal: bool = False,
    thorough: bool = False,
    progress: Progress = quiet,
) -> Results:
    """Run a study file, or a dict of the same shape, and write its results to `out`.

    `data` is a folder to look in first for its files. `unseal` opens its sealed period, and
    `thorough` adds the slow audits. A study that looks ahead raises `AuditError`.
    """
    (spec, folder), out = load_study(study), results_folder(study, out)
    with connect(scheduler) as client:
        progress("Reading the data and computing features", 0, 0)
        inputs = load_inputs(spec, folder, None if data is None else Path(data), unseal)
        session = Session(spec, inputs)
        progress("Checking for look-ahead", 0, 0)
        findings, audits = _check_before_fitting(session, inputs, thorough)
        about = {
            "hash": content_hash(inputs.data),
            "rows": len(inputs.data),
            "entities": len(session.panel.entities),
            "notes": inputs.notes,
            "checks": findings,
        }
        kept = inputs if thorough else None
        del inputs
        with _locked(out, progress):
            progress("Writing the feature and label stores", 0, 0)
            session.pass_through_stores(out / "store")
            workers = Workers(Checkpoints(out / "checkpoints"), client, n_jobs, progress)
            fits = session.fit(workers, session.windows)
            progress("Evaluating", 0, 0)
            forecasts = session.forecast(fits, session.windows)
            backtests = (
                {
                    name: session.desk.trade(each, session.is_probability)
                    for name, each in forecasts.items()
                }
                if session.desk
                else {}
            )
            audits += audit_records(session, fits, backtests)
            if kept:
                progress("Running again with the future replaced by noise", 0, 0)
                audits.append(audit_with_noise(spec, kept, session, workers))
            _stop_on_failure(audits)
            predictions = pl.concat(
                each.with_columns(model=pl.lit(name)) for name, each in forecasts.items()
            )
            baselines = [name for name, model in spec.models.items() if model.kind == "mean"]
            history = History(out / "history", spec, forecasts, backtests, unseal)
            selection = history.judge()
            summary = {
                "format": FORMAT,
                "forecast": evaluate_forecasts(
                    predictions,
                    spec.label.horizon,
                    probabilities=session.is_probability,
                    baselines=baselines,
                ),
                "trading": {
                    name: session.desk.results(each) | selection[name]
                    for name, each in backtests.items()
                }
                if session.desk
                else {},
                "audit": {
                    "verdict": overall(audits),
                    "accepted": spec.audit.accept,
                    "checks": [each.as_record() for each in audits],
                },
                "paths": run_paths(session, spec.paths, workers) if spec.paths else {},
                **_describe(session, fits, about),
                "run": {
                    **workers.counts,
                    "unsealed": history.is_unsealed,
                },
                "seal_was_opened": history.seal_was_opened,
            }
            progress("Writing the report", 0, 0)
            history.save()
            _publish(out, summary, predictions, session, fits, backtests)
    return Results(out)


def _check_before_fitting(
    session: Session, inputs: Inputs, thorough: bool
) -> tuple[list[dict[str, Any]], list[AuditResult]]:
    findings = check_panel(session.panel)
    replay = replay_features(session.study, inputs, thorough)
    survivors_only = session.panel.has_returns and any(
        finding.check == "survivors only" for finding in findings
    )
    audits = [
        replay,
        screen_features(session.study, session.features, session.labels, thorough),
        check_universe(session.panel, replay, survivors_only),
    ]
    _stop_on_failure(audits)
    return [finding.as_record() for finding in findings], audits


def _stop_on_failure(audits: list[AuditResult]) -> None:
    failed = [audit for audit in audits if audit.verdict == "fail"]
    if failed:
        only_screened = all(audit.check == "timing screen" for audit in failed)
        remedy = (
            f"\nDelay those features, or accept them with `accept = {failed[0].flagged}` under "
            "[audit]."
            if only_screened
            else ""
        )
        raise AuditError(
            "The study looks ahead, and was stopped.\n" + "\n".join(map(str, failed)) + remedy
        )


@contextmanager
def _locked(out: Path, progress: Progress) -> Iterator[None]:
    """One run at a time writes to a folder. The system releases the lock if a run dies."""
    out.mkdir(parents=True, exist_ok=True)
    if not any((out / name).exists() for name in ("checkpoints", "results.json")) and (
        taken := [name for name in _PUBLISHED if (out / name).exists()]
    ):
        raise InputError(
            f"{out} holds {taken[0]}, which no study wrote and a run would replace. Choose "
            "another folder."
        )
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress(f"Waiting for another run in {out}", 0, 0)
        lock.acquire()
    try:
        (out / "checkpoints").mkdir(exist_ok=True)
        yield
    finally:
        lock.release()


def _describe(
    session: Session, fits: Mapping[str, list[Fit]], about: dict[str, Any]
) -> dict[str, Any]:
    calendar, design, records = session.calendar, session.design, next(iter(fits.values()))
    refits = [
        {
            "train_from": calendar[fit.record["first_date"]],
            "train_to": calendar[fit.record["last_date"]],
            "rows": fit.record["rows"],
            "test_from": calendar[window.refit],
            "test_to": calendar[window.stop - 1],
        }
        for window, fit in zip(session.windows, records, strict=True)
    ]
    about = {
        **about,
        "first": calendar[0],
        "last": calendar[-1],
        "stores": session.tables,
        "stored_features": session.timing,
        "function_probes": session.probes,
        "levels": {design.names[column]: levels for column, levels in design.levels.items()},
    }
    return {
        "study": session.study.model_dump(exclude_none=True, warnings=False),
        "data": about,
        "refits": refits,
        "models": {
            name: {
                "last": _model_path(name, len(own) - 1, own[-1]).as_posix(),
                "explained": explain(own[-1].model, design),
            }
            for name, own in fits.items()
        },
        "versions": library_versions(),
    }


def _model_path(name: str, refit: int, fit: Fit) -> Path:
    return Path("models", file_name(name), f"{refit + 1:03}{model_suffix(fit.model)}")


def _publish(
    out: Path,
    summary: dict[str, Any],
    predictions: pl.DataFrame,
    session: Session,
    fits: dict[str, list[Fit]],
    backtests: Mapping[str, Backtest],
) -> None:
    """Build everything aside, then move it in. results.json, which marks a whole set, goes last."""
    staging = out / ".staging"
    shutil.rmtree(staging, ignore_errors=True)
    (staging / "ledgers").mkdir(parents=True)
    predictions.select(*KEYS, "model", "prediction", "label").write_parquet(
        staging / "predictions.parquet"
    )
    session.trials(fits).write_parquet(staging / "trials.parquet")
    for name, backtest in backtests.items():
        backtest.ledger.write_parquet(staging / "ledgers" / f"{file_name(name)}.parquet")
    for name, own in fits.items():
        (staging / "models" / file_name(name)).mkdir(parents=True)
        for refit, fit in enumerate(own):
            save_fitted(fit.model, staging / _model_path(name, refit, fit))
    write_json(staging / "results.json", summary)
    Results(staging).write_report()
    for name in reversed(_PUBLISHED):
        if (out / name).exists():
            os.replace(out / name, staging / f"old-{name}")
    for name in _PUBLISHED:
        os.replace(staging / name, out / name)
    shutil.rmtree(staging)
