"""The commands. Each imports what it needs when it runs, so that --help answers at once."""

import errno
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from quantboost.cli.process import in_a_prepared_process
from quantboost.errors import AuditError, InputError
from quantboost.files import write_failure
from quantboost.runs.layout import folder_of

FAILED_AUDIT = 1
BAD_INPUT = 2
OUR_FAULT = 3

app = typer.Typer(
    help="Does this signal really predict, and does it earn after costs?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _option(help: str) -> typer.models.OptionInfo:
    return typer.Option(help=help, show_default=False)


StudyFile = Annotated[Path, typer.Argument(help="A study file.")]
ResultsFolder = Annotated[Path, typer.Argument(help="A results folder, or its study file.")]
Name = Annotated[str | None, _option("A name for this run.")]
Run = Annotated[str | None, _option("A run's name or number. Default: the newest.")]
Out = Annotated[Path | None, _option("The results folder. Default: results/NAME beside the study.")]
DataFolder = Annotated[Path | None, _option("A folder to look in first for the study's files.")]
Scheduler = Annotated[str | None, _option("A Dask scheduler's address.")]
Jobs = Annotated[int, _option("How many cores to use. Default: all.")]
Unseal = Annotated[bool, typer.Option("--unseal", help="Open the sealed period.")]
Time = Annotated[str | None, _option("The column of dates.")]
Entity = Annotated[str | None, _option("The column of identifiers.")]
DateFormat = Annotated[str | None, _option("Like %d/%m/%Y, or excel, unix or number.")]
Decimal = Annotated[str | None, _option("The decimal mark: . or ,")]
Wide = Annotated[str | None, _option("With a column per entity or date: a name for the values.")]
Pivot = Annotated[str | None, _option("A column whose values are to become columns.")]
PivotValues = Annotated[str | None, _option("The column that fills them.")]
EntityRow = Annotated[int | None, _option("Which row of a double header holds the entities.")]
Separator = Annotated[str | None, _option("The character between cells, or tab.")]
SkipRows = Annotated[int | None, _option("How many lines are above the header.")]
SkipAfterHeader = Annotated[int | None, _option("Rows to leave out under the header.")]
SkipFooter = Annotated[int | None, _option("Rows to leave out at the end.")]
Names = Annotated[str | None, _option("Without a header: the columns' names, like date,close.")]
Missing = Annotated[list[str] | None, _option("A further code for a missing value.")]
Text = Annotated[list[str] | None, _option("A column to keep as text.")]
Encoding = Annotated[str | None, _option("If not UTF-8: cp1252, utf-16 or the like.")]
Sheet = Annotated[str | None, _option("A workbook's sheet.")]
Table = Annotated[int | None, _option("Which of the file's tables, counted from 1.")]


@app.command()
@in_a_prepared_process
def init(
    folder: Path,
    strength: Annotated[
        float, typer.Option(help="The planted signal's correlation with daily returns.")
    ] = 0.05,
    assets: int = 60,
    dates: int = 1500,
    seed: int = 0,
    trait: Annotated[
        list[str] | None,
        _option("A trait of real markets, such as skew or halts. Repeat for more."),
    ] = None,
) -> None:
    """Write a commented starter study and a synthetic market."""
    from quantboost.cli.starter import write_starter

    study = write_starter(folder, strength, assets, dates, seed, trait or [])
    print(f"Wrote {study} and its data. Next: quantboost run {study}")


@app.command()
@in_a_prepared_process
def inspect(
    context: typer.Context,
    file: Path,
    time: Time = None,
    entity: Entity = None,
    price: Annotated[str | None, _option("The column of prices to check.")] = None,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    wide: Wide = None,
    pivot: Pivot = None,
    pivot_values: PivotValues = None,
    entity_row: EntityRow = None,
    missing: Missing = None,
    text: Text = None,
    encoding: Encoding = None,
    separator: Separator = None,
    sheet: Sheet = None,
    table: Table = None,
    skip_rows: SkipRows = None,
    skip_after_header: SkipAfterHeader = None,
    skip_footer: SkipFooter = None,
    names: Names = None,
) -> None:
    """Show how a file is read, and check its data."""
    from quantboost.cli.files import inspect_file

    inspect_file(file, context.params, price)


@app.command()
@in_a_prepared_process
def ingest(
    context: typer.Context,
    file: Path,
    store: Annotated[Path, _option("The feature store's folder.")],
    name: Annotated[str | None, _option("The table's name. Default: the file's.")] = None,
    delay: Annotated[
        str | None, _option("How long after its period a value is known, like 45d.")
    ] = None,
    known_at: Annotated[str | None, _option("The column that says when a value was known.")] = None,
    release: Annotated[
        str | None, _option("For a vintage matrix: end, or a duration like 1mo14d.")
    ] = None,
    concept: Annotated[
        str | None, _option("For SEC company facts: the tag, like Revenues.")
    ] = None,
    period: Annotated[
        str | None,
        _option(
            "With --delay, what begins on each date: day, month, quarter or year. "
            "For SEC company facts: quarter or year."
        ),
    ] = None,
    unit: Annotated[str | None, _option("For SEC company facts: the unit, like USD.")] = None,
    zone: Annotated[str | None, _option("The zone of times that carry none.")] = None,
    time: Time = None,
    entity: Entity = None,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    wide: Wide = None,
    pivot: Pivot = None,
    pivot_values: PivotValues = None,
    entity_row: EntityRow = None,
    missing: Missing = None,
    text: Text = None,
    encoding: Encoding = None,
    separator: Separator = None,
    sheet: Sheet = None,
    table: Table = None,
    skip_rows: SkipRows = None,
    skip_after_header: SkipAfterHeader = None,
    skip_footer: SkipFooter = None,
    names: Names = None,
) -> None:
    """Add a file to a feature store."""
    from quantboost.cli.files import ingest_file

    ingest_file(file, store, context.params)


@app.command()
@in_a_prepared_process
def run(
    study: StudyFile,
    out: Out = None,
    name: Name = None,
    data: DataFolder = None,
    scheduler: Scheduler = None,
    jobs: Jobs = -1,
    unseal: Unseal = False,
) -> None:
    """Run a study: forecasts, trading after costs, the quick audits and the report."""
    from quantboost.cli.studies import run_with_progress, show_results

    results = run_with_progress(
        study, jobs, out=out, name=name, data=data, scheduler=scheduler, unseal=unseal
    )
    show_results(results)


@app.command()
@in_a_prepared_process
def audit(
    study: StudyFile,
    out: Out = None,
    name: Name = None,
    data: DataFolder = None,
    scheduler: Scheduler = None,
    jobs: Jobs = -1,
    unseal: Unseal = False,
) -> None:
    """Run a study with every look-ahead audit. Exits with 1 if one fails."""
    from quantboost.cli.studies import run_with_progress, show_audit

    results = run_with_progress(
        study,
        jobs,
        out=out,
        name=name,
        data=data,
        scheduler=scheduler,
        unseal=unseal,
        thorough=True,
    )
    show_audit(results)


@app.command()
@in_a_prepared_process
def report(folder: ResultsFolder, out: Out = None, run: Run = None) -> None:
    """Draw the report again from saved results, without refitting."""
    from quantboost.cli.studies import redraw_report
    from quantboost.report.results import Results

    results = Results(folder_of(folder, out), run)
    redraw_report(results)


@app.command()
@in_a_prepared_process
def predict(
    study: StudyFile,
    out: Out = None,
    run: Run = None,
    data: DataFolder = None,
    csv: Annotated[Path | None, _option("Also write the table to this file.")] = None,
) -> None:
    """Score the newest date with the last fitted models, and print target weights."""
    from quantboost.cli.studies import show_latest
    from quantboost.study.latest import predict_latest

    show_latest(predict_latest(study, out, run=run, data=data), csv)


@app.command()
@in_a_prepared_process
def runs(folder: ResultsFolder, out: Out = None) -> None:
    """List the runs in a results folder."""
    from quantboost.cli.runs import show_runs

    show_runs(folder_of(folder, out))


@app.command()
@in_a_prepared_process
def compare(
    runs: Annotated[
        list[str],
        typer.Argument(
            help="A results folder or its study file, then the names or numbers of its runs. "
            "Without any: its two newest. More folders may follow, each with its own runs."
        ),
    ],
    out: Out = None,
    html: Annotated[
        Path | None, _option("Where to write the page. Default: comparison.html in the folder.")
    ] = None,
) -> None:
    """Put runs side by side, and test each later one against the first."""
    from quantboost.cli.runs import show_comparison

    show_comparison(runs, out, html)


@app.command()
@in_a_prepared_process
def prune(
    folder: ResultsFolder,
    runs: Annotated[
        list[str] | None, typer.Argument(help="The names or numbers of the runs to delete.")
    ] = None,
    keep: Annotated[
        int | None, _option("Instead, delete all but this many newest runs, and those with names.")
    ] = None,
    out: Out = None,
) -> None:
    """Delete old runs. Their trials still count when luck is judged."""
    from quantboost.cli.runs import prune_and_say

    prune_and_say(folder_of(folder, out), runs or [], keep)


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    try:
        app()
    except AuditError as error:
        _fail(error, FAILED_AUDIT)
    except InputError as error:
        _fail(error, BAD_INPUT)
    except OSError as error:
        is_full = error.errno == errno.ENOSPC
        _fail(write_failure(error.filename or "A file", error) if is_full else error, BAD_INPUT)
    except SystemExit, KeyboardInterrupt:
        raise
    except BaseException:  # Python's own status for this would read as a failed audit
        traceback.print_exc()
        _fail("This is a fault in quantboost. Please report it, with the lines above.", OUR_FAULT)


def _fail(message: object, status: int) -> None:
    from quantboost.cli.terminal import printable

    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(status)
