"""The study file."""

import datetime as dt
import inspect
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from quantboost.errors import InputError, suggest
from quantboost.features.kinds import AnyFeature
from quantboost.features.labels import Label
from quantboost.files import as_json
from quantboost.panel.columns import MarketColumns
from quantboost.reading.durations import check_duration
from quantboost.reading.names import EX_DATE_NAMES, TIME_NAMES
from quantboost.reading.options import ReadOptions
from quantboost.spec import Spec
from quantboost.trading.portfolios import Portfolio

Moment = Annotated[int | dt.date | dt.datetime, Field(union_mode="left_to_right")]
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # in a repr, and new in each process

StudyLike = str | Path | Mapping[str, Any]
Share = Annotated[float, Field(ge=0)]


class Source(ReadOptions):
    """A table to read."""

    path: str | None = Field(None, description="A file or folder, relative to the study file.")
    frame: SkipJsonSchema[Any] = Field(None, exclude=True)
    published: str | None = Field(None, description="Where to get the file, said if it is absent.")


class Data(Source, MarketColumns):
    """The market: where it is, and what its columns mean."""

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


class Actions(Source):
    """Splits, dividends and corrected prices."""

    time_names = (*EX_DATE_NAMES, *TIME_NAMES)
    finds_entity = True
    has_ratios = True


class Universe(Source):
    """Membership spells."""

    time_names = ()
    finds_entity = True

    start: str = Field("start", description="The column of each spell's first date.")
    end: str = Field("end", description="The column of the date on which it left; empty if never.")


class WalkForwardPlan(Spec):
    """When to refit, on which dates, and how to tune."""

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

    def embargo_for(self, label: Label) -> int:
        """The embargo in dates, which by default is the horizon of the `label`."""
        return label.horizon if self.embargo is None else self.embargo


class Model(Spec):
    """Any further key is a setting of the estimator."""

    model_config = ConfigDict(extra="allow")

    kind: Literal["smooth", "dart", "linear", "mean", "estimator"]
    estimator: Any = Field(
        None, description="For that kind: a class, as 'xgboost.XGBRegressor' or 'file.py:Class'."
    )
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {}, description="Values to try, simplest first."
    )
    n_iter: int | None = Field(
        None, ge=1, description="Try only this many random draws from the grid."
    )

    @property
    def settings(self) -> dict[str, Any]:
        """Those of the estimator."""
        return dict(self.model_extra or {})


class Strategy(Portfolio):
    """How forecasts become trades."""

    lag: int = Field(1, ge=0, description="Dates from a decision to its trade.")
    capital: float = Field(1e6, gt=0)
    band: float = Field(0, ge=0, lt=1, description="Skip orders below this share of the value.")
    cash_rate: Annotated[float, Field(gt=-1, lt=1)] | str | None = Field(
        None,
        description=(
            "What cash earns and borrowing costs: a fraction a year, or a column of each date's "
            "riskless return. Unset: the label's riskless column, or else nothing."
        ),
    )
    benchmark: str | None = Field(
        None, description="A column of returns. Unset: the members' mean."
    )


class CostPlan(Spec):
    """What trading costs."""

    half_spread_bps: Share | str = Field(0.0, description="A number, or a column.")
    commission_bps: Share = 0
    impact: Share = 0
    borrow_rate: Share = 0
    max_participation: Share | None = None


class AuditPlan(Spec):
    """Exceptions to the audits."""

    accept: list[str] = Field([], description="Features to use although a screen flags them.")


class Paths(Spec):
    """Combinatorial backtest paths."""

    n_splits: int = Field(6, ge=3)
    n_test_splits: int = Field(2, ge=2)


def _as_model(value: Any) -> Any:
    if hasattr(value, "fit"):
        return {"kind": "estimator", "estimator": value}
    if isinstance(value, dict) and "estimator" in value:
        return {"kind": "estimator", **value}
    return value


def _as_feature(value: Any) -> Any:
    return {"kind": "function", "function": value} if callable(value) else value


class Study(Spec):
    """A study file, or a dict of the same shape."""

    title: str | None = None
    data: Data
    actions: Actions | None = Field(None, description="Splits, dividends and corrected prices.")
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
        if self.strategy:
            self._check_strategy(self.strategy)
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

    def _check_strategy(self, strategy: Strategy) -> None:
        if self.label.lag not in (None, strategy.lag):
            raise ValueError(
                f"label.lag is {self.label.lag}, but strategy.lag is {strategy.lag}. A label "
                "starts at its trade, so set the strategy's alone."
            )
        if strategy.may_borrow and strategy.cash_rate is None and not self.label.riskless_column:
            raise ValueError(
                "strategy: it may hold more than its value, and borrowing is not free. Set "
                "cash_rate to a yearly rate or a column of riskless returns, or to 0 if the "
                "returns are excess returns, as those of futures are."
            )

    @property
    def lag(self) -> int:
        """The dates from a decision to its trade, which is where its label starts."""
        return self.strategy.lag if self.strategy else self.label.own_lag

    @property
    def sees_whole_day(self) -> bool:
        """Whether a decision may use what comes out after its date's price."""
        return self.lag > 0 or not (self.strategy or self.label.is_return)

    @property
    def label_wait(self) -> int:
        """The dates from a decision until its label is known."""
        return self.label.reach(self.lag) + self.label.delay

    def as_settings(self) -> dict[str, Any]:
        """Every setting, defaults included, in JSON's types."""
        settings = self.model_dump(exclude_none=True, warnings=False)
        for name, model in self.models.items():
            if model.estimator is not None:  # pydantic takes our boosters for plain dataclasses
                settings["models"][name]["estimator"] = model.estimator
        return plain_settings(settings)


def plain_settings(value: Any) -> Any:
    """A `value` in JSON's types, with code by its name and an estimator by its own settings."""
    if isinstance(value, dict):
        return {str(key): plain_settings(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_settings(item) for item in value]
    if isinstance(value, type) or inspect.isroutine(value):
        return value.__qualname__
    if hasattr(value, "get_params"):
        own = {key: item for key, item in value.get_params(deep=False).items() if item is not None}
        return {"class": type(value).__name__, **plain_settings(own)}
    if isinstance(value, str) or not isinstance(plain := as_json(value), str):
        return as_json(value)
    return _ADDRESS.sub("", plain)


def load_study(study: StudyLike) -> tuple[Study, Path]:
    """The checked `study`, and the folder that its paths start from."""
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
