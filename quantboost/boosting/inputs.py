"""The border of the boosters: users' tables in, one row of numbers per feature out.

A forked process inherits polars' thread pool without its threads, and waits for ever on whatever
uses it. So polars serves here only to hold, slice, cast and count single columns, which it does on
the calling thread. Expressions, sorting and stepped slices all use the pool, as do most methods of
a Series. tests/boosting/test_fork.py guards this.
"""

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils import check_array

from quantboost.errors import InputError, suggest
from quantboost.kernels.stopping import stop_if_abandoned
from quantboost.kernels.team import Team
from quantboost.panel.calendar import index_values
from quantboost.reading.arrays import are_missing
from quantboost.reading.frames import collected, series_of, spell_distinct
from quantboost.reading.from_pandas import (
    category_values,
    column_name,
    is_pandas,
    series_from_pandas,
)

MAX_CATEGORIES = 255
MAX_ROWS = 2**31 - 1
_BLOCK_CELLS = 1 << 17
_FEWEST_ROWS_PER_BLOCK = 64
_CELLS_WORTH_THREADS = 8 * _BLOCK_CELLS
_LARGEST = 1e37  # leaves float32 room for a difference
_RANGE_SAMPLE = 256  # the rows that a column's level and spread are judged by
_LARGEST_LEVEL = 100  # in spreads. Beyond it, float32 would round away too much of the variation.
_LEAST_SPREAD = 1e-10
_GREATEST_SPREAD = 1e10
_MOST_NAMES_LISTED = 10
_ALL = slice(None)

# NumPy holds plain numbers, and polars all else: text, and numbers with a mask of missing values.
Column = np.ndarray | pl.Series


class Table:
    """A NumPy array, or a pandas or polars frame, seen column by column.

    Args:
        X: The table.
        allow_text: Whether an array may hold text. A frame always may.
    """

    def __init__(self, X: Any, allow_text: bool = False) -> None:
        self.names: list[str] | None = None
        self.array: np.ndarray | None = None
        self._columns: list[Column] = []
        X = collected(X)
        if isinstance(X, pl.DataFrame):
            self.names = X.columns
            self._columns = list(X.get_columns())
        elif is_pandas(X) and X.ndim == 2:
            # Labels that only count the columns are no names.
            if list(X.columns) != list(range(X.shape[1])):
                self.names = [column_name(label) for label in X.columns]
            self._columns = [_from_pandas(column) for _, column in X.items()]
        elif allow_text and np.asarray(X).dtype.kind in "OU":
            columns = _checked_array(X, None).T
            self._columns = [_from_objects(column) for column in columns]
        else:
            self.array = _checked_array(X, [np.float64, np.float32])
        self.n_rows, self.n_columns = X.shape if self.array is None else self.array.shape
        if not self.n_rows or not self.n_columns:
            raise InputError(f"X has {self.n_rows} rows and {self.n_columns} columns.")
        if self.n_rows > MAX_ROWS:
            raise InputError(f"X has {self.n_rows:,} rows; the limit is {MAX_ROWS:,}.")
        if self.names is not None and len(set(self.names)) < len(self.names):
            raise InputError("X has two columns of the same name. Rename one.")

    def label(self, column: int) -> str:
        """How a message names the `column` at that position."""
        return f"Column {column}" if self.names is None else f"Column {self.names[column]!r}"

    def is_text(self, column: int) -> bool:
        """Whether the `column` is categorical without being declared so."""
        kinds = (pl.String, pl.Categorical, pl.Enum)
        return self.array is None and isinstance(self._columns[column].dtype, kinds)

    def numbers(self, column: int, rows: slice) -> np.ndarray:
        """Some `rows` of a `column` as floats, with NaN for what is missing."""
        values = self._take(column, rows)
        if isinstance(values, np.ndarray):
            return values if values.dtype.kind == "f" else values.astype(np.float64)
        if not values.dtype.is_float():
            if values.count() and not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
                raise InputError(
                    f"{self.label(column)} holds {values.dtype}, where numbers are needed. "
                    "Leave it out of X; dates belong in `times`."
                )
            values = values.cast(pl.Float64)
        return values.to_numpy()

    def levels(self, column: int, rows: slice) -> pl.Series:
        """Some `rows` of a categorical `column` as text, with 3 and 3.0 spelled alike."""
        values = self._take(column, rows)
        return _as_text(pl.Series(values) if isinstance(values, np.ndarray) else values)

    def _take(self, column: int, rows: slice) -> Column:
        if self.array is not None:
            return self.array[rows, column]
        values = self._columns[column]
        if isinstance(values, pl.Series) and rows.step not in (None, 1):
            return values[np.arange(*rows.indices(self.n_rows), dtype=np.uint32)]
        return values[rows]


