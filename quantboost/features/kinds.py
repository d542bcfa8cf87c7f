"""The kinds of feature. Each looks only backwards, counting dates of the panel's calendar."""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import polars as pl
from pydantic import Field, model_validator
from pydantic.json_schema import WithJsonSchema

from quantboost.data.clock import instants, kind_of, later
from quantboost.data.dates import drop_midnight
from quantboost.data.frames import (
    KEYS,
    entity_text,
    require_columns,
    require_complete,
    require_unique,
    to_polars,
)
from quantboost.data.panel import LEVEL, MEMBER, RETURN, TURNOVER, Panel
from quantboost.data.tables import find_column
from quantboost.errors import InputError
from quantboost.spec import Spec
from quantboost.store.features import FeatureStore
from quantboost.store.matching import combine_periods, match_rows

Window = Annotated[int, Field(ge=1, le=100_000)]


class Context(NamedTuple):
    panel: Panel
    name: str  # the feature's
    folder: Path  # what relative paths start from
    same_day: bool  # whether data stamped with only a date is usable on that date
    zone: str | None
    timing: dict[str, dict[str, Any]]  # gets, for stored data, what was read and when it was known

    @property
    def place(self) -> str:
        return f"features.{self.name}"

    def market_column(self, name: str) -> pl.Expr:
        if name not in self.panel.frame:
            needs = "`volume`" if name == TURNOVER else "`price` or `returns`"
            raise InputError(f"{self.place} needs {needs} to be set for the data.")
        return pl.col(name)

    def note_timing(self, known_at: pl.Series, **about: Any) -> None:
        times = self.panel.frame["time"]
        late = instants(known_at, times, self.zone) > instants(times, known_at, self.zone)
        self.timing[self.name] = {**about, "values": known_at.count(), "late": int(late.sum())}

    def as_known(self, rows: pl.DataFrame, column: str) -> pl.Series:
        """The `value` of rows that have a `known_at`, as seen from each row of the panel."""
        rows, frame = rows.drop_nulls(), self.panel.frame
        if rows.is_empty():
            return rows["value"].clear(len(frame))
        match = match_rows(rows.lazy(), frame, self.zone, same_day=self.same_day)
        self.note_timing(match.read("known_at")[0], column=column)
        return match.read("value")[0]


def enough(window: int) -> int:
    """A rolling window may miss a fifth of its dates."""
    return window - window // 5


class Feature(Spec):
    """Same-date steps follow in the order listed, among that date's members."""

    winsorize: float | None = Field(None, gt=0, lt=0.5, description="Clip this share of each tail.")
    neutralize: str | None = Field(
        None, description="Subtract the mean of the group in this column."
    )
    zscore: bool = False
    rank: bool = Field(False, description="Centred ranks, between -0.5 and 0.5.")
    market_average: bool = Field(False, description="Give every entity the date's mean.")

    built_in: ClassVar[bool] = True

    def values(self, context: Context) -> pl.Series:
        """The feature on every row of the panel, before any same-date step."""
        return context.panel.frame.select(self.expression(context).over("entity")).to_series()

    def expression(self, context: Context) -> pl.Expr:
        raise NotImplementedError


class Return(Feature):
    """The return from `window` dates ago to `skip` dates ago."""

    kind: Literal["return", "momentum"]
    window: Window
    skip: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _covers_a_date(self) -> Self:
        if self.skip >= self.window:
            raise ValueError("skip must be less than window, which includes it.")
        return self

    def expression(self, context: Context) -> pl.Expr:
        level = context.market_column(LEVEL).forward_fill()
        return level.shift(self.skip) / level.shift(self.window) - 1


class Volatility(Feature):
    """The standard deviation of returns, per date."""

    kind: Literal["volatility"]
    window: Window = Field(ge=2)

    def expression(self, context: Context) -> pl.Expr:
        return context.market_column(RETURN).rolling_std(
            self.window, min_samples=enough(self.window)
        )


