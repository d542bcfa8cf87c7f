"""The as-of rule: which stored rows a request may see."""

import datetime as dt
import itertools
from typing import NamedTuple

import numpy as np
import polars as pl

from quantboost.errors import InputError, suggest
from quantboost.panel.clock import Duration, instants, kind_of, later
from quantboost.reading.dates import drop_midnight, read_spelled
from quantboost.reading.frames import entity_text, require_columns, require_complete
from quantboost.reading.names import COVERS_FROM
from quantboost.reading.quarters import SLACK
from quantboost.store.lookup import last_known, track_periods

ROW_KEYS = ("entity", "time", "known_at")
MAX_PERIODS = 1000
_SHORTEST_MONTH = 27
_SKIP_IN_STEPS = 1.5  # a step this much longer than another has missed a period
_FEWEST_TO_SHOW_A_SKIP = 3  # periods


class Match(NamedTuple):
    """Which stored rows answer some requests. Their values are read a column at a time."""

    table: pl.LazyFrame
    rows: list[pl.Series]  # for the latest period, the one before, ...: a stored row per request
    entities: pl.Series | None  # those of the stored rows, if a request has another

    @property
    def value_names(self) -> list[str]:
        names = self.table.collect_schema()
        return [name for name in names if name not in (*ROW_KEYS, COVERS_FROM)]

    def read(self, column: str) -> list[pl.Series]:
        if column not in self.table.collect_schema():
            raise InputError(
                f"The table has no column {column!r}. {suggest(column, self.value_names)}"
            )
        values = self.table.select(pl.selectors.by_name(column)).collect().to_series()
        return [values.gather(rows) for rows in self.rows]


def match_rows(
    table: pl.LazyFrame,
    requests: pl.DataFrame,
    zone: str | None,
    max_age: Duration | None = None,
    n_periods: int = 1,
    same_day: bool = True,
) -> Match:
    """Without `same_day`, what may have come after a date's price is seen from the next day on.

    That is a row stamped with only a date, and any row of a day that is asked for by its date.
    """
    if not 1 <= n_periods <= MAX_PERIODS:
        raise InputError(
            f"The number of periods must be from 1 to {MAX_PERIODS:,}, not {n_periods}."
        )
    keys = table.select(key for key in ROW_KEYS if key in table.collect_schema()).collect()
    wanted = [key for key in ("entity", "time") if key in keys]
    require_columns(requests, wanted, "The frame of requests")
    require_complete(requests, wanted, "The requests")
    times, known_at = read_spelled(requests["time"]), keys["known_at"]
    if kind_of(known_at) != "clock times":
        times = drop_midnight(times)
    known, asked = (
        instants(known_at, times, zone).to_numpy(),
        instants(times, known_at, zone).to_numpy(),
    )
    if not same_day and kind_of(known_at) in ("dates", "numbers"):
        known = known + 1
    elif not same_day and kind_of(times) == "dates":
        asked = instants(times.dt.offset_by("-1d"), known_at, zone).to_numpy() + 1

    stored_entity, asked_entity = _entity_numbers(keys, requests)
    order = _order(stored_entity, known)
    bounds = np.append(0, np.cumsum(np.bincount(stored_entity)))
    visible, first_seen = np.empty((len(keys), n_periods), np.int32), np.empty(len(keys), np.int32)
    track_periods(
        bounds,
        keys["time"].to_physical().to_numpy()[order].astype(np.int64, copy=False),
        visible,
        first_seen,
    )
    latest = np.empty(len(requests), np.int32)
    last_known(bounds, known[order], asked_entity, np.array(asked), latest)
    if max_age is not None:
        expiry = instants(later(known_at, max_age, "max_age"), times, zone).to_numpy()
        latest[asked > expiry[order[first_seen]][latest]] = -1
    stored_rows = np.append(order, -1)[np.vstack([visible, np.full(n_periods, -1, np.int32)])]
    by_period = [pl.Series(rows[latest]).cast(pl.UInt32, strict=False) for rows in stored_rows.T]
    entities = keys["entity"] if (asked_entity < 0).any() else None
    return Match(table, by_period, entities)


class Combination(NamedTuple):
    """The "sum" or "mean" of the last `n` periods, or the "growth" over `n`."""

    how: str
    n: int

    @property
    def n_used(self) -> int:
        """How many periods go into it."""
        return self.n + (self.how == "growth")

    @property
    def n_matched(self) -> int:
        """How many to match. With only two, it takes a third to show the usual step."""
        return _FEWEST_TO_SHOW_A_SKIP if self.n_used == 2 else self.n_used

    def of(self, match: Match, column: str) -> pl.Series:
        """Its value for the `column` of a `match`, missing where the periods do not adjoin."""
        if self.how not in ("sum", "mean", "growth"):
            raise InputError(f"`how` must be 'sum', 'mean' or 'growth', not {self.how!r}.")
        values = match.read(column)[: self.n_used]
        if not (values[0].dtype.is_numeric() or values[0].dtype == pl.Boolean):
            raise InputError(f"Column {column!r} holds {values[0].dtype}, so it has no {self.how}.")
        if self.how == "growth":
            result = values[0] / values[-1].replace(0, None) - 1
        else:
            result = sum(values[1:], values[0]) / (len(values) if self.how == "mean" else 1)
        if self.n_used < 2:
            return result
        return pl.select(pl.when(self._adjoin(match)).then(result)).to_series()

    def _adjoin(self, match: Match) -> pl.Expr:
        ends = match.read("time")
        if not ends[0].dtype.is_temporal():
            return pl.lit(True)
        if match.table.collect_schema().get(COVERS_FROM) == pl.Date:
            starts = match.read(COVERS_FROM)[: self.n_used - 1]
            gaps = (start - end.dt.date() for start, end in zip(starts, ends[1:], strict=False))
            return pl.all_horizontal(gap.abs() <= SLACK + dt.timedelta(days=1) for gap in gaps)
        steps = [(newer - older).dt.total_days() for newer, older in itertools.pairwise(ends)]
        shortest = pl.min_horizontal(steps)
        longest = pl.max_horizontal(steps[: self.n_used - 1])
        return (shortest < _SHORTEST_MONTH) | (longest < _SKIP_IN_STEPS * shortest)


def _entity_numbers(keys: pl.DataFrame, requests: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    if "entity" not in keys:
        return np.zeros(len(keys), np.int32), np.zeros(len(requests), np.int32)
    runs = keys["entity"].rle().struct.unnest()
    names = pl.Enum(runs["value"].unique(maintain_order=True))
    stored = np.repeat(
        runs["value"].cast(names).to_physical().to_numpy().astype(np.int32), runs["len"].to_numpy()
    )
    asked = entity_text(requests["entity"]).cast(names, strict=False).to_physical()
    return stored, np.array(asked.cast(pl.Int32).fill_null(-1))


def _order(entity: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each write is sorted already, so a table written once needs no sort."""
    step = np.diff(entity)
    if ((step > 0) | ((step == 0) & (known[1:] >= known[:-1]))).all():
        return np.arange(len(known), dtype=np.int32)
    keys = pl.DataFrame({"entity": entity, "known": known})
    return keys.select(pl.arg_sort_by(keys.columns).cast(pl.Int32)).to_series().to_numpy()
