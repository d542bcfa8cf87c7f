"""Runs side by side: their tables, their figure and their page."""

import json
import math
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from quantboost.errors import InputError
from quantboost.files import is_intact, write_file
from quantboost.plots.charts import plot_lines
from quantboost.report.figures import Exhibit, growth
from quantboost.report.page import draw_page
from quantboost.report.tables import traded, with_error
from quantboost.runs.comparison import Measure, PairedTest, differing_settings, paired_tests
from quantboost.runs.saved import SavedRun, run_names
from quantboost.wording import NOTHING, number, p_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_RUNS = 50

TITLES = {
    "settings": "Settings that differ",
    "results": "Each run on its own dates",
    Measure.LOSS: "Forecast loss on common rows (lower is better)",
    Measure.RANK_IC: "Rank IC on common rows",
    Measure.NET_RETURN: "Mean net return a year on common dates",
}
# The format of a measure, and that of a difference in it.
_STYLES = {
    Measure.LOSS: (".5g", "+.2g"),
    Measure.RANK_IC: (".3f", "+.3f"),
    Measure.NET_RETURN: (".1%", "+.1%"),
}


class Comparison:
    """What `compare` returns. Printing it shows its tables.

    Attributes:
        labels: What each run is called.
        settings: Each setting that differs, and its value in each run. None means unset.
    """

    def __init__(self, runs: Sequence[SavedRun]) -> None:
        self._runs = runs
        self.labels = _labels(runs)
        self.settings = differing_settings(runs)
        self._tests = paired_tests(runs, self.labels)

    @property
    def tests(self) -> pl.DataFrame:
        """A row for each pair of models and each measure. A figure is null without a fair test."""
        rows = [
            {
                "run": test.contender.label,
                "model": test.contender.model,
                "against_run": test.against.label,
                "against_model": test.against.model,
                "measure": test.measure.value,
                "dates": test.difference.dates,
                "value": test.difference.value,
                "against_value": test.difference.against_value,
                "difference": test.difference.value - test.difference.against_value,
                "standard_error": test.difference.standard_error,
                "p_value": test.difference.p_value,
                "answer": test.answer,
            }
            for test in self._tests
        ]
        return pl.DataFrame(rows).fill_nan(None)

    @property
    def notes(self) -> list[str]:
        """What to bear in mind when reading the tests."""
        notes = [
            f"{test.contender.label}: {test.difference.note}"
            for test in self._tests
            if test.difference.note
        ]
        return list(dict.fromkeys(notes))

    def tables(self) -> dict[str, pl.DataFrame]:
        """The page's tables as text: "settings", "results", "loss", "rank IC" and "net return"."""
        tables = {"settings": self._settings_table(), "results": self._results_table()}
        for measure in Measure:
            rows = [_test_row(test) for test in self._tests if test.measure is measure]
            tables[measure.value] = pl.DataFrame(rows)
        return tables

    def figures(self) -> dict[str, "Figure"]:
        """The page's figures by name."""
        return {exhibit.name: exhibit.figure for exhibit in self._exhibits()}

    def html(self) -> str:
        """The comparison as one page that needs no other file."""
        page = draw_page(
            "comparison.html.j2",
            labels=self.labels,
            titles=TITLES,
            tables=self.tables(),
            figures=self._exhibits(),
            notes=self.notes,
        )
        return page.decode()

    def write_html(self, path: str | Path) -> Path:
        """Save the page at `path`, and return that. Only an earlier comparison is replaced."""
        path = Path(path)
        earlier = path.read_bytes() if path.is_file() else b""
        if earlier and not (b'<body class="comparison">' in earlier and is_intact(earlier)):
            raise InputError(
                f"{path} is not a comparison that quantboost wrote, so it was left alone. Choose "
                "another file."
            )
        write_file(path, self.html().encode())
        return path

    def __repr__(self) -> str:
        with pl.Config(
            tbl_rows=-1,
            tbl_cols=-1,
            tbl_width_chars=160,
            fmt_str_lengths=80,
            tbl_hide_column_data_types=True,
            tbl_hide_dataframe_shape=True,
        ):
            tables = [f"{TITLES[name]}\n{table}" for name, table in self.tables().items()]
        return "\n\n".join([*tables, *self.notes])

    def _settings_table(self) -> pl.DataFrame:
        rows = [[name, *map(_setting_in_words, each)] for name, each in self.settings.items()]
        return pl.DataFrame(rows, dict.fromkeys([" ", *self.labels], pl.String), orient="row")

    def _results_table(self) -> pl.DataFrame:
        rows = []
        for run, label in zip(self._runs, self.labels, strict=True):
            record = run.record
            for model, verdicts in record.verdicts.models.items():
                trading = record.trading.get(model)
                rows.append(
                    {
                        " ": f"{label}: {model}",
                        "R²": number(record.forecast[model].r2, ".2%"),
                        "Rank IC": number(record.forecast[model].rank_ic, ".3f"),
                        "Net Sharpe": number(trading.net.sharpe if trading else None),
                        "Predicts": verdicts.predicts.answer,
                        "Earns after costs": verdicts.earns.answer,
                        "Audit passed": record.verdicts.audit.answer,
                    }
                )
        return pl.DataFrame(rows)

    def _exhibits(self) -> list[Exhibit]:
        ledgers = {
            f"{label}: {model}": run.ledger(model)
            for run, label in zip(self._runs, self.labels, strict=True)
            for model in traded(run.record)
        }
        if len({ledger["time"].dtype for ledger in ledgers.values()}) != 1:
            return []
        start = max(ledger["time"][0] for ledger in ledgers.values())
        end = min(ledger["time"][-1] for ledger in ledgers.values())
        if start >= end:
            return []
        curves = {}
        for name, ledger in ledgers.items():
            shared = ledger.filter(pl.col("time") > start, pl.col("time") <= end)
            curves[name] = shared["time"].to_numpy(), growth(shared)
        figure = plot_lines(curves, "", "value", baseline=1, log="y")
        caption = "After costs, over the period that every run covers."
        return [Exhibit("trading", "Growth of 1", caption, figure)]


