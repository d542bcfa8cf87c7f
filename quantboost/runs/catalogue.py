"""Listing the runs of a results folder, and deleting old ones."""

import contextlib
import warnings
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any

import polars as pl

from quantboost.errors import InputError
from quantboost.files import writing
from quantboost.runs import layout, top_level
from quantboost.runs.publishing import taking_turn
from quantboost.runs.saved import SavedRun, find_run, numbered_runs

_COLUMNS = {
    "run": pl.Int64,
    "name": pl.String,
    "saved": pl.String,
    "model": pl.String,
    "rank_ic": pl.Float64,
    "net_sharpe": pl.Float64,
    "predicts": pl.String,
    "earns": pl.String,
    "problem": pl.String,
}


def require_runs(folder: Path) -> dict[int, Path]:
    """The folder of each run in a results `folder`, by number. There must be at least one."""
    runs = numbered_runs(folder)
    if not runs:
        raise InputError(
            f"{folder} holds no runs. Run the study first, or name the folder of one study."
        )
    return runs


def list_runs(folder: str | Path) -> pl.DataFrame:
    """The runs in a results folder, oldest first.

    Args:
        folder: The results folder, or its study file.

    Returns:
        A row for each model of each run: the run's number, its name and when it was saved, and the
        model's rank IC, net Sharpe ratio and two answers as they stood then. A run that cannot be
        opened has one row, whose `problem` says why.
    """
    rows: list[dict[str, Any]] = []
    for number, path in require_runs(layout.folder_of(folder)).items():
        try:
            record = SavedRun(path).record
        except InputError as error:
            rows.append({"run": number, "problem": str(error)})
            continue
        for model, verdicts in record.verdicts.models.items():
            trading = record.trading.get(model)
            rows.append(
                {
                    "run": number,
                    "name": record.saved.name,
                    "saved": record.saved.time,
                    "model": model,
                    "rank_ic": record.forecast[model].rank_ic,
                    "net_sharpe": trading.net.sharpe if trading else None,
                    "predicts": verdicts.predicts.answer,
                    "earns": verdicts.earns.answer,
                }
            )
    return pl.DataFrame(rows, _COLUMNS)


def prune_runs(
    folder: str | Path, runs: Iterable[str | int] = (), *, keep: int | None = None
) -> list[int]:
    """Delete runs. Their trials still count, and the newest run always stays.

    A file that a run did not write, or that has been changed since, is left with a warning.

    Args:
        folder: The results folder, or its study file.
        runs: The names or numbers of the runs to delete.
        keep: Instead, delete every run but the newest `keep` and those that have names.

    Returns:
        The numbers of the runs that were deleted.
    """
    folder = layout.folder_of(folder)
    wanted: list[str | int] = [runs] if isinstance(runs, str | int) else list(runs)
    if bool(wanted) == (keep is not None):
        raise InputError("Say which runs to delete, or how many to keep, but not both.")
    if keep is not None and not (isinstance(keep, Integral) and keep >= 1):
        raise InputError(
            f"keep is {keep!r}. It must be a whole number of at least 1, as the newest run stays."
        )
    require_runs(folder)
    with taking_turn(folder):
        doomed = _named(folder, wanted) if keep is None else _older_than(folder, keep)
        for run in doomed:
            _delete(run)
    return [run.number for run in doomed]


def _named(folder: Path, runs: list[str | int]) -> list[SavedRun]:
    paths = dict.fromkeys(find_run(folder, run) for run in runs)
    for path in paths:
        if not _may_go(folder, path):
            raise InputError(
                f"Run {int(path.name)} is the newest, which the top-level files show, so it stays. "
                "Nothing was deleted."
            )
    return list(map(_opened, paths))


def _opened(path: Path) -> SavedRun:
    try:
        return SavedRun(path)
    except InputError as error:
        raise type(error)(
            f"{path / layout.RESULTS} cannot be read, and only it says which files are the run's. "
            "Delete that folder yourself: its trials will still count."
        ) from error


def _older_than(folder: Path, keep: int) -> list[SavedRun]:
    runs = []
    for path in layout.run_folders(folder)[:-keep]:
        try:
            runs.append(_opened(path))
        except InputError as error:
            warnings.warn(str(error), stacklevel=3)
    return [run for run in runs if run.name is None and _may_go(folder, run.path)]


def _may_go(folder: Path, run: Path) -> bool:
    """The newest run stays, so that no number is ever used twice. So does the one on top."""
    kept = (layout.run_folders(folder)[-1].resolve(), top_level.shown_run(folder))
    return run.resolve() not in kept


def _delete(run: SavedRun) -> None:
    path = run.path
    with writing(path):
        # results.json goes last, so that a deletion that was cut short can be repeated.
        for file in run.files:
            if (path / file).is_file() and run.is_as_saved(file, (path / file).read_bytes()):
                top_level.remove_with_empty_parents(path, file)
    with contextlib.suppress(OSError):
        path.rmdir()
    if path.exists():
        message = f"{path} still holds files that the run did not write, or that were changed."
        warnings.warn(message, stacklevel=3)
