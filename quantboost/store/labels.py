"""Labels, and when each could first be trained on."""

from typing import Any

import polars as pl

from quantboost.errors import InputError
from quantboost.panel.clock import Duration, instants, later
from quantboost.reading.dates import drop_midnight, read_spelled
from quantboost.reading.frames import describe_row, require_columns, series_of, to_polars
from quantboost.reading.keys import sort_rows
from quantboost.store.tables import Store


class LabelStore(Store):
    """Rows of entity, time (the decision), end, known_at and values."""

    _kind = "labels"
    _time_columns = ("time", "end", "known_at")

    def write(self, name: str, frame: Any, delay: Duration | None = None) -> int:
        """Add rows, and return the table's version. `delay` runs from `end` to `known_at`."""
        rows = to_polars(frame, f"The frame for {name!r}")
        require_columns(rows, ["time", "end"], f"The frame for {name!r}")
        if ("known_at" in rows) == (delay is not None):
            raise InputError(
                f"Say when the labels of {name!r} became known, with a known_at column or with "
                "delay (0 for at once), but not both."
            )
        if delay is not None:
            rows = rows.with_columns(
                known_at=later(self._conform_times(rows["end"], None), delay, "delay")
            )
        rows = self._conform(rows, name)
        for first, second in (("time", "end"), ("end", "known_at")):
            early = instants(rows[second], rows[first], self.zone) < instants(
                rows[first], rows[second], self.zone
            )
            if early.any():
                example = describe_row(
                    rows.filter(early).select(self._time_columns).row(0, named=True)
                )
                raise InputError(
                    f"A label's {second} cannot come before its {first}, as at {example}."
                )
        return self._append(name, rows)

    def read(self, name: str, known_by: Any = None, version: int | None = None) -> pl.DataFrame:
        """The labels known by a time, each in its latest revision by then. None reads them all."""
        with self.naming_damage(name):
            rows = self._scan(name, version).collect()
        if known_by is not None:
            moment = series_of([known_by], "known_by")
            if moment.has_nulls():
                raise InputError("known_by is missing. Give a time, or None for all labels.")
            moment = read_spelled(moment)
            moment = (
                moment if isinstance(rows["known_at"].dtype, pl.Datetime) else drop_midnight(moment)
            )
            limit = instants(moment, rows["known_at"], self.zone)[0]
            rows = rows.filter(instants(rows["known_at"], moment, self.zone) <= limit)
        keys = [key for key in ("entity", "time") if key in rows]
        rows = sort_rows(rows, [*keys, "known_at"])
        return rows.filter(
            pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift(-1)) for key in keys)
        )
