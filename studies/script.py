"""What the study scripts share: their command line, and showing a table."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import polars as pl

import quantboost as qb

HERE = Path(__file__).parent


def run(study: Callable[[Path, Path], None]) -> None:
    """Call `study(data, out)` with the folders on the command line."""
    parser = argparse.ArgumentParser(description=sys.modules[study.__module__].__doc__)
    parser.add_argument("--data", type=Path, default=HERE, help="the folder of its data files")
    parser.add_argument("--out", type=Path, default=HERE / "results" / Path(sys.argv[0]).stem)
    folders = parser.parse_args()
    folders.out.mkdir(parents=True, exist_ok=True)
    try:
        study(folders.data, folders.out)
    except qb.InputError as error:
        parser.exit(2, f"Error: {error}\n")


def show(table: pl.DataFrame, path: Path) -> None:
    """Print a table as Markdown, and save it as CSV."""
    table.write_csv(path)
    with pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=200,
        float_precision=3,
    ):
        print(f"{path}\n{table}\n", flush=True)