class Liquidity(Feature):
    """The logarithm of the mean volume in money, or of Amihud's mean |return| / volume."""

    kind: Literal["liquidity"]
    window: Window
    measure: Literal["volume", "amihud"] = "volume"

    def expression(self, context: Context) -> pl.Expr:
        daily = context.market_column(TURNOVER)
        if self.measure == "amihud":
            daily = context.market_column(RETURN).abs() / daily.replace(0, None)
        return daily.rolling_mean(self.window, min_samples=enough(self.window)).log()


class HighDistance(Feature):
    """The fall from the highest level of the window, as a negative fraction."""

    kind: Literal["high_distance"]
    window: Window

    def expression(self, context: Context) -> pl.Expr:
        level = context.market_column(LEVEL)
        return level / level.rolling_max(self.window, min_samples=enough(self.window)) - 1


class Beta(Feature):
    """The slope of returns on the members' mean return."""

    kind: Literal["beta"]
    window: Window = Field(ge=3)

    def values(self, context: Context) -> pl.Series:
        own = context.market_column(RETURN)
        market = pl.when(own.is_not_null()).then(own.filter(MEMBER).mean().over("time"))
        frame = context.panel.frame.select(
            "entity", own=pl.when(market.is_not_null()).then(own), market=market
        )

        def mean(values: pl.Expr) -> pl.Expr:
            return values.rolling_mean(self.window, min_samples=enough(self.window)).over("entity")

        x, y = pl.col("market"), pl.col("own")
        return frame.select(
            (mean(x * y) - mean(x) * mean(y)) / (mean(x * x) - mean(x) ** 2)
        ).to_series()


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

    built_in: ClassVar[bool] = False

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
            known_at = drop_midnight(context.panel.column(self.known_at, context.place))
            known_at = known_at.cast(pl.Int64) if known_at.dtype.is_float() else known_at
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

    built_in: ClassVar[bool] = False

    def values(self, context: Context) -> pl.Series:
        store = FeatureStore(context.folder / self.store, context.zone)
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

    built_in: ClassVar[bool] = False

    def values(self, context: Context) -> pl.Series:
        source, what = context.panel.source, "The function's result"
        function = (
            _import(self.function, context.folder)
            if isinstance(self.function, str)
            else self.function
        )
        try:
            result = function(source.to_pandas() if self.library == "pandas" else source.clone())
        except Exception as error:
            raise InputError(
                f"Its function raised {error!r}. It was given a {self.library} frame (`library` "
                f"is polars or pandas) of the columns {source.columns[:20]}."
            ) from error
        result = to_polars(result, what)
        keys = [key for key in (*KEYS, "known_at") if key in result or key == "time"]
        others = [name for name in result.columns if name not in keys]
        column = self.column or (others[0] if len(others) == 1 else context.name)
        require_columns(result, [*keys, column], what)
        require_unique(result.filter(pl.col(column).is_not_null()), keys, what)
        frame = context.panel.frame
        rows = result.select(*keys, value=result[column]).drop_nulls("value")
        rows = rows.with_columns(pl.col("time").cast(frame["time"].dtype))
        if "entity" in keys:
            rows = rows.with_columns(entity_text(rows["entity"]))
        if "known_at" in keys:
            require_complete(rows, keys, what)
            return context.as_known(rows.with_columns(drop_midnight(rows["known_at"])), column)
        return frame.select(KEYS).join(rows, keys, "left", maintain_order="left")["value"]


def _import(reference: str, folder: Path) -> Callable[[Any], Any]:
    file, _, name = reference.rpartition(":")
    path = folder / file
    specification = importlib.util.spec_from_file_location(path.stem, path)
    if specification is None or not path.is_file():
        raise InputError(f"{path} is not a Python file. Write the function as 'file.py:name'.")
    module = importlib.util.module_from_spec(specification)
    try:
        # From source: cached bytecode can outlive an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
        return getattr(module, name)
    except Exception as error:
        raise InputError(f"Loading {reference} raised {error!r}.") from error


AnyFeature = Annotated[
    Return | Volatility | Liquidity | HighDistance | Beta | Column | Stored | Function,
    Field(discriminator="kind"),
]
