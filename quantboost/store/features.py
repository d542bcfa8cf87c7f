"""Features as they were known at each moment."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import polars as pl

from quantboost.errors import InputError
from quantboost.panel.clock import Duration, later
from quantboost.panel.periods import Period, all_begin_a_month, period_begun, period_ends
from quantboost.reading.dates import drop_midnight, parse_times, read_spelled
from quantboost.reading.entities import match_entities
from quantboost.reading.frames import entity_text, like, require_columns, to_polars
from quantboost.store.matching import ROW_KEYS, Combination, Match, match_rows
from quantboost.store.tables import Store


class FeatureStore(Store):
    """Rows of entity, time (the period described), known_at and values.

    A revision is a new row with a later `known_at`. A table without entities applies to all.
    """

    _kind = "features"
    _time_columns = ("time", "known_at")

    def write(
        self, name: str, frame: Any, delay: Duration | None = None, period: Period | None = None
    ) -> int:
        """Add rows, and return the table's version. Rows that it holds already change nothing.

        Args:
            name: The table.
            frame: Time, values, and perhaps entity and known_at.
            delay: Without a `known_at` column, how long after its period a value is known.
            period: What begins on each date: a "day", "month", "quarter", "half_year" or "year".
                The delay runs from its end. Unset: a day, unless all of the table's dates begin a
                month.
        """
        rows = to_polars(frame)
        require_columns(rows, ["time"], f"The frame for {name!r}")
        if ("known_at" in rows) == (delay is not None):
            raise InputError(
                f"Say when the rows of {name!r} became known, with a known_at column or with "
                "delay (such as '45d'), but not both."
            )
        if delay is not None:
            times = read_spelled(rows["time"])
            # With a duration, even a number such as 2023 is a period.
            times = drop_midnight(times) if isinstance(delay, int) else parse_times(times)
            ends = period_ends(times, period or self._period_begun(name, times))
            rows = rows.with_columns(time=times, known_at=later(ends, delay, "delay"))
        return self._append(name, self._conform(rows, name))

    def _period_begun(self, name: str, times: pl.Series) -> Period:
        """One new date cannot show it, so the table's own dates count too."""
        if all_begin_a_month(times) and self._exists(name):
            with self.naming_damage(name):
                stored = self._scan(name, None).select("time").unique().collect().to_series()
            if stored.dtype == times.dtype:
                times = pl.concat([stored, times])
        return period_begun(times)

    def read(self, name: str, version: int | None = None) -> pl.DataFrame:
        """Every row, revisions included. For research use `as_of`, which hides the future."""
        with self.naming_damage(name):
            rows = self._scan(name, version).collect()
        return rows.sort(key for key in ROW_KEYS if key in rows)

    def entities(self, name: str, version: int | None = None) -> pl.Series | None:
        """The entities in a `version` of the table `name`, or None if it applies to all."""
        with self.naming_damage(name):
            table = self._scan(name, version)
            if "entity" not in table.collect_schema():
                return None
            return table.select(pl.col("entity").unique().sort()).collect().to_series()

    def as_of(
        self,
        requests: Any,
        name: str,
        max_age: Duration | None = None,
        version: int | None = None,
        columns: Sequence[str] | None = None,
    ) -> Any:
        """The requests (entity, time), in their order, with the values known at each.

        That is the latest period known by then, in its latest revision known by then. It expires
        `max_age` after the period was first known. `columns` may also name "known_at", and
        "period" for the stored time.
        """
        asked = to_polars(requests, "The requests")
        with self.naming_damage(name):
            match = self.match(asked, name, max_age, version)
            wanted = match.value_names if columns is None else columns
            stored = {"period": "time"} if "period" not in match.value_names else {}
            values = [match.read(stored.get(each, each))[0].alias(each) for each in wanted]
        return _attach(requests, asked, values)

    def last_periods(
        self,
        requests: Any,
        name: str,
        column: str,
        n: int,
        max_age: Duration | None = None,
        version: int | None = None,
    ) -> Any:
        """The last n periods as known at each request. `column`_0 is the latest."""
        asked = to_polars(requests, "The requests")
        with self.naming_damage(name):
            periods = self.match(asked, name, max_age, version, n).read(column)
        named = [values.alias(f"{column}_{k}") for k, values in enumerate(periods)]
        return _attach(requests, asked, named)

    def trailing(
        self,
        requests: Any,
        name: str,
        column: str,
        n: int,
        how: Literal["sum", "mean", "growth"] = "sum",
        max_age: Duration | None = None,
        version: int | None = None,
    ) -> Any:
        """The sum or mean of the last n periods, or the growth over n, all as known at the time.

        The result is missing if one of those periods is, or if they do not adjoin: going by a
        column covers_from with each period's first day, or else by the steps between them.
        """
        asked = to_polars(requests, "The requests")
        with self.naming_damage(name):
            combination = Combination(how, n)
            match = self.match(asked, name, max_age, version, combination.n_matched)
            combined = combination.of(match, column)
        return _attach(requests, asked, [combined.alias(f"{column}_{how}")])

    def match(
        self,
        requests: pl.DataFrame,
        name: str,
        max_age: Duration | None = None,
        version: int | None = None,
        n_periods: int = 1,
        same_day: bool = True,
    ) -> Match:
        """The stored rows behind `as_of`, for reading one column at a time."""
        table = self._scan(name, version)
        match = match_rows(table, requests, self.zone, max_age, n_periods, same_day)
        if match.entities is not None:
            found = match_entities(entity_text(requests["entity"].unique()), match.entities)
            if len(found.near_misses) or len(found.unmatched) == found.n_entities:
                warnings.warn(found.summary(f"Table {name!r}"), stacklevel=3)
        return match


def _attach(original: Any, requests: pl.DataFrame, added: list[pl.Series]) -> Any:
    if clash := [column.name for column in added if column.name in requests]:
        raise InputError(f"The requests have a column {clash[0]!r} already. Drop or rename it.")
    return like(requests.with_columns(added), original, keep_index=True)
