"""The study file."""

import datetime as dt
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from quantboost.errors import InputError, suggest
from quantboost.features.kinds import AnyFeature
from quantboost.features.labels import Label
from quantboost.panel.panel import MarketColumns
from quantboost.reading.durations import check_duration
from quantboost.reading.tables import ReadOptions
from quantboost.spec import Spec
from quantboost.trading.portfolios import Portfolio

Moment = Annotated[int | dt.date | dt.datetime, Field(union_mode="left_to_right")]
Share = Annotated[float, Field(ge=0)]


class Source(ReadOptions):
    path: str | None = Field(None, description="A file or folder, relative to the study file.")
    frame: SkipJsonSchema[Any] = Field(None, exclude=True)
    published: str | None = Field(None, description="Where to get the file, said if it is absent.")


class Data(Source, MarketColumns):
    sample: Literal["us_stocks"] | None = Field(
        None, description="Bundled prices, instead of a path."
    )
    zone: str | None = Field(None, description="Where bare dates are, if they meet zoned times.")

    @property
    def keeps_percent(self) -> bool:
        return self.return_unit == "percent"

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(each is not None for each in (self.path, self.frame, self.sample)) != 1:
            raise ValueError("give one of `path`, `sample` or, from Python, `frame`.")
        return self


class Universe(Source):
    start: str = Field("start", description="The column of each spell's first date.")
    end: str = Field("end", description="The column of the date on which it left; empty if never.")


class WalkForwardPlan(Spec):
    first_test: Moment
    refit_every: int | str = Field("1y", description="A count of dates, or a calendar period.")
    window: int | str | None = Field(
        None, description="A rolling window's length. Unset: it expands."
    )
    folds: int = Field(5, ge=2, description="Purged folds inside each training window.")
    embargo: int | None = Field(None, ge=0, description="Dates. Unset: one horizon.")
    one_standard_error: bool = False
    sealed_from: Moment | None = Field(
        None, description="Data from here on is unused until unsealed."
    )

    @model_validator(mode="after")
    def _has_lengths(self) -> Self:
        for name in ("refit_every", "window"):
            length = getattr(self, name)
            if isinstance(length, str):
                check_duration(length, name)
            elif length is not None and length < 1:
                raise ValueError(f"{name} must be at least 1.")
        return self


class Model(Spec):
    """Any further key is a setting of the estimator."""

    model_config = ConfigDict(extra="allow")

    kind: Literal["smooth", "dart", "linear", "mean", "estimator"]
    estimator: Any = Field(
        None, description="For that kind: a class such as 'xgboost.XGBRegressor'."
    )
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {}, description="Values to try, simplest first."
    )
    n_iter: int | None = Field(
        None, ge=1, description="Try only this many random draws from the grid."
    )


class Strategy(Portfolio):
    lag: int = Field(1, ge=0, description="Dates from a decision to its trade.")
    capital: float = Field(1e6, gt=0)
    band: float = Field(0, ge=0, lt=1, description="Skip orders below this share of the value.")
    cash_rate: float = Field(0, gt=-1, lt=1, description="Interest on cash, as a fraction a year.")
    benchmark: str | None = Field(None, description="A column of returns. Unset: the assets' mean.")


class CostPlan(Spec):
    half_spread_bps: Share | str = Field(0.0, description="A number, or a column.")
    commission_bps: Share = 0
    impact: Share = 0
    borrow_rate: Share = 0
    max_participation: Share | None = None


class AuditPlan(Spec):
    accept: list[str] = Field(
        [], description="Features to use although the timing screen flags them."
    )


class Paths(Spec):
    n_splits: int = Field(6, ge=3)
    n_test_splits: int = Field(2, ge=2)


def _as_model(value: Any) -> Any:
    if hasattr(value, "fit"):
        return {"kind": "estimator", "estimator": value}
    return (
        {"kind": "estimator", **value}
        if isinstance(value, dict) and "estimator" in value
        else value
    )


def _as_feature(value: Any) -> Any:
    return {"kind": "function", "function": value} if callable(value) else value


class Study(Spec):
    title: str | None = None
    data: Data
    actions: Source | None = Field(None, description="Splits, dividends and corrected prices.")
    universe: Universe | None = Field(None, description="Membership spells.")
    features: dict[str, Annotated[AnyFeature, BeforeValidator(_as_feature)]] = Field(min_length=1)
    label: Label
    walk_forward: WalkForwardPlan
    models: dict[str, Annotated[Model, BeforeValidator(_as_model)]] = Field(min_length=1)
    strategy: Strategy | None = None
    costs: CostPlan | None = None
    audit: AuditPlan = AuditPlan(accept=[])
    paths: Paths | None = Field(None, description="Also refit over combinatorial backtest paths.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.strategy is None) != (self.costs is None):
            raise ValueError(
                "[strategy] and [costs] go together. An empty [costs] means free trading."
            )
        if self.strategy and not (self.data.price or self.data.returns):
            raise ValueError("a [strategy] needs `price` or `returns` in [data].")
        for name in self.audit.accept:
            if name not in self.features:
                raise ValueError(
                    f"audit.accept names {name!r}, which is no feature. "
                    f"{suggest(name, self.features)}"
                )
        for section, names in (("models", self.models), ("features", self.features)):
            if len({name.casefold() for name in names}) < len(names) or not all(
                0 < len(name) <= 60 for name in names
            ):
                raise ValueError(
                    f"the names of {section} must have 1 to 60 characters, and differ in more "
                    "than letter case."
                )
        return self

    @property
    def lag(self) -> int:
        return self.strategy.lag if self.strategy else 0


def load_study(study: str | Path | Mapping[str, Any]) -> tuple[Study, Path]:
    """The study, and the folder that its paths start from."""
    if isinstance(study, Mapping):
        return Study.checked(dict(study), "The study"), Path()
    path = Path(study)
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Give the path of a study file."
        ) from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not valid TOML in UTF-8: {error}. Correct that place."
        ) from error
    return Study.checked({"title": path.stem, **settings}, str(path)), path.parent
