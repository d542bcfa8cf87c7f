"""Features that the user supplies: a ready column, a stored table or a function."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import Field, model_validator
from pydantic.json_schema import WithJsonSchema

from quantboost import user_code
from quantboost.errors import InputError
from quantboost.features.base import Context, Feature, Window, enough
from quantboost.panel.clock import kind_of, later
from quantboost.reading.dates import as_clock, drop_midnight
from quantboost.reading.frames import (
    KEYS,
    entity_text,
    require_columns,
    require_complete,
    require_unique,
    to_polars,
)
from quantboost.reading.keys import find_column
from quantboost.store.features import FeatureStore
from quantboost.store.matching import combine_periods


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
    by_close: bool = Field(
        False, description="Its bare dates mean by that day's close, which matters at lag 0."
    )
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
        if self.by_close or panel.is_quoted(self.column):
            context = context._replace(same_day=True)
        if isinstance(self.delay, int):
            is_bare = kind_of(panel.calendar) in ("dates", "numbers")
            wait = self.delay + (is_bare and not context.same_day)
        else:
            values, wait = self._when_known(values, context), 0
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

    def _when_known(self, values: pl.Series, context: Context) -> pl.Series:
        frame = context.panel.frame
        if self.known_at:
            known_at = as_clock(context.panel.column(self.known_at, context.place))
            context.panel.reject(
                known_at.is_null() & values.is_not_null(),
                f"{context.place}: {self.known_at!r} is missing",
                "Fill it in.",
            )
        else:
            known_at = later(frame["time"], self.delay or 0, f"{context.place}.delay")
        return context.as_known(frame.select(*KEYS, known_at=known_at, value=values), self.column)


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

    def values(self, context: Context) -> pl.Series:
        store = FeatureStore(context.folder / self.store, context.zone)
        with store.naming_damage(self.table):
            return self._read(store, context)

    def _read(self, store: FeatureStore, context: Context) -> pl.Series:
        version = store.version(self.table) if self.version is None else self.version
        n_periods = self.periods + (self.how == "growth")
        match = store.match(
            context.panel.frame, self.table, self.max_age, version, n_periods, context.same_day
        )
        known_at = pl.select(
            pl.max_horizontal(each.alias(str(k)) for k, each in enumerate(match.read("known_at")))
        )
        context.note_timing(
            known_at.to_series(), store=self.store, table=self.table, version=version
        )
        return combine_periods(match, self.column, self.how)


class Function(Feature):
    """The user's function from the data's long frame to a frame of entity, time and features."""

    kind: Literal["function"]
    function: Annotated[
        str | Callable[[Any], Any],
        WithJsonSchema({"type": "string", "description": "file.py:name"}),
    ]
    column: str | None = Field(None, description="Which of its columns. Unset: the feature's name.")
    library: Literal["polars", "pandas"] = "polars"

    def values(self, context: Context) -> pl.Series:
        what = "The function's result"
        if isinstance(self.function, str):
            function = user_code.load(self.function, context.folder)
            with user_code.importing_beside(user_code.file_of(self.function, context.folder)):
                result = self._call(function, context.panel.source)
        else:
            result = self._call(self.function, context.panel.source)
        result = to_polars(result, what)
        keys = [key for key in (*KEYS, "known_at") if key in result or key == "time"]
        others = [name for name in result.columns if name not in keys]
        column = self.column or (others[0] if len(others) == 1 else context.name)
        require_columns(result, [*keys, column], what)
        frame = context.panel.frame
        rows = result.select(*keys, value=result[column]).drop_nulls("value")
        require_unique(rows, keys, what)
        rows = rows.with_columns(pl.col("time").cast(frame["time"].dtype))
        if "entity" in keys:
            rows = rows.with_columns(entity_text(rows["entity"]))
        if "known_at" in keys:
            require_complete(rows, keys, what)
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
