"""The commands that list, compare and delete saved runs."""

import contextlib
import warnings
from pathlib import Path

from quantboost.cli.terminal import say, show_table
from quantboost.errors import InputError
from quantboost.report.comparison import TITLES, compare
from quantboost.runs.catalogue import list_runs, prune_runs, require_runs
from quantboost.runs.layout import results_folder
from quantboost.runs.saved import SavedRun, find_run
from quantboost.wording import counted, number

_COMPARISON_PAGE = "comparison.html"


def folder_of(given: Path, out: Path | None) -> Path:
    """The results folder that was `given`, or that of a study file given with any `out`."""
    return results_folder(given, out) if given.is_file() else given


def show_runs(folder: Path) -> None:
    """Print the runs in a results `folder`."""
    runs = list_runs(folder)
    rows = []
    previous = None
    for row in runs.drop_nulls("model").iter_rows(named=True):
        saved = (row["saved"] or "").replace("T", " ").removesuffix("+00:00")
        run = [row["run"], row["name"], saved] if row["run"] != previous else [None] * 3
        figures = [number(row["rank_ic"], ".3f"), number(row["net_sharpe"])]
        rows.append([*run, row["model"], *figures, row["predicts"], row["earns"]])
        previous = row["run"]
    header = ["run", "name", "saved (UTC)", "model", "rank IC", "net Sharpe", "predicts", "earns"]
    show_table(f"{counted(runs['run'].n_unique(), 'run')} in {folder}", header, rows)
    for problem in runs["problem"].drop_nulls():
        say(problem)


def show_comparison(words: list[str], out: Path | None, html: Path | None) -> None:
    """Print a comparison, and write its page.

    Args:
        words: Folders or study files, each followed by the names or numbers of its runs.
        out: The results folder of a study file, or of names that follow no folder.
        html: Where the page goes. Unset: into the first run's results folder.
    """
    runs = _chosen_runs(words, out)
    comparison = compare(runs)
    page = comparison.write_html(html or runs[0].folder / _COMPARISON_PAGE)
    for name, table in comparison.tables().items():
        if table.is_empty():
            say(f"{TITLES[name]}: none.\n")
        else:
            show_table(TITLES[name], table.columns, table.rows())
    for note in comparison.notes:
        say(note)
    say(f"Page: {page}")


def _chosen_runs(words: list[str], out: Path | None) -> list[SavedRun]:
    groups: list[tuple[Path, list[str]]] = []
    if out is not None and not _is_a_study_file(words[0]):
        groups.append((out, []))
    for word in words:
        if groups and (_is_a_run(groups[-1][0], word) or not Path(word).exists()):
            groups[-1][1].append(word)
        else:
            groups.append((folder_of(Path(word), out), []))
    if len(groups) == 1 and len(groups[0][1]) < 2:
        return _with_the_newest(*groups[0])
    chosen = []
    for folder, runs in groups:
        chosen += [SavedRun(folder, run) for run in runs] or [SavedRun(folder)]
    return chosen


def _is_a_study_file(word: str) -> bool:
    return Path(word).suffix == ".toml" and Path(word).is_file()


def _is_a_run(folder: Path, word: str) -> bool:
    with contextlib.suppress(InputError):
        return bool(find_run(folder, word))
    return False


def _with_the_newest(folder: Path, named: list[str]) -> list[SavedRun]:
    """The newest run, after the one that is named or else after the one before it."""
    numbers = list(require_runs(folder))
    if len(numbers) < 2:
        raise InputError(
            f"{folder} holds only one run. Run the study again, or name a second folder."
        )
    return [SavedRun(folder, named[0] if named else numbers[-2]), SavedRun(folder, numbers[-1])]


def prune_and_say(folder: Path, runs: list[str], keep: int | None) -> None:
    """Delete these `runs` of a results `folder`, or all but the newest `keep`, and say so."""
    if bool(runs) == (keep is not None):
        raise InputError("Name the runs to delete, or else pass --keep with how many to keep.")
    with warnings.catch_warnings(record=True) as left:
        warnings.simplefilter("always", UserWarning)
        deleted = prune_runs(folder, runs, keep=keep)
    for warning in left:
        say(warning.message)
    if deleted:
        numbers = ", ".join(map(str, deleted))
        say(f"Deleted {counted(len(deleted), 'run')}: {numbers}. Their trials still count.")
    else:
        say("Nothing was deleted: every run is among the newest, or has a name.")
