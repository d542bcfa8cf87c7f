"""The commands that list, compare and delete saved runs."""

import contextlib
import datetime as dt
from pathlib import Path

from quantboost.cli.terminal import say, saying_warnings, show_table
from quantboost.errors import InputError
from quantboost.report.comparison import TITLES, compare
from quantboost.runs.catalogue import list_runs, prune_runs, require_runs
from quantboost.runs.layout import folder_of
from quantboost.runs.saved import SavedRun, find_run
from quantboost.wording import counted, number

_COMPARISON_PAGE = "comparison.html"
_HOW_TO_READ = (
    "± is one standard error. The p-values are two-sided, and allow for the number of rows in "
    "their table."
)


def show_runs(folder: Path) -> None:
    """Print the runs in a results `folder`."""
    runs = list_runs(folder)
    say(f"{counted(runs['run'].n_unique(), 'run')} in {folder}\n")
    header = ["model", "rank IC", "net Sharpe", "predicts", "earns"]
    by_run = runs.drop_nulls("model").group_by("run", "name", "saved", maintain_order=True)
    for (run, name, saved), models in by_run:
        title = f"Run {run}"
        if name:
            title += f" ({name})"
        if saved:
            title += f", saved {dt.datetime.fromisoformat(saved):%Y-%m-%d %H:%M} UTC"
        rows = [
            [
                row["model"],
                number(row["rank_ic"], ".3f"),
                number(row["net_sharpe"]),
                row["predicts"],
                row["earns"],
            ]
            for row in models.iter_rows(named=True)
        ]
        show_table(title, header, rows)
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
    say(_HOW_TO_READ)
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
    """The newest run, after any other that is named, or else after the one before it."""
    numbers = list(require_runs(folder))
    if len(numbers) < 2:
        raise InputError(
            f"{folder} holds only one run. Run the study again, or name a second folder."
        )
    newest = SavedRun(folder, numbers[-1])
    if named and (chosen := SavedRun(folder, named[0])).number != newest.number:
        return [chosen, newest]
    return [SavedRun(folder, numbers[-2]), newest]


def prune_and_say(folder: Path, runs: list[str], keep: int | None) -> None:
    """Delete these `runs` of a results `folder`, or all but the newest `keep`, and say so."""
    with saying_warnings():
        deleted = prune_runs(folder, runs, keep=keep)
    if deleted:
        numbers = ", ".join(map(str, deleted))
        say(f"Deleted {counted(len(deleted), 'run')}: {numbers}. Their trials still count.")
    else:
        say("Nothing was deleted: every run is among the newest, or has a name.")
