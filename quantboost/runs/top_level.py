"""The files at the top of a results folder, which show its newest run.

Each is a link through `runs/latest`, so replacing that one link changes them all at once. Their
folders are ordinary ones, and whatever else a user keeps there is never touched.
"""

import contextlib
import errno
import filecmp
import os
import shutil
import warnings
from collections.abc import Iterable
from pathlib import Path

from quantboost import identity
from quantboost.errors import InputError
from quantboost.files import replacing, temporary_path, write_file, writing
from quantboost.runs import layout
from quantboost.runs.saved import SavedRun

# How a file system without symbolic links refuses one. Windows says EINVAL.
_NO_LINKS = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)
_MOST_FILES_LISTED = 5


def _link_target(file: str) -> Path:
    return Path(*[".."] * file.count("/"), layout.RUNS, layout.LATEST, file)


def _is_our_link(folder: Path, file: str) -> bool:
    path = folder / file
    return path.is_symlink() and path.readlink() == _link_target(file)


def _is_spare_copy(folder: Path, file: str) -> bool:
    """Whether a run holds the very same file. Copying a folder often turns links into these."""
    path = folder / file
    if path.is_symlink() or not path.is_file():
        return False
    for run in reversed(layout.run_folders(folder)):
        with contextlib.suppress(InputError):
            if _are_alike(path, run / file) and file in SavedRun(run).files:
                return True
    return False


def _is_ours(folder: Path, file: str) -> bool:
    return _is_our_link(folder, file) or _is_spare_copy(folder, file)


def _obstacle(folder: Path, file: str) -> Path | None:
    """What the user has where a top-level file belongs, or where its folder does."""
    for parent in Path(file).parents[:-1]:
        path = folder / parent
        if path.is_symlink() or path.is_file():
            return path
    path = folder / file
    return path if os.path.lexists(path) and not _is_ours(folder, file) else None


def _refuse(folder: Path, obstacles: list[Path]) -> InputError:
    names = [path.relative_to(folder).as_posix() for path in obstacles]
    listed = ", ".join(names[:_MOST_FILES_LISTED])
    if len(names) > _MOST_FILES_LISTED:
        listed += f" and {len(names) - _MOST_FILES_LISTED:,} more"
    return InputError(
        f"{folder} holds {listed}, which no study wrote in that form and a run would replace. "
        "Move that elsewhere, or choose another folder."
    )


def require_room(folder: Path, files: Iterable[str]) -> None:
    """Refuse if showing these `files` in a results `folder` would replace any of the user's."""
    obstacles = [path for file in files if (path := _obstacle(folder, file))]
    if not _may_replace_latest(folder):
        obstacles.append(folder / layout.RUNS / layout.LATEST)
    if obstacles:
        raise _refuse(folder, list(dict.fromkeys(obstacles)))


def _may_replace_latest(folder: Path) -> bool:
    latest = folder / layout.RUNS / layout.LATEST
    if latest.is_symlink():
        return layout.is_run_folder(latest.parent / latest.readlink())
    if not latest.is_dir():
        return not latest.exists()
    files = [path for path in latest.rglob("*") if path.is_symlink() or not path.is_dir()]
    runs = layout.run_folders(folder)
    return all(
        any(_are_alike(path, run / path.relative_to(latest)) for run in runs) for path in files
    )


def _are_alike(file: Path, other: Path) -> bool:
    return file.is_file() and other.is_file() and filecmp.cmp(file, other, shallow=False)


def remove_with_empty_parents(folder: Path, file: str) -> None:
    """Remove a `file`, and those of its folders below `folder` that this leaves empty."""
    (folder / file).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for parent in Path(file).parents[:-1]:
            (folder / parent).rmdir()


def _run_files_in(folder: Path) -> list[str]:
    """What is named like a file of a run, links that lead nowhere included."""
    named = [file for file in layout.RUN_FILES if os.path.lexists(folder / file)]
    nested = [
        path for pattern in layout.RUN_FILES if "*" in pattern for path in folder.glob(pattern)
    ]
    return [*named, *(path.relative_to(folder).as_posix() for path in nested)]


