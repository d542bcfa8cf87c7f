"""What the study commands show."""

import sys
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from quantboost.cli.terminal import printable, say, show_table
from quantboost.files import replacing
from quantboost.report.results import Results
from quantboost.report.tables import (
    did_the_audit_pass,
    does_it_earn,
    does_it_predict,
    forecast_table,
    trading_table,
)

_COMPILING = "Compiling kernels for this machine. That takes up to a minute, once: they are cached."


def run_with_progress(study: Path, **options: Any) -> Results:
    from numba.core import event

    from quantboost.study.runner import run_study

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar, shown = (
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal),
        set(),
    )
    task = bar.add_task("", total=None)

    def once(line: str) -> None:
        if line not in shown:
            shown.add(line)
            print(line, file=sys.stderr, flush=True)

    def progress(stage: str, done: int, total: int) -> None:
        text = printable(f"{stage}: {done} of {total}" if total else stage)
        bar.update(task, description=text, completed=done, total=total or 1)
        if not console.is_terminal and (done == total or done % max(total // 5, 1) == 0):
            once(text)

    class Announcer(event.Listener):
        def on_start(self, _: object) -> None:
            once(_COMPILING)

        def on_end(self, _: object) -> None:
            pass

    with bar, event.install_listener("numba:compile", Announcer()):
        return run_study(study, progress=progress, **options)


def show_results(results: Results) -> None:
    say()
    table = forecast_table(results)
    show_table("Predictive loss, out of sample", table.columns, table.rows())
    if results.trading:
        table = trading_table(results)
        show_table("Trading, before and after costs", table.columns, table.rows())
    for model in results.forecast:
        say(
            f"{model}. Predicts: {does_it_predict(results, model).text}. Earns after costs: "
            f"{does_it_earn(results, model).text}."
        )
    for check in results.summary["data"]["checks"]:
        if check["check"] != "survivors only":  # the audit says that
            say(f"Data check: {check['check']} ({check['count']:,}). {check['message']}")
    for note in results.summary["data"]["notes"]:
        say(note)
    audit, run = did_the_audit_pass(results), results.summary["run"]
    say(f"Audit passed: {audit.text}. {audit.detail}")
    for check in results.audit["checks"]:
        for gap in check["unchecked"][:3]:
            say(f"  {gap}")
    say(
        f"Fits: {run['fitted']} new, {run['reused']} reused. Report: "
        f"{results.folder / 'report.html'}"
    )


def show_audit(results: Results) -> None:
    for check in results.audit["checks"]:
        say(f"{check['verdict']:<13}{check['check']}. {check['covered']}")
        for line in [*(f"Not checked: {gap}" for gap in check["unchecked"]), *check["notes"]]:
            say(f"{'':<13}{line}")
    say(f"Verdict: {results.audit['verdict']}. Report: {results.folder / 'report.html'}")


def show_latest(table: pl.DataFrame, csv: Path | None) -> None:
    for (model,), rows in table.group_by("model", maintain_order=True):
        shown = rows.drop("time", "model").with_columns(pl.selectors.float().round_sig_figs(4))
        show_table(f"{model}, {rows['time'][0]}", shown.columns, shown.rows())
    if csv is not None:
        with replacing(csv) as path:
            # A spreadsheet would run a name that starts like a formula.
            table.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1")).write_csv(
                path
            )
