"""Replacing part of a table with noise of the same types and sizes."""

from collections.abc import Collection

import numpy as np
import polars as pl


def with_noise(
    frame: pl.DataFrame, rows: np.ndarray, keep: Collection[str], seed: int = 0
) -> pl.DataFrame:
    """Alter the masked rows in every column but `keep` and those of dates."""
    rng, positions = np.random.default_rng(seed), np.flatnonzero(rows)
    altered = []
    for column in frame.drop(keep, strict=False):
        if (
            column.dtype.is_temporal()
            or column.dtype.is_nested()
            or column.null_count() == len(column)
        ):
            continue
        present = column.drop_nulls()
        # A whole number or a name may be a key, such as a month, which must not point to the past.
        if not column.dtype.is_float() and column.gather(positions).count():
            present = column.gather(positions).drop_nulls()
        draws = present.gather(rng.integers(len(present), size=len(positions)))
        if column.dtype.is_float():
            # Signs stay, so prices are still prices; sizes may pass the old extremes.
            old = column.gather(positions).to_numpy()
            factor = rng.uniform(0.5, 1.5, len(old))
            redrawn = (old == 0) | (np.abs(old) < 1) & (rng.random(len(old)) < 0.5)
            values = np.where(redrawn, draws.to_numpy(), old) * factor
            for ruin in (-1, -100):  # a return, as a fraction or in percent, stays possible
                values = np.where((old >= ruin) & (values < ruin), 0.9 * ruin, values)
            draws = pl.Series(values).cast(column.dtype)
        replaced = pl.concat([column, draws.alias(column.name)]).gather(
            _sources(len(column), positions)
        )
        was_missing = (
            column.is_null() | column.is_nan() if column.dtype.is_float() else column.is_null()
        )
        altered.append(column.zip_with(was_missing.fill_null(True), replaced))
    return frame.with_columns(altered)


def _sources(size: int, positions: np.ndarray) -> np.ndarray:
    sources = np.arange(size)
    sources[positions] = size + np.arange(len(positions))
    return sources