def _checked_array(X: Any, dtype: Any) -> np.ndarray:
    if getattr(getattr(X, "dtype", None), "kind", None) == "O" and dtype is not None:
        X = np.where(are_missing(X), np.nan, X)  # `to_numpy` leaves NA in a nullable frame
    try:
        return check_array(X, dtype=dtype, ensure_all_finite=False)
    except ValueError as error:
        raise InputError(f"X cannot be read as a table of numbers. {error}") from error


def _from_pandas(column: Any) -> Column:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return column.to_numpy()
    stop_if_abandoned()
    if column.dtype == "category":
        values = column.array
        names = _as_text(series_from_pandas(category_values(values.categories), str(column.name)))
        # pandas' code for a missing value is -1, which this cast turns into null.
        return names[pl.Series(values.codes).cast(pl.UInt32, strict=False)]
    return series_from_pandas(column)


def _from_objects(column: np.ndarray) -> pl.Series:
    stop_if_abandoned()
    values = column.astype(object)
    values[are_missing(values)] = None
    return pl.Series(values.tolist(), strict=False)


def _as_text(series: pl.Series) -> pl.Series:
    if not series.dtype.is_float():
        return series.cast(pl.String)
    values = series.to_numpy()
    # As bits, NaN equals itself, and 0 and -0 stay the two levels that saved models know.
    bits, positions = index_values(values.view(f"i{values.itemsize}"))
    distinct = pl.Series(bits.view(values.dtype), nan_to_null=True)
    return spell_distinct(distinct)[positions.astype(np.uint32)]


def _frequent_levels(levels: pl.Series) -> list[str]:
    """The commonest levels, in alphabetical order. A tie for the last place goes to the later."""
    tally = levels.alias("level").drop_nulls().value_counts(parallel=False)
    names, counts = tally.get_columns()
    ranked = zip(counts.to_list(), names.to_list(), strict=True)
    return sorted(name for _, name in heapq.nlargest(MAX_CATEGORIES, ranked))