def link_to_be_latest(run: Path, place: Path) -> Path | None:
    """A temporary link in `place` that can become `latest` for a `run`. None if links fail here."""
    link = temporary_path(place)
    try:
        link.symlink_to(run.name, target_is_directory=True)
    except OSError as error:
        if error.errno in _NO_LINKS:
            return None
        raise
    return link


def _link(folder: Path, file: str) -> None:
    if not _is_our_link(folder, file):
        with replacing(folder / file) as temporary:
            temporary.symlink_to(_link_target(file))


def show_run(folder: Path, files: list[str], link: Path) -> None:
    """Switch the top level to another run, in one step.

    Args:
        folder: The results folder.
        files: The run's files.
        link: What `link_to_be_latest` gave for it.
    """
    # A link for a file that only the new run has leads nowhere until the switch.
    for file in files:
        _link(folder, file)
    with writing(folder / layout.RUNS / layout.LATEST):
        os.replace(link, folder / layout.RUNS / layout.LATEST)


def copy_run(folder: Path, run: SavedRun) -> None:
    """Show a `run` in a results `folder` that cannot have links. results.json changes last."""
    earlier = _shown_files(folder)
    for file in run.files:
        write_file(folder / file, run.read(file))
    for file in earlier:
        if file not in run.files and _is_spare_copy(folder, file):
            remove_with_empty_parents(folder, file)


def replace_copies_with_links(folder: Path) -> None:
    """Show the same run in a results `folder`, through links alone. Needs `require_room` first."""
    latest = folder / layout.RUNS / layout.LATEST
    if latest.is_dir() and not latest.is_symlink():
        shutil.rmtree(latest)
    copies = [file for file in _shown_files(folder) if _is_spare_copy(folder, file)]
    if copies and (link := link_to_be_latest(SavedRun(folder).path, folder)):
        show_run(folder, [], link)
        for file in copies:
            _link(folder, file)


def remove_leftovers(folder: Path) -> None:
    """Remove those of our top-level links in `folder` that lead nowhere."""
    for file in _run_files_in(folder):
        if _is_our_link(folder, file) and not (folder / file).exists():
            remove_with_empty_parents(folder, file)


def write_report(run: SavedRun, page: bytes) -> Path:
    """Replace the report of a `run` with this `page`, and return the place to open it at."""
    path = run.path
    folder = path.parents[1] if layout.is_run_folder(path) else path
    is_on_top = path != folder and shown_run(folder) == path
    may_replace = is_on_top and not _obstacle(folder, layout.REPORT)
    _keep_changed_report(run)
    write_file(path / layout.REPORT, page)
    if may_replace and (folder / layout.RESULTS).is_symlink():
        _link(folder, layout.REPORT)
    elif may_replace:
        write_file(folder / layout.REPORT, page)
    return report_path(run)


def _keep_changed_report(run: SavedRun) -> None:
    report = run.path / layout.REPORT
    if not report.is_file():
        return
    content = report.read_bytes()
    if not run.is_as_saved(layout.REPORT, content):
        kept = report.with_stem(f"report-{identity.digest(content)}")
        write_file(kept, content)
        warnings.warn(f"The report had been changed, and is kept as {kept}.", stacklevel=4)


def _shown_files(folder: Path) -> list[str]:
    try:
        return SavedRun(folder).files
    except InputError:
        return []


def shown_run(folder: Path) -> Path | None:
    """The folder of the run that the top level of a results `folder` shows, if it is whole."""
    try:
        return SavedRun(folder).path
    except InputError:
        return None


def report_path(run: SavedRun) -> Path:
    """Where a `run`'s report is: at the top level while that shows it, and else in its folder."""
    own = run.path / layout.REPORT
    on_top = run.folder / layout.REPORT
    return on_top if _are_alike(own, on_top) else own
