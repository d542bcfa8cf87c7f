"""A saved run, with its tables, figures and report."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from quantboost.report.figures import all_figures
from quantboost.report.page import draw_report
from quantboost.report.tables import all_tables
from quantboost.runs.saved import SavedRun
from quantboost.runs.top_level import write_report

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results(SavedRun):
    """One run of a study. It goes on showing that run, whatever is run later.

    Args:
        folder: A results folder, or the folder of one of its runs.
        run: A run's name or number. Unset: the newest.

    Attributes:
        forecast: By model, how well it predicts, as plain dicts.
        trading: By model, what its strategy earned. The two are never merged.
        audit: The audits for look-ahead.
        record: All that results.json holds, typed. `record.verdicts` has the three answers.
        summary: The same, as plain dicts.
        folder: The results folder. `path` is the run's own.
    """

    def tables(self) -> dict[str, pl.DataFrame]:
        """The report's tables by name, as text."""
        return all_tables(self)

    def figures(self) -> dict[str, "Figure"]:
        """The report's figures by name."""
        return {exhibit.name: exhibit.figure for exhibit in all_figures(self)}

    def html(self) -> str:
        """The report, as one page that needs no other file."""
        return draw_report(self).decode()

    def write_report(self) -> Path:
        """Draw report.html again, and return its path."""
        return write_report(self, draw_report(self))
