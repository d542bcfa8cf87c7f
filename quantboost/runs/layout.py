"""Where things are in a results folder, and in each of its runs."""

import re
from collections.abc import Mapping
from pathlib import Path

from quantboost.errors import InputError
from quantboost.files import file_name, is_temporary

RESULTS = "results.json"
REPORT = "report.html"
PREDICTIONS = "predictions.parquet"
TRIALS = "trials.parquet"

RUNS = "runs"
LATEST = "latest"  # within RUNS: a link to the newest run
HISTORY = "history"
CHECKPOINTS = "checkpoints"
STORE = "store"
LOCK = ".lock"

# Patterns that match every file that a run can have.
RUN_FILES = (RESULTS, REPORT, PREDICTIONS, TRIALS, "ledgers/*.parquet", "models/*/[0-9]*.*")

_RUN_FOLDER = re.compile(r"[0-9]{4,}")


def results_folder(study: str | Path | Mapping[str, object], out: str | Path | None) -> Path:
    """The results folder of a `study`: `out` if that is given, or else results/NAME beside it."""
    if out is not None:
        return Path(out)
    if isinstance(study, Mapping):
        raise InputError("A study in memory needs `out`, the folder for its results.")
    return Path(study).parent / "results" / Path(study).stem


def ledger_file(model: str) -> str:
    """The path of a `model`'s ledger within a run."""
    return f"ledgers/{file_name(model)}.parquet"


def model_file(model: str, refit: int, suffix: str) -> str:
    """The path within a run of a `model`'s fit, given its `refit` from 0 and its `suffix`."""
    return f"models/{file_name(model)}/{refit + 1:03}{suffix}"


def is_run_folder(path: Path) -> bool:
    """Whether `path` is named like the folder of one run."""
    return path.parent.name == RUNS and bool(_RUN_FOLDER.fullmatch(path.name))


def _entries(folder: Path) -> list[Path]:
    runs = folder / RUNS
    return list(runs.iterdir()) if runs.is_dir() else []


def unpublished_runs(folder: Path) -> dict[Path, Path]:
    """In a results `folder`: each link that is yet to become `latest`, and the run it leads to."""
    links = [path for path in _entries(folder) if is_temporary(path) and path.is_symlink()]
    return {link: link.resolve() for link in links}


def run_folders(folder: Path) -> list[Path]:
    """The runs of a results `folder`, oldest first."""
    runs = [path for path in _entries(folder) if is_run_folder(path) and (path / RESULTS).is_file()]
    unpublished = {run.name for run in unpublished_runs(folder).values()}
    published = [run for run in runs if run.name not in unpublished]
    return sorted(published, key=lambda run: int(run.name))


def next_run_folder(folder: Path) -> Path:
    """Where the next run of a results `folder` belongs."""
    taken = [int(path.name) for path in _entries(folder) if is_run_folder(path)]
    return folder / RUNS / f"{max(taken, default=0) + 1:04}"
