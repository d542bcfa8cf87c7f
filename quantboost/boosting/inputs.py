"""The border of the boosters: users' tables in, one row of numbers per feature out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils import check_array

from quantboost.errors import InputError, suggest
from quantboost.kernels.team import Team
from quantboost.reading.frames import entity_text, is_pandas, series_from_pandas

MAX_CATEGORIES = 255
MAX_ROWS = 2**31 - 1
_BLOCK_CELLS = 1 << 17
_LARGEST = 1e37  # leaves float32 room for a difference


class Table:
    """A NumPy array, or a pandas or polars frame, seen column by column."""

    def __init__(self, X: Any, allow_text: bool = False) -> None:
        self.names: list[str] | None = None
        self.array: np.ndarray | None = None
        self._series: list[pl.Series] = []
        if isinstance(X, pl.DataFrame):
            self.names, self._series = X.columns, X.get_columns()
        elif is_pandas(X) and X.ndim == 2:
            if all(isinstance(name, str) for name in X.columns):
                self.names = list(X.columns)
            if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in X.dtypes):
                self._series = [pl.Series(column.to_numpy()) for _, column in X.items()]
            else:
                self._series = [_from_pandas(column) for _, column in X.items()]
        elif allow_text and np.asarray(X).dtype.kind in "OU":
            columns = check_array(X, dtype=None, ensure_all_finite=False).T
            self._series = [pl.Series(column.tolist(), strict=False) for column in columns]
        else:
            self.array = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
        self.n_rows, self.n_columns = X.shape if self.array is None else self.array.shape
        if not self.n_rows or not self.n_columns:
            raise InputError(f"X has {self.n_rows} rows and {self.n_columns} columns.")
        if self.n_rows > MAX_ROWS:
            raise InputError(f"X has {self.n_rows:,} rows; the limit is {MAX_ROWS:,}.")
        if self.names is not None and len(set(self.names)) < len(self.names):
            raise InputError("X has two columns of the same name. Rename one.")

    def label(self, column: int) -> str:
        return f"Column {column}" if self.names is None else f"Column {self.names[column]!r}"

    def is_text(self, column: int) -> bool:
        kinds = (pl.String, pl.Categorical, pl.Enum)
        return self.array is None and isinstance(self._series[column].dtype, kinds)

    def numbers(self, column: int, rows: slice) -> np.ndarray:
        if self.array is not None:
            return self.array[rows, column]
        series = self._series[column][rows]
        if not series.dtype.is_float():
            if series.count() and not (series.dtype.is_numeric() or series.dtype == pl.Boolean):
                raise InputError(
                    f"{self.label(column)} holds {series.dtype}, where numbers are needed. "
                    "Leave it out of X; dates belong in `times`."
                )
            series = series.cast(pl.Float64)
        return series.to_numpy()

    def levels(self, column: int, rows: slice) -> pl.Series:
        """A categorical column as text, with 3 and 3.0 spelled alike."""
        series = (
            self._series[column][rows]
            if self.array is None
            else pl.Series(self.array[rows, column])
        )
        return entity_text(series.fill_nan(None) if series.dtype.is_float() else series)


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype == "category":
        levels = Table(series_from_pandas(column.cat.categories.to_series()).to_frame())
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        return levels.levels(0, slice(None)).gather(codes)
    try:
        return series_from_pandas(column)
    except (TypeError, ValueError) as error:
        raise InputError(f"Column {column.name!r} mixes types: {error}") from error


@dataclass(frozen=True)
class FeatureSchema:
    """What a fit learned about its columns before looking at the target.

    A number is encoded as (x - offset) * scale, which leaves most columns as they are and brings
    the others within float32's reach. A category is encoded as its position in `categories`;
    unseen levels, and those beyond the most frequent 255, are missing.
    """

    names: list[str] | None
    categories: dict[int, list[str]]
    offsets: np.ndarray
    scales: np.ndarray

    @classmethod
    def learn(cls, table: Table, categorical: Any) -> "FeatureSchema":
        declared = {_position(name, table.names, table.n_columns) for name in categorical}
        categories = {}
        offsets, scales = np.zeros(table.n_columns), np.ones(table.n_columns)
        for column in range(table.n_columns):
            if column in declared or table.is_text(column):
                counts = (
                    table.levels(column, slice(None)).alias("level").drop_nulls().value_counts()
                )
                frequent = counts.sort("count", "level", descending=True)[:MAX_CATEGORIES]
                categories[column] = sorted(frequent["level"])
            else:
                offsets[column], scales[column] = _within_float32(table, column)
        return cls(table.names, categories, offsets, scales)

    @property
    def n_features(self) -> int:
        return len(self.offsets)

    @property
    def is_categorical(self) -> np.ndarray:
        return np.isin(np.arange(self.n_features), list(self.categories))

    @property
    def labels(self) -> list[str]:
        return self.names or [f"x{column}" for column in range(self.n_features)]

    def position(self, feature: int | str) -> int:
        return _position(feature, self.labels, self.n_features)

    def read(self, X: Any, estimator_name: str) -> Table:
        """New data, checked against the columns of the fit."""
        table = Table(X, allow_text=bool(self.categories))
        if self.names is not None and table.names is not None and self.names != table.names:
            raise InputError(_name_mismatch(self.names, table.names))
        if table.n_columns != self.n_features:
            fitted = f" It was fitted on {self.names}." if self.names else ""
            raise InputError(
                f"X has {table.n_columns} features, but {estimator_name} is expecting "
                f"{self.n_features} features as input.{fitted}"
            )
        return table

    def encode(self, table: Table, dtype: Any, team: Team, rows: slice = slice(None)) -> np.ndarray:
        """A (features, rows) array, so that each feature is contiguous."""
        encoded = np.empty((self.n_features, len(range(table.n_rows)[rows])), dtype)
        pending: Any = range(self.n_features)
        if table.array is not None:
            finite = _transpose(table.array[rows], encoded, team)
            if finite:
                pending = np.flatnonzero(
                    self.is_categorical | (self.offsets != 0) | (self.scales != 1)
                )

        def fill(column: int) -> None:
            self._encode_column(int(column), table, int(column), rows, encoded[column])

        (team if encoded.size > 8 * _BLOCK_CELLS else Team()).map(fill, pending)
        return encoded

    def encode_values(self, feature: int, values: Any) -> np.ndarray:
        """A few values of one feature."""
        out = np.empty(len(values))
        table = Table(pl.Series(self.labels[feature], list(values), strict=False).to_frame())
        self._encode_column(feature, table, 0, slice(None), out)
        return out

    def decode(self, column: int, encoded: Any) -> Any:
        return encoded / self.scales[column] + self.offsets[column]

    def _encode_column(
        self, feature: int, table: Table, column: int, rows: slice, out: np.ndarray
    ) -> None:
        if feature in self.categories:
            levels = table.levels(column, rows).cast(
                pl.Enum(self.categories[feature]), strict=False
            )
            out[:] = levels.to_physical().cast(pl.Float32).to_numpy()
            return
        values, offset, scale = (
            table.numbers(column, rows),
            self.offsets[feature],
            self.scales[feature],
        )
        if (infinite := np.isinf(values)).any():
            raise InputError(
                f"{table.label(column)} is infinite (inf) in row "
                f"{infinite.argmax() + (rows.start or 0)}. Replace it with NaN or a finite number."
            )
        with np.errstate(over="ignore"):
            if offset != 0 or scale != 1:
                values = (values - offset) * scale
            np.clip(values, -_LARGEST, _LARGEST, out=out, casting="same_kind")


def _transpose(source: np.ndarray, out: np.ndarray, team: Team) -> bool:
    """Copy in blocks that fit the cache, and say whether every value was within range."""
    size = max(_BLOCK_CELLS // source.shape[1], 64)

    def copy(first: int) -> bool:
        block = out[:, first : first + size]
        with np.errstate(over="ignore"):
            block[:] = source[first : first + size].T
        return not (np.abs(block) > _LARGEST).any()

    return all(
        (team if out.size > 8 * _BLOCK_CELLS else Team()).map(copy, range(0, len(source), size))
    )


def _within_float32(table: Table, column: int) -> tuple[float, float]:
    """An offset for a column whose level dwarfs its spread, and a scale for an extreme spread."""
    sample = np.sort(table.numbers(column, slice(None, None, table.n_rows // 256 | 1)))
    if np.isnan(sample[len(sample) // 8]):
        sample = np.sort(table.numbers(column, slice(None)))
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return 0.0, 1.0
    low, middle, high = (float(sample[len(sample) * k // 4]) for k in (1, 2, 3))
    spread = high - low or float(sample[-1]) - float(sample[0])
    offset = middle if abs(middle) > 100 * spread else 0.0
    return offset, 2.0 ** -np.frexp(spread)[1] if not 1e-10 < spread < 1e10 else 1.0


def _position(feature: Any, names: list[str] | None, n_features: int) -> int:
    if isinstance(feature, str):
        if feature not in (names or []):
            raise InputError(f"There is no feature {feature!r}. {suggest(feature, names or [])}")
        return (names or []).index(feature)
    if isinstance(feature, bool | np.bool_) or not 0 <= feature < n_features:
        raise InputError(f"Feature {feature!r} must be a name or a position below {n_features}.")
    return int(feature)


def _name_mismatch(fitted: list[str], given: list[str]) -> str:
    """In scikit-learn's words, which its users know."""
    message = "The feature names should match those that were passed during fit.\n"
    differences = {
        "unseen at fit time": sorted(set(given) - set(fitted)),
        "seen at fit time, yet now missing": sorted(set(fitted) - set(given)),
    }
    for what, names in differences.items():
        if names:
            message += f"Feature names {what}:\n" + "".join(f"- {name}\n" for name in names[:10])
    if not any(differences.values()):
        message += f"Feature names must be in the same order as they were in fit.\n{fitted}"
    return message
