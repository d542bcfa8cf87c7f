"""A study's saved results, with their tables and figures."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from quantboost.errors import InputError, suggest
from quantboost.files import file_name, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1


def results_folder(study: str | Path | Mapping[str, Any], out: str | Path | None) -> Path:
    if out is None and isinstance(study, Mapping):
        raise InputError("A study in memory needs `out`, the folder for its results.")
    return (
        Path(out)
        if out is not None
        else Path(str(study)).parent / "results" / Path(str(study)).stem
    )


class Results:
    """A results folder. `forecast` and `trading` are keyed by model, and are never merged."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        try:
            self.summary: dict[str, Any] = json.loads((self.folder / "results.json").read_bytes())
            is_newer = self.summary["format"] > FORMAT
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{folder} holds no whole results.json ({error}). Run the study first."
            ) from error
        if is_newer:
            raise InputError(
                f"{folder} has results format {self.summary['format']}. Upgrade quantboost to "
                "read it."
            )
        self.forecast, self.trading, self.audit = (
            self.summary[key] for key in ("forecast", "trading", "audit")
        )

    @cached_property
    def predictions(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "predictions.parquet", glob=False)

    @cached_property
    def trials(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "trials.parquet", glob=False)

    def ledger(self, model: str) -> pl.DataFrame:
        if model not in self.trading:
            raise InputError(f"There is no ledger of {model!r}. {suggest(model, self.trading)}")
        return pl.read_parquet(self.folder / "ledgers" / f"{file_name(model)}.parquet", glob=False)

    def tables(self) -> dict[str, pl.DataFrame]:
        """The report's tables, as text."""
        from quantboost.report.tables import all_tables

        return all_tables(self)

    def figures(self) -> dict[str, "Figure"]:
        """The report's figures."""
        from quantboost.report.figures import all_figures

        return {item.name: item.figure for item in all_figures(self)}

    def html(self) -> str:
        from quantboost.report.page import render

        return render(self)

    def write_report(self) -> Path:
        page = self.html()
        with replacing(self.folder / "report.html") as path:
            path.write_text(page, "utf-8")
        return self.folder / "report.html"