def compare(runs: Iterable[SavedRun | str | Path], folder: str | Path | None = None) -> Comparison:
    """Put runs side by side, and test each later one against the first on what they share.

    Args:
        runs: Two or more. Each is a `Results`, or the path of a run or of a results folder.
        folder: A results folder. With it, `runs` may also hold names and numbers of its runs.

    Returns:
        The settings that differ, and paired tests of forecast loss, rank IC and net return.
    """
    given = list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
    if not 2 <= len(given) <= MAX_RUNS:
        raise InputError(
            f"A comparison takes 2 to {MAX_RUNS} runs in one list, but was given {len(given)}."
        )
    return Comparison([_opened(run, folder) for run in given])


def _opened(run: object, folder: str | Path | None) -> SavedRun:
    if isinstance(run, SavedRun):
        return run
    is_a_path = isinstance(run, str | Path) and Path(run).is_dir()
    if folder is not None and isinstance(run, str | Integral):
        is_a_name = str(run).isdecimal() or run in run_names(Path(folder))
        if is_a_name or not is_a_path:
            return SavedRun(folder, str(run))
    if is_a_path:
        return SavedRun(str(run))
    raise InputError(
        f"{run!r:.80} is neither a Results nor a folder. To give runs by name or number, pass "
        "their results folder as `folder`."
    )


def _labels(runs: Sequence[SavedRun]) -> list[str]:
    """The shortest way to call the runs that tells them all apart."""
    plain = [run.label for run in runs]
    with_folders = [f"{run.folder.resolve().name}, {run.label}" for run in runs]
    numbered = [f"{label} ({place})" for place, label in enumerate(plain, start=1)]
    return next(each for each in (plain, with_folders, numbered) if len(set(each)) == len(runs))


def _setting_in_words(value: Any) -> str:
    if value is None:
        return NOTHING
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _test_row(test: PairedTest) -> dict[str, str]:
    def known(figure: float) -> float | None:
        return None if math.isnan(figure) else figure

    found = test.difference
    style, difference_style = _STYLES[test.measure]
    gap = known(found.value - found.against_value)
    return {
        " ": f"{test.contender.label}: {test.contender.model}",
        "Against": f"{test.against.label}: {test.against.model}",
        "Dates": f"{found.dates:,}",
        "Its own": number(known(found.value), style),
        "The other's": number(known(found.against_value), style),
        "Difference": with_error(gap, known(found.standard_error), difference_style),
        "p-value": p_value(known(found.p_value)),
        "Answer": test.answer,
    }
