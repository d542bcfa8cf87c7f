"""The commands. Each imports what it needs when it runs, so that --help answers at once."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from quantboost.errors import AuditError, InputError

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
Out = Annotated[Path | None, _option("The results folder. Default: results/NAME beside the study.")]
DataFolder = Annotated[Path | None, _option("A folder to look in first for the study's files.")]
Scheduler = Annotated[str | None, _option("A Dask scheduler's address.")]
Jobs = Annotated[int, _option("How many cores to use. Default: all.")]
Unseal = Annotated[bool, typer.Option("--unseal", help="Open the sealed period.")]
Time = Annotated[str | None, _option("The column of dates.")]
Entity = Annotated[str | None, _option("The column of identifiers.")]
DateFormat = Annotated[str | None, _option("Like %d/%m/%Y, or excel, unix or number.")]
Decimal = Annotated[str | None, _option("The decimal mark: . or ,")]
Wide = Annotated[str | None, _option("With a column per entity: a name for the values.")]
Missing = Annotated[list[str] | None, _option("A further spelling of a missing number.")]
Text = Annotated[list[str] | None, _option("A column to keep as text.")]
Encoding = Annotated[str | None, _option("If not UTF-8: cp1252, utf-16 or the like.")]
Sheet = Annotated[str | None, _option("A workbook's sheet.")]
Table = Annotated[int | None, _option("Which of the file's tables, counted from 1.")]


@app.command()
def init(
    folder: Path,
    strength: Annotated[
        float, typer.Option(help="The planted signal's correlation with daily returns.")
    ] = 0.05,
    assets: int = 60,
    dates: int = 1500,
    seed: int = 0,
) -> None:
    """Write a commented starter study and a synthetic market."""
    from quantboost.cli.starter import write_starter

    study = write_starter(folder, strength, assets, dates, seed)
    print(f"Wrote {study} and its data. Next: quantboost run {study}")


@app.command()
def inspect(
    context: typer.Context,
    file: Path,
    time: Time = None,
    entity: Entity = None,
    price: Annotated[str | None, _option("The column of prices to check.")] = None,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    wide: Wide = None,
    missing: Missing = None,
    text: Text = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    table: Table = None,
) -> None:
    """Show how a file is read, and check its data."""
    from quantboost.cli.files import inspect_file

    inspect_file(file, context.params, price)


@app.command()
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
    period: Annotated[str | None, _option("For SEC company facts: quarter or year.")] = None,
    unit: Annotated[str | None, _option("For SEC company facts: the unit, like USD.")] = None,
    zone: Annotated[str | None, _option("The zone of times that carry none.")] = None,
    time: Time = None,
    entity: Entity = None,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    wide: Wide = None,
    missing: Missing = None,
    text: Text = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    table: Table = None,
) -> None:
    """Add a file to a feature store."""
    from quantboost.cli.files import ingest_file

    ingest_file(file, store, context.params)


@app.command()
def run(
    study: StudyFile,
    out: Out = None,
    data: DataFolder = None,
    scheduler: Scheduler = None,
    jobs: Jobs = -1,
    unseal: Unseal = False,
) -> None:
    """Run a study: forecasts, trading after costs, the quick audits and the report."""
    from quantboost.cli.studies import run_with_progress, show_results

    show_results(
        run_with_progress(
            study, out=out, data=data, scheduler=scheduler, n_jobs=jobs, unseal=unseal
        )
    )


@app.command()
def audit(
    study: StudyFile,
    out: Out = None,
    data: DataFolder = None,
    scheduler: Scheduler = None,
    jobs: Jobs = -1,
    unseal: Unseal = False,
) -> None:
    """Run a study with every look-ahead audit. Exits with 1 if one fails."""
    from quantboost.cli.studies import run_with_progress, show_audit

    show_audit(
        run_with_progress(
            study,
            out=out,
            data=data,
            scheduler=scheduler,
            n_jobs=jobs,
            unseal=unseal,
            thorough=True,
        )
    )


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="A results folder, or its study file.")],
    out: Out = None,
) -> None:
    """Draw the report again from saved results, without refitting."""
    from quantboost.cli.studies import show_results
    from quantboost.report.results import Results, results_folder

    results = Results(results_folder(folder, out) if folder.is_file() else folder)
    results.write_report()
    show_results(results)


@app.command()
def predict(
    study: StudyFile,
    out: Out = None,
    data: DataFolder = None,
    csv: Annotated[Path | None, _option("Also write the table to this file.")] = None,
) -> None:
    """Score the newest date with the last fitted models, and print target weights."""
    from quantboost.cli.studies import show_latest
    from quantboost.study.latest import predict_latest

    show_latest(predict_latest(study, out, data=data), csv)


def main() -> None:
    try:
        app()
    except (InputError, AuditError, OSError) as error:
        from quantboost.cli.terminal import printable

        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(1 if isinstance(error, AuditError) else 2)
