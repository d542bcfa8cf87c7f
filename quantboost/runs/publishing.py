"""Adding a run to a results folder, so that a kill at any moment loses nothing."""

import datetime as dt
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from quantboost.errors import InputError
from quantboost.files import BLANK_SEAL, is_temporary, sealed, temporary_path, write_file, writing
from quantboost.runs import layout, top_level
from quantboost.runs.record import FORMAT, Findings, RunRecord, Saving
from quantboost.runs.saved import SavedRun, run_names

_LONGEST_NAME = 60


@contextmanager
def taking_turn(folder: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Be the only writer of a results folder. The system ends the turn if the process dies.

    Args:
        folder: The results folder, which is made if need be.
        on_wait: Called if another writer has to finish first.
    """
    layout.require_results_folder(folder)
    lock = FileLock(folder / layout.LOCK)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with writing(folder):
            try:
                lock.acquire(blocking=False)
            except Timeout:
                on_wait()
                lock.acquire()
            _clear_unfinished(folder)
            _keep_top_level_run(folder)
        yield
    finally:
        lock.release()


def _clear_unfinished(folder: Path) -> None:
    """Remove what a writer left when it was stopped. None of it was ever shown."""
    for run in layout.unpublished_runs(folder).values():
        if layout.is_run_folder(run) and run.exists() and run != top_level.shown_run(folder):
            os.rename(run, temporary_path(run.parent))
    places = (".", layout.RUNS, layout.HISTORY, layout.CHECKPOINTS, "ledgers", "models/*")
    for place in places:
        for path in filter(is_temporary, list(folder.glob(f"{place}/.*"))):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
    top_level.remove_leftovers(folder)


def _keep_top_level_run(folder: Path) -> None:
    """A run that is only at the top level, as in format 1, gets a folder like any other."""
    if top_level.shown_run(folder) != folder.resolve():
        return
    staging = temporary_path(folder / layout.RUNS)
    for file in SavedRun(folder).files:
        if (folder / file).is_file():
            write_file(staging / file, (folder / file).read_bytes())
    os.rename(staging, layout.next_run_folder(folder))


def check_name(folder: Path, name: str | None) -> None:
    """Refuse a `name` that cannot be given to a new run of a results `folder`."""
    if name is None:
        return
    is_text = isinstance(name, str) and name.isprintable() and name == name.strip()
    if not is_text or not 0 < len(name) <= _LONGEST_NAME or name.isdecimal():
        raise InputError(
            f"A run cannot be named {name!r:.80}. Use 1 to {_LONGEST_NAME} characters that are "
            "not all digits, with no space at either end."
        )
    if taken := run_names(folder).get(name):
        raise InputError(
            f"{folder} has a run named {name!r} already (run {int(taken.name)}), and a run is "
            "never replaced. Choose another name."
        )


def publish(
    folder: Path,
    findings: Findings,
    files: Iterable[tuple[str, bytes]],
    name: str | None,
    draw_report: Callable[[SavedRun], bytes],
) -> Path:
    """Save a run and show it at the top level. Call this while `taking_turn`.

    Args:
        folder: The results folder.
        findings: What goes into results.json.
        files: Each table and model, after its path within the run.
        name: The run's name, if it has one.
        draw_report: Gives the page for the saved run.

    Returns:
        The run's own folder.
    """
    staging = temporary_path(folder / layout.RUNS)
    path = layout.next_run_folder(folder)
    try:
        _write_run(staging, findings, files, name)
        staged = SavedRun(staging)
        write_file(staging / layout.REPORT, draw_report(staged))
        top_level.require_room(folder, staged.files)
        with writing(path):
            top_level.replace_copies_with_links(folder)
            # A run does not count while such a link lies beside it. The switch uses the link up.
            link = top_level.link_to_be_latest(path, path.parent)
            os.rename(staging, path)
        if link is None:
            top_level.copy_run(folder, SavedRun(path))
        else:
            top_level.show_run(folder, staged.files, link)
    finally:
        _clear_unfinished(folder)
    return path


def _write_run(
    path: Path, findings: Findings, files: Iterable[tuple[str, bytes]], name: str | None
) -> None:
    digests: dict[str, str | None] = {}
    for file, content in files:
        write_file(path / file, content)
        digests[file] = hashlib.sha256(content).hexdigest()
    now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
    saving = Saving(format=FORMAT, name=name, time=now, files=digests)
    record = RunRecord(**dict(findings), format=FORMAT, saved=saving, seal=BLANK_SEAL)
    summary = record.model_dump(exclude_unset=True)
    text = json.dumps({"format": FORMAT} | summary, indent=1, allow_nan=False)
    write_file(path / layout.RESULTS, sealed(text.encode()))
