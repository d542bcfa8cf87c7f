"""The audits of a study that look at what it did, or run it again."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from quantboost.audit.noise import with_noise
from quantboost.audit.records import (
    Outcome,
    audit_fits,
    audit_future,
    audit_trades,
    audit_values,
    fingerprint,
)
from quantboost.audit.result import AuditResult
from quantboost.reading.frames import KEYS
from quantboost.study.fitting import Fit
from quantboost.study.inputs import Inputs
from quantboost.study.session import Session, Workers
from quantboost.study.spec import Study
from quantboost.trading.backtest import Backtest


def audit_records(
    session: Session, fits: Mapping[str, list[Fit]], backtests: Mapping[str, Backtest]
) -> list[AuditResult]:
    design, calendar = session.design, session.calendar

    def allowed(first: int, refit: int) -> str:
        usable = (pl.col("time") >= calendar[first]) & (pl.col("known_at") <= calendar[refit])
        rows = session.rows.select(usable.arg_true()).to_series().to_numpy()
        return fingerprint(design.X, design.y, rows=rows)

    records = [
        {**fit.record, "model": name, "refit": window.refit, "refit_time": calendar[window.refit]}
        for name, own in fits.items()
        for fit, window in zip(own, session.windows, strict=True)
    ]
    results = [audit_values(session.timing, len(design.names)), *audit_fits(records, allowed)]
    if backtests:
        trades = {
            name: (
                ~np.isnan(each.targets).all(axis=1),
                each.table["turnover"].to_numpy(),
                np.abs(each.excess_returns("gross_return")) > 1e-12,
            )
            for name, each in backtests.items()
        }
        results.append(audit_trades(trades, session.study.lag))
    return results


def audit_with_noise(
    study: Study, inputs: Inputs, session: Session, workers: Workers
) -> AuditResult:
    """Rerun to the middle of the second test block, which covers a refit and its trades."""
    windows = session.windows[:2]
    cut = session.calendar[(windows[-1].refit + windows[-1].stop - 1) // 2]
    fresh = Workers(None, workers.client, workers.n_jobs)

    def rerun(noisy: bool) -> Outcome:
        data = (
            with_noise(inputs.data, (inputs.data["time"] > cut).to_numpy(), (*KEYS, "known_at"))
            if noisy
            else inputs.data
        )
        again = Session(study, replace(inputs, data=data))
        with tempfile.TemporaryDirectory() as folder:
            again.pass_through_stores(Path(folder))
        fits = again.fit(fresh, windows)
        forecasts = again.forecast(fits, windows).values()
        ledgers = (
            [again.desk.trade(each, again.is_probability).table for each in forecasts]
            if again.desk
            else [pl.DataFrame()]
        )
        return Outcome(pl.concat(forecasts).drop("label"), again.trials(fits), pl.concat(ledgers))

    result = audit_future(rerun, cut)
    if any("store" in record for record in session.timing.values()):
        result.notes.append(
            "Tables of a feature store were not altered; their values were checked against "
            "known_at."
        )
    return result
