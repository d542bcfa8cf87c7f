"""Features that the user supplies: a ready column, a stored table or a function."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import Field, model_validator
from pydantic.json_schema import WithJsonSchema

from quantboost import user_code
from quantboost.errors import InputError
from quantboost.features.base import Context, Feature, Window, enough
from quantboost.panel.clock import later
from quantboost.panel.columns import MarketColumns
from quantboost.panel.panel import Panel
from quantboost.panel.periods import Period, period_begun, period_ends
from quantboost.panel.quotes import is_known_with_price
from quantboost.reading.dates import as_clock, drop_midnight
from quantboost.reading.frame_times import times_like, with_times
from quantboost.reading.frames import (
    KEYS,
    describe_row,
    entity_text,
    require_columns,
    require_complete,
    require_unique,
    to_polars,
)
from quantboost.reading.names import find_column
from quantboost.store.features import FeatureStore
from quantboost.store.matching import Combination

_RESULT = "The function's result"
_BY_CLOSE = "Its values are known by their day's close, which matters at lag 0."


class Column(Feature):
    """A column of the data, or its rolling mean. It must say when its values became known."""

    kind: Literal["column", "mean"]
    column: str
    delay: Annotated[int, Field(ge=0)] | str | None = Field(
        None, description="A count of dates, or a duration such as '45d'."
    )
    known_at: str | None = Field(
        None, description="A column of the times at which values were known."
    )
    period: Period | None = Field(
        None, description="With a duration: what begins on each date. Unset: going by the dates."
    )
    by_close: bool = Field(False, description=_BY_CLOSE)
    window: Window = 1
    log: bool = Field(False, description="Take the logarithm, after the mean.")
    categorical: bool = False

    @model_validator(mode="after")
    def _declares_its_timing(self) -> Self:
        if (self.delay is None) == (self.known_at is None):
            raise ValueError(
                "say when the column is known, with `delay` (0 for on its own date) or "
                "`known_at`, but not both."
            )
        if self.period and not isinstance(self.delay, str):
            raise ValueError("`period` goes with a `delay` that is a duration, such as '7d'.")
        if self.categorical and (
            self.window > 1
            or self.log
            or self.rank
            or self.zscore
            or self.winsorize
            or self.neutralize
            or self.market_average
        ):
            raise ValueError("a categorical column cannot be averaged, ranked or scaled.")
        return self

    def values(self, context: Context) -> pl.Series:
        panel = context.panel
        source = panel.source[find_column(self.column, panel.source.columns, context.place)]
        if source.dtype == pl.String and not self.categorical:
            raise InputError(
                f"column {self.column!r} holds text. For categories, set categorical = true."
            )
        values = (panel.column if self.categorical else panel.numbers)(self.column, context.place)
        if is_known_with_price(panel.market, self.column):
            context = context._replace(same_day=True)
        elif self.by_close:
            context = context.by_the_close()
        if isinstance(self.delay, int):
            wait = self.delay + context.waits_a_date
        else:
            values = self._when_known(context)
            wait = 0
        value = pl.col("value").shift(wait)
        if self.window > 1:
            value = value.cast(pl.Float64).rolling_mean(
                self.window, min_samples=enough(self.window)
            )
        if self.window > 1 or wait:
            values = (
                panel.frame.select("entity", value=values).select(value.over("entity")).to_series()
            )
        return values.log() if self.log else values

    def _given(self, panel: Panel, place: str) -> pl.DataFrame:
        """Its rows that have a value, closed dates included: a quarter may end on a Sunday."""
        source = panel.source
        value = source[find_column(self.column, source.columns, place)]
        if not self.categorical:
            value = value.cast(pl.Float64).fill_nan(None)
        rows = source.select(entity_text(source["entity"]), "time", value=value)
        if self.known_at:
            known_at = source[find_column(self.known_at, source.columns, place)]
            known_at = known_at.fill_nan(None) if known_at.dtype.is_float() else known_at
            rows = rows.with_columns(known_at=as_clock(known_at))
        return rows.drop_nulls("value")

    def with_period(self, panel: Panel, place: str) -> Self:
        """The same, with the `period` that its dates in a `panel` show. `place` is for messages."""
        if self.period or not isinstance(self.delay, str):
            return self
        return self.model_copy(update={"period": period_begun(self._given(panel, place)["time"])})

    def _when_known(self, context: Context) -> pl.Series:
        rows = self._given(context.panel, context.place)
        if self.known_at:
            if len(unknown := rows.filter(pl.col("known_at").is_null())):
                example = describe_row(unknown.select(KEYS).row(0, named=True))
                raise InputError(
                    f"{context.place}: {self.known_at!r} is missing at {example} "
                    f"({len(unknown):,} rows in all). Fill it in."
                )
        else:
            ends = period_ends(rows["time"], self.period or period_begun(rows["time"]))
            rows = rows.with_columns(
                known_at=later(ends, self.delay or 0, f"{context.place}.delay")
            )
        return context.as_known(rows, self.column)


class Stored(Feature):
    """A column of a feature store, as known on each date."""

    kind: Literal["store"]
    store: str = Field(description="The store's folder.")
    table: str
    column: str
    version: int | None = Field(None, ge=0, description="Pins the table. Unset: the newest.")
    max_age: int | str | None = None
    periods: int = Field(1, ge=1, description="How many periods `how` combines.")
    how: Literal["sum", "mean", "growth"] = "sum"
    by_close: bool | None = Field(None, description=_BY_CLOSE)

    def values(self, context: Context) -> pl.Series:
        if self.by_close:
            context = context.by_the_close()
        store = FeatureStore(context.folder / self.store, context.zone)
        with store.naming_damage(self.table):
            return self._read(store, context)

    def stored_entities(self, folder: Path) -> pl.Series | None:
        """Those of its table, whose store is found from a `folder`. None if it applies to all."""
        return FeatureStore(folder / self.store).entities(self.table, self.version)

    def _read(self, store: FeatureStore, context: Context) -> pl.Series:
        version = store.version(self.table) if self.version is None else self.version
        combination = Combination(self.how, self.periods)
        requests = context.panel.frame
        match = store.match(
            requests, self.table, self.max_age, version, combination.n_matched, context.same_day
        )
        used = match.read("known_at")[: combination.n_used]
        known_at = pl.select(pl.max_horizontal(used))
        context.note_timing(
            known_at.to_series(), store=self.store, table=self.table, version=version
        )
        return combination.of(match, self.column)


class Function(Feature):
    """The user's function from the data's long frame to a frame of entity, time and features."""

    kind: Literal["function"]
    function: Annotated[
        str | Callable[[Any], Any],
        WithJsonSchema({"type": "string", "description": "file.py:name"}),
    ]
    column: str | None = Field(None, description="Which of its columns. Unset: the feature's name.")
    library: Literal["polars", "pandas"] = "polars"
    by_close: bool | None = Field(None, description="All that it reads is known by the close.")

    def values(self, context: Context) -> pl.Series:
        if self.by_close:
            context = context.by_the_close()
        source = context.panel.source_on_calendar()
        if not context.waits_a_date:
            return self._on_panel(self._result(source, context.folder), context)
        result = self._result(_as_seen_at_the_price(source, context.panel.market), context.folder)
        if "known_at" in result:  # it says itself when its values are known
            result = self._result(source, context.folder)
        return self._on_panel(result, context)

    def _result(self, source: pl.DataFrame, folder: Path) -> pl.DataFrame:
        if not isinstance(self.function, str):
            return to_polars(self._call(self.function, source), _RESULT)
        function = user_code.load(self.function, folder)
        with user_code.importing_beside(user_code.file_of(self.function, folder)):
            return to_polars(self._call(function, source), _RESULT)

    def _on_panel(self, result: pl.DataFrame, context: Context) -> pl.Series:
        keys = [key for key in (*KEYS, "known_at") if key in result or key == "time"]
        others = [name for name in result.columns if name not in keys]
        column = self.column or (others[0] if len(others) == 1 else context.name)
        require_columns(result, [*keys, column], _RESULT)
        frame = context.panel.frame
        rows = result.select(*keys, value=result[column]).drop_nulls("value")
        require_unique(rows, keys, _RESULT)
        rows = with_times(rows, _RESULT)
        rows = rows.with_columns(times_like(rows["time"], frame["time"], _RESULT))
        if "entity" in keys:
            rows = rows.with_columns(entity_text(rows["entity"]))
        if "known_at" in keys:
            require_complete(rows, keys, _RESULT)
            return context.as_known(rows.with_columns(drop_midnight(rows["known_at"])), column)
        return frame.select(KEYS).join(rows, keys, "left", maintain_order="left")["value"]

    def _call(self, function: Callable[[Any], Any], source: pl.DataFrame) -> Any:
        try:
            return function(source.to_pandas() if self.library == "pandas" else source.clone())
        except Exception as error:
            raise InputError(
                f"Its function raised {error!r}. It was given a {self.library} frame (`library` "
                f"is polars or pandas) of the columns {source.columns[:20]}."
            ) from error


def _as_seen_at_the_price(source: pl.DataFrame, market: MarketColumns) -> pl.DataFrame:
    """Each column that may come out after its date's price, moved to the entity's next row."""
    late = [
        name
        for name in source.columns
        if name not in KEYS and not is_known_with_price(market, name)
    ]
    rows = source.select(KEYS).with_row_index("row")
    earlier = rows.select(pl.col("row").shift().over("entity", order_by="time")).to_series()
    return source.with_columns(source[name].gather(earlier) for name in late)