@dataclass(frozen=True)
class FeatureSchema:
    """What a fit learned about its columns before looking at the target.

    A number is encoded as (x - offset) * scale, which leaves most columns as they are and brings
    the others within float32's reach. A category is encoded as its position in `categories`;
    unseen levels, and those beyond the most frequent 255, are missing.

    Args:
        names: The columns' names, if they had any.
        categories: The levels of each categorical column, by its position.
        offsets: One for each column.
        scales: Likewise.
    """

    names: list[str] | None
    categories: dict[int, list[str]]
    offsets: np.ndarray
    scales: np.ndarray

    @classmethod
    def learn(cls, table: Table, categorical: Any) -> FeatureSchema:
        """The schema of a `table`. `categorical` declares columns by name or position."""
        declared = {_position(name, table.names, table.n_columns) for name in categorical}
        categories = {}
        offsets = np.zeros(table.n_columns)
        scales = np.ones(table.n_columns)
        for column in range(table.n_columns):
            stop_if_abandoned()
            if column in declared or table.is_text(column):
                categories[column] = _frequent_levels(table.levels(column, _ALL))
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
        """The checked position of a `feature`, given by name or position."""
        return _position(feature, self.labels, self.n_features)

    def read(self, X: Any, estimator_name: str) -> Table:
        """New data, checked against the columns of the fit."""
        table = Table(X, allow_text=bool(self.categories))
        if self.names is not None and table.names is not None and self.names != table.names:
            raise InputError(_name_mismatch(self.names, table.names))
        positions = [str(column) for column in range(self.n_features)]
        is_reordered = table.names != positions and set(table.names or ()) == set(positions)
        if self.names is None and is_reordered:
            raise InputError(_name_mismatch(positions, table.names or []))
        if table.n_columns != self.n_features:
            fitted = f" It was fitted on {self.names}." if self.names else ""
            raise InputError(
                f"X has {table.n_columns} features, but {estimator_name} is expecting "
                f"{self.n_features} features as input.{fitted}"
            )
        return table

    def encode(self, table: Table, dtype: Any, team: Team, rows: slice = _ALL) -> np.ndarray:
        """A (features, rows) array, so that each feature is contiguous.

        Args:
            table: The data, with the columns of the fit.
            dtype: The float type of the result.
            team: The threads to use, if there is enough work.
            rows: The rows to encode.
        """
        encoded = np.empty((self.n_features, len(range(table.n_rows)[rows])), dtype)
        if encoded.size <= _CELLS_WORTH_THREADS:
            team = Team()
        pending: Any = range(self.n_features)
        if table.array is not None:
            finite = _transpose(table.array[rows], encoded, team)
            if finite:
                pending = np.flatnonzero(
                    self.is_categorical | (self.offsets != 0) | (self.scales != 1)
                )

        def fill(column: int) -> None:
            self._encode_column(int(column), table, int(column), rows, encoded[column])

        team.map(fill, pending)
        return encoded

    def encode_values(self, feature: int, values: Any) -> np.ndarray:
        """A few values of one feature."""
        out = np.empty(len(values))
        table = Table(series_of(values, self.labels[feature]).to_frame())
        self._encode_column(feature, table, 0, _ALL, out)
        return out

    def decode(self, column: int, encoded: Any) -> Any:
        """`encoded` values of a numeric `column`, back in the user's units."""
        return encoded / self.scales[column] + self.offsets[column]

    def _encode_column(
        self, feature: int, table: Table, column: int, rows: slice, out: np.ndarray
    ) -> None:
        if feature in self.categories:
            known = pl.Enum(self.categories[feature])
            levels = table.levels(column, rows).cast(known, strict=False)
            out[:] = levels.to_physical().cast(pl.Float32).to_numpy()
            return
        values = table.numbers(column, rows)
        offset = self.offsets[feature]
        scale = self.scales[feature]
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
    size = max(_BLOCK_CELLS // source.shape[1], _FEWEST_ROWS_PER_BLOCK)

    def copy(first: int) -> bool:
        block = out[:, first : first + size]
        with np.errstate(over="ignore"):
            block[:] = source[first : first + size].T
        return not (np.abs(block) > _LARGEST).any()

    return all(team.map(copy, range(0, len(source), size)))


def _within_float32(table: Table, column: int) -> tuple[float, float]:
    """An offset for a column whose level dwarfs its spread, and a scale for an extreme spread."""
    # An odd stride is less likely to fall in step with the entities of a panel.
    stride = table.n_rows // _RANGE_SAMPLE | 1
    sample = np.sort(table.numbers(column, slice(None, None, stride)))
    if np.isnan(sample[len(sample) // 8]):  # too few of these rows have a value
        sample = np.sort(table.numbers(column, _ALL))
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return 0.0, 1.0
    low, middle, high = (float(sample[len(sample) * k // 4]) for k in (1, 2, 3))
    spread = high - low or float(sample[-1]) - float(sample[0])
    offset = middle if abs(middle) > _LARGEST_LEVEL * spread else 0.0
    if _LEAST_SPREAD < spread < _GREATEST_SPREAD:
        return offset, 1.0
    return offset, 2.0 ** -np.frexp(spread)[1]  # a power of two scales without rounding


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
            message += f"Feature names {what}:\n"
            message += "".join(f"- {name}\n" for name in names[:_MOST_NAMES_LISTED])
    if not any(differences.values()):
        message += f"Feature names must be in the same order as they were in fit.\n{fitted}"
    return message
