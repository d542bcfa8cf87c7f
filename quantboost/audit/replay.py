"""Proving look-ahead: recompute a function without its future, and compare the past."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from quantboost.audit.cuts import choose_cuts
from quantboost.audit.noise import with_noise
from quantboost.audit.result import AuditResult
from quantboost.errors import InputError, suggest
from quantboost.panel.calendar import index_times
from quantboost.reading.frame_times import with_times
from quantboost.reading.frames import (
    KEYS,
    describe_row,
    may_repeat,
    require_columns,
    require_complete,
    to_polars,
)
from quantboost.reading.from_pandas import column_name, is_pandas
from quantboost.wording import counted

ROWS = "(rows)"  # what is flagged when rows appear or vanish
_COPY = "·copy"
_ROUNDING: dict[type, float] = {pl.Float64: 1e-9, pl.Float32: 1e-4}

Differences = dict[str, pl.DataFrame]  # by column: the keys of the rows that differ


class _Replay:
    """A function and its data, in the data's own library."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        data: Any,
        labels: Mapping[str, int],
        published: Mapping[str, np.ndarray],
    ) -> None:
        self.function, self.original, self.labels = function, data, labels
        self.given = to_polars(data)
        self.data = with_times(self.given, "The data")
        require_columns(self.data, ["time"], "The data")
        if self.data.is_empty():
            raise InputError("The data has no rows.")
        self.clock = "known_at" if "known_at" in self.data else "time"
        require_complete(self.data, [self.clock], "The data")
        self.calendar, self.dates = index_times(self.data[self.clock])
        # For some columns, the position of the date by which each row's value is known.
        self.known = {name: self.dates + span for name, span in labels.items() if name in self.data}
        for name, positions in published.items():
            self.known[name] = np.maximum(self.known.get(name, self.dates), positions)
        self.result_columns: list[str] = []
        self.rounding: set[str] = set()
        self.compared: set[str] = set()

    def run(
        self, rows: np.ndarray | None = None, altered: pl.DataFrame | None = None
    ) -> pl.DataFrame:
        what = "The function's result"
        result = with_times(to_polars(self.function(self._handed(rows, altered)), what), what)
        require_columns(result, ["time"], what)
        result = result.with_columns(
            pl.col(name).cast(self.data["time"].dtype)
            for name in ("time", "known_at")
            if name in result
        )
        keys = [key for key in (*KEYS, "known_at") if key in result]
        self.result_columns = result.columns
        return result.drop(list(self.labels), strict=False).with_columns(
            pl.int_range(pl.len()).over(keys).alias(_COPY)
            if may_repeat(result, keys)
            else pl.lit(0, pl.Int64).alias(_COPY)
        )

    def _handed(self, rows: np.ndarray | None, altered: pl.DataFrame | None) -> Any:
        """Some `rows` of the data, or of its `altered` copy, in the types that it came in."""
        fixed = (*KEYS, "known_at")
        if not is_pandas(self.original):
            data = self.given
            if altered is not None:
                data = data.with_columns(altered.drop(fixed, strict=False))
            return data if rows is None else data[rows]
        frame = self.original.to_frame() if self.original.ndim == 1 else self.original.copy()
        for label in frame.columns:
            if altered is not None and (name := column_name(label)) not in fixed:
                frame[label] = _in_pandas(altered[name], self.data[name], frame[label])
        if rows is None:
            return frame
        frame = frame.iloc[rows]
        return frame.reset_index(drop=True) if frame.index.names == [None] else frame

    def altered_after(self, cut: int) -> pl.DataFrame:
        altered = with_noise(self.data, self.dates > cut, (*KEYS, "known_at", *self.known), cut)
        rng = np.random.default_rng(cut)
        for name, known in self.known.items():
            column = with_noise(self.data[[name]], known > cut, (), cut).to_series()
            if name in self.labels and column.dtype.is_float():  # even having one is news
                column = column.set(pl.Series((known > cut) & (rng.random(len(known)) < 0.5)), None)
            altered = altered.with_columns(column)
        return altered

    def without_unknown_rows(self, result: pl.DataFrame, cut: int) -> pl.DataFrame:
        """A result by `time` lacks a row whose data is not yet known, which is no look-ahead."""
        if self.clock == "time" or "known_at" in result:
            return result
        keys = [key for key in KEYS if key in result and key in self.data]
        rows, later = self.data.select(keys), self.dates > cut
        unknown = rows.filter(later).join(rows.filter(~later), keys, "anti")
        return result.join(
            unknown.cast({key: result[key].dtype for key in keys}),
            keys,
            "anti",
            maintain_order="left",
        )

    def differences(
        self, base: pl.DataFrame, other: pl.DataFrame, first: int, last: int
    ) -> Differences:
        keys = [key for key in (*KEYS, "known_at", _COPY) if key in base]
        within = pl.col("known_at" if "known_at" in base else "time")
        within = (within <= self.calendar[last]) & ((within >= self.calendar[first]) | (first == 0))
        base, other = base.filter(within), other.filter(within)
        found: Differences = {}
        if not base.select(keys).equals(other.select(keys)):
            other = other.with_columns(pl.col(key).cast(base[key].dtype) for key in keys)
            found[ROWS] = pl.concat(
                [
                    base.select(keys).join(other, keys, "anti"),
                    other.select(keys).join(base, keys, "anti"),
                ]
            )
            base = base.join(other, keys, "semi", maintain_order="left")
            other = base.select(keys).join(other, keys, "left", maintain_order="left")
        for column in base.drop(keys):
            changed = (
                self._changed(column, other[column.name])
                if column.name in other
                else _says_something(column)
            )
            found[column.name] = base.select(keys).filter(changed)
        return {name: rows.drop(_COPY) for name, rows in found.items() if len(rows)}

    def _changed(self, old: pl.Series, new: pl.Series) -> pl.Series:
        if not (old.dtype.is_numeric() and new.dtype.is_numeric()):
            self.compared |= {old.name} if old.count() else set()
            if old.dtype.is_nested():
                return old.ne_missing(new.cast(old.dtype, strict=False))
            return old.cast(pl.String).ne_missing(new.cast(pl.String))
        a, b = old.cast(pl.Float64).to_numpy(), new.cast(pl.Float64).to_numpy()
        finite = np.abs(a[np.isfinite(a)])
        self.compared |= {old.name} if len(finite) else set()
        share = _ROUNDING.get(type(old.dtype), 0)
        # The median, since a few huge values would make any difference look small.
        typical = np.median(finite[finite > 0][:: len(finite) // 10_000 + 1]) if finite.any() else 0
        close = np.isclose(a, b, rtol=share, atol=share * typical, equal_nan=True)
        if (close & (a != b) & ~np.isnan(a)).any():
            self.rounding.add(old.name)
        return pl.Series(~close)


def _in_pandas(altered: pl.Series, before: pl.Series, original: Any) -> Any:
    """An `altered` column in the type of the pandas `original`, which was read as `before`."""
    if altered.dtype.is_temporal():  # noise leaves dates alone
        return original
    if altered.dtype == pl.String:  # it may stand for intervals, so take the original's own values
        firsts = before.arg_unique()
        sources = altered.replace_strict(before.gather(firsts), firsts)
        return original.array.take(sources.to_numpy())
    return altered.to_pandas().set_axis(original.index).astype(original.dtype)


def _says_something(column: pl.Series) -> pl.Series:
    """A dummy for a category that has yet to appear is as good as absent."""
    is_number = column.dtype.is_numeric() or column.dtype == pl.Boolean
    return (column.cast(pl.Float64) != 0).fill_null(False) if is_number else column.is_not_null()


def audit_features(
    function: Callable[[Any], Any],
    data: Any,
    *,
    labels: str | Collection[str] | Mapping[str, int] = (),
    n_cuts: int = 10,
    published: Mapping[str, np.ndarray] | None = None,
) -> AuditResult:
    """Check that a function from a long frame to entity, time and features never reads ahead.

    At each cut date it is run with the later rows removed, and with their values altered. If the
    data has `known_at`, later means known later. `labels` are columns that may look ahead, by one
    date or by as many as a dict gives. `published` is for columns that are known after their rows:
    for each row, the position among the data's dates of the first on which its value is known.
    """
    if not isinstance(labels, Mapping):
        labels = dict.fromkeys([labels] if isinstance(labels, str) else labels, 1)
    replay = _Replay(function, data, labels, published or {})
    base, last = replay.run(), len(replay.calendar) - 1
    for name in labels:
        if name not in (columns := [*replay.data.columns, *replay.result_columns]):
            raise InputError(f"labels: there is no column {name!r}. {suggest(name, columns)}")
    result = AuditResult("feature replay", "")
    random = set(replay.differences(base, replay.run(), 0, last))
    leaks: dict[str, list[dict[str, Any]]] = {}
    cuts, errors = choose_cuts(replay.data, replay.calendar, replay.dates, n_cuts), []
    replay.compared.clear()
    for cut in cuts:
        for how in ("cut off", "altered"):
            try:
                other = (
                    replay.run(np.flatnonzero(replay.dates <= cut))
                    if how == "cut off"
                    else replay.run(altered=replay.altered_after(cut))
                )
            except Exception as error:  # the user's function may need more history than this
                errors.append(
                    f"with the future {how} after {replay.calendar[cut]}, the function raised "
                    f"{error!r}"
                )
                continue
            expected = replay.without_unknown_rows(base, cut) if how == "cut off" else base
            for column, rows in replay.differences(expected, other, 0, cut).items():
                row = rows.sort("time").row(0, named=True)
                reach = (
                    cut + 1 - int(replay.calendar.search_sorted(row.get("known_at", row["time"])))
                )
                leaks.setdefault(column, []).append(
                    {**row, "how": how, "cut": cut, "reads_ahead": reach}
                )
    random |= _follow_row_order(
        replay, {name: found for name, found in leaks.items() if name not in random}
    )
    for column in sorted(leaks.keys() - random, key=[*base.columns, ROWS].index):
        _report_leak(
            result, replay, column, max(leaks[column], key=lambda found: found["reads_ahead"])
        )

    columns = [name for name in base.columns if name not in (*KEYS, "known_at", _COPY)]
    if replay.compared:
        result.covered = (
            f"The replay recomputed {counted(len(columns), 'column')} at "
            f"{counted(len(cuts), 'date')}, with the future cut off and altered."
        )
    result.unchecked += [
        f"{name!r} is random: it changes from run to run, or with the rows' order."
        for name in sorted(random)
    ]
    result.unchecked += [
        f"{name!r} had no value to compare."
        for name in columns
        if name not in replay.compared | leaks.keys()
    ]
    (result.unchecked if len(errors) >= len(cuts) else result.notes).extend(errors[:2])
    result.notes += [
        f"{name!r} differs by rounding only." for name in sorted(replay.rounding - leaks.keys())
    ]
    result.notes += [
        f"{name!r} depends on where history starts, which is not look-ahead."
        for name in _follow_start(replay, base)
        if name not in random | leaks.keys()
    ]
    return result


def _report_leak(result: AuditResult, replay: _Replay, column: str, found: dict[str, Any]) -> None:
    cut, where = (
        replay.calendar[found["cut"]],
        describe_row({key: found[key] for key in KEYS if key in found}),
    )
    what = "The set of rows" if column == ROWS else f"Column {column!r}"
    result.fail(
        f"{what} looks ahead: at {where} it changes when the data after {cut} is {found['how']}. "
        f"It reads at least {counted(found['reads_ahead'], 'date')} ahead.",
        column=column,
        **{**found, "cut": cut},
    )


def _follow_row_order(replay: _Replay, leaks: dict[str, list[dict[str, Any]]]) -> set[str]:
    """Seeded random draws move when rows are cut out from between others, but not off the end."""
    suspects = {
        name: found[-1]["cut"]
        for name, found in leaks.items()
        if name != ROWS and all(each["how"] == "cut off" for each in found)
    }
    order, random = np.argsort(replay.dates, kind="stable"), set()
    for cut in set(suspects.values()):
        try:
            moved = replay.differences(
                replay.run(order), replay.run(order[replay.dates[order] <= cut]), 0, cut
            )
        except Exception:
            continue
        random |= {name for name, at in suspects.items() if at == cut and name not in moved}
    return random


def _follow_start(replay: _Replay, base: pl.DataFrame) -> list[str]:
    last = len(replay.calendar) - 1
    try:
        late_start = replay.run(np.flatnonzero(replay.dates > last // 10))
    except Exception:
        return []
    return [name for name in replay.differences(base, late_start, last, last) if name != ROWS]
