"""Opening a saved run, and checking each of its files as it is read."""

import contextlib
import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from quantboost.errors import InputError, StorageError, suggest
from quantboost.files import is_intact
from quantboost.runs import format_1, layout
from quantboost.runs.record import FORMAT, RunRecord
from quantboost.store.damage import UNREADABLE

_REMEDY = "Restore it from a backup, or run the study again."


def damaged(path: Path, remedy: str = _REMEDY) -> StorageError:
    """The message for a file at `path` that is not as it was written, ending in a `remedy`."""
    return StorageError(f"{path} is damaged, or was changed after it was saved. {remedy}")


def parse_table(content: bytes, path: Path, remedy: str = _REMEDY) -> pl.DataFrame:
    """The Parquet `content` of the file at `path`, or else an error that ends in `remedy`."""
    try:
        return pl.read_parquet(content)
    except UNREADABLE as error:
        raise damaged(path, remedy) from error


class SavedRun:
    """One run, which never changes. It goes on showing that run whatever is run later.

    Args:
        folder: A results folder, or the folder of one of its runs.
        run: A run's name or number. Unset: the newest.

    Attributes:
        folder: The results folder.
        record: All that results.json holds, typed.
        summary: The same, as plain dicts and lists.
        forecast: `summary["forecast"]`: by model, how well it predicts.
        trading: `summary["trading"]`: by model, what its strategy earned.
        audit: `summary["audit"]`.
    """

    def __init__(self, folder: str | Path, run: str | int | None = None) -> None:
        self.folder = Path(folder)
        source = _newest(self.folder) if run is None else find_run(self.folder, run)
        # Following the links once pins the run, even while another is being published.
        file = (source / layout.RESULTS).resolve()
        self._opened_in = file.parent
        if layout.is_run_folder(self.folder.resolve()):
            self.folder = self.folder.resolve().parents[1]
        try:
            self._content = file.read_bytes()
        except OSError as error:
            raise InputError(
                f"{folder} holds no results.json ({error.strerror}). Run the study first."
            ) from error
        self.summary, self.record = _parse_results(self._content, file)
        self.forecast: dict[str, dict[str, Any]] = self.summary["forecast"]
        self.trading: dict[str, dict[str, Any]] = self.summary["trading"]
        self.audit: dict[str, Any] = self.summary["audit"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.label} in {self.folder}>"

    @property
    def path(self) -> Path:
        """The folder that holds this run's files."""
        places = [self._opened_in]
        if not layout.is_run_folder(self._opened_in):
            # These were top-level files, which the next run moves among the runs.
            places = [*reversed(layout.run_folders(self._opened_in)), self._opened_in]
        for place in places:
            with contextlib.suppress(OSError):
                if (place / layout.RESULTS).read_bytes() == self._content:
                    return place
        raise StorageError(
            f"The run in {self._opened_in} has been deleted or changed since it was opened. "
            f"{_REMEDY}"
        )

    @cached_property
    def number(self) -> int:
        """Its place among the runs of its folder, from 1."""
        path = self._opened_in if layout.is_run_folder(self._opened_in) else self.path
        if not layout.is_run_folder(path):
            path = layout.next_run_folder(path)
        return int(path.name)

    @property
    def name(self) -> str | None:
        """The name that it was given, if any."""
        return self.record.saved.name

    @property
    def label(self) -> str:
        """Its name, or else its number."""
        return self.name or f"run {self.number}"

    @property
    def files(self) -> list[str]:
        """The path of each of its files within `path`, ending with results.json."""
        return [*self.record.saved.files, layout.REPORT, layout.RESULTS]

    def read(self, file: str) -> bytes:
        """The bytes of one `file` of the run, such as "predictions.parquet", once checked."""
        path = self.path / file
        try:
            content = path.read_bytes()
        except OSError as error:
            raise StorageError(f"{path} cannot be read: {error.strerror}. {_REMEDY}") from error
        if not self.is_as_saved(file, content):
            raise damaged(path)
        return content

    def is_as_saved(self, file: str, content: bytes) -> bool:
        """Whether this is the `content` that the run gave a `file`. Format 1 cannot tell."""
        saved = self.record.saved
        if saved.format == 1:
            return True
        if file in (layout.REPORT, layout.RESULTS):
            return is_intact(content)
        return hashlib.sha256(content).hexdigest() == saved.files.get(file)

    def _table(self, file: str) -> pl.DataFrame:
        return parse_table(self.read(file), self.path / file)

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """Every out-of-sample forecast: entity, time, model, prediction, label."""
        return self._table(layout.PREDICTIONS)

    @cached_property
    def trials(self) -> pl.DataFrame:
        """Every setting that was tried at every refit, with its validation losses."""
        return self._table(layout.TRIALS)

    def ledger(self, model: str) -> pl.DataFrame:
        """The value, returns, turnover and costs of a `model`'s strategy on each date."""
        if model not in self.trading:
            raise InputError(f"There is no ledger of {model!r}. {suggest(model, self.trading)}")
        return self._table(layout.ledger_file(model))


def _newest(folder: Path) -> Path:
    """Some ways of copying a results folder drop its links, and leave only the runs."""
    if (folder / layout.RESULTS).exists():
        return folder
    return [folder, *layout.run_folders(folder)][-1]


def _parse_results(content: bytes, file: Path) -> tuple[dict[str, Any], RunRecord]:
    try:
        summary = json.loads(content)
        if summary["format"] > FORMAT:
            raise InputError(
                f"{file} has results format {summary['format']}. Upgrade quantboost to read it."
            )
        if summary["format"] == 1 and "seal" not in summary:
            summary = format_1.migrate(summary)
        elif not is_intact(content):
            raise damaged(file)
        record = RunRecord.model_validate(summary)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(file) from error
    return summary, record


def numbered_runs(folder: Path) -> dict[int, Path]:
    """The folder of each run in a results `folder`, by number, oldest first."""
    runs = {int(path.name): path for path in layout.run_folders(folder)}
    if not runs and (folder / layout.RESULTS).is_file():
        return {SavedRun(folder).number: folder}  # format 1 kept one run, at the top level
    return runs


def run_names(folder: Path) -> dict[str, Path]:
    """The folder of each named run in a results `folder`. Damaged runs are passed over."""
    names = {}
    for path in layout.run_folders(folder):
        with contextlib.suppress(InputError):
            if name := SavedRun(path).name:
                names[name] = path
    return names


def find_run(folder: Path, run: str | int) -> Path:
    """The folder of the `run` with this name or number, in a results `folder`."""
    numbered = numbered_runs(folder)
    if str(run).isdecimal() and int(run) in numbered:
        return numbered[int(run)]
    names = run_names(folder)
    if run in names:
        return names[str(run)]
    choices = [*names, *map(str, reversed(numbered))]
    raise InputError(f"{folder} has no run {run!r}. {suggest(str(run), choices)}")
