"""Computing features and labels for a market."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from quantboost.errors import InputError
from quantboost.features import cross_section
from quantboost.features.base import Context, Feature
from quantboost.features.kinds import AnyFeature
from quantboost.features.labels import Label
from quantboost.panel.actions import require_unadjusted
from quantboost.panel.columns import MEMBER, MarketColumns
from quantboost.panel.panel import Panel
from quantboost.reading.dates import drop_midnight
from quantboost.reading.entities import match_entities, require_alike
from quantboost.reading.frame_times import with_times
from quantboost.reading.frames import KEYS, entity_text, like, require_columns, to_polars
from quantboost.spec import Spec

RESERVED = (*KEYS, "known_at", "end", "label")


class _Features(Spec):
    features: dict[str, AnyFeature]


def compute_features(
    panel: Panel,
    features: Mapping[str, Feature],
    folder: Path = Path(),
    same_day: bool = True,
    zone: str | None = None,
    dtype: Any = pl.Float64,
) -> tuple[pl.DataFrame, dict[str, dict[str, Any]]]:
    """The members' rows with a column for each feature, and a record of the stored data used."""
    member, timing = panel.frame[MEMBER], {}  # type: ignore[var-annotated]
    keys = panel.frame.select(KEYS).filter(member)
    columns = []
    for name, feature in features.items():
        if name.casefold() in RESERVED:
            raise InputError(f"features.{name}: that name is taken. Choose another.")
        context = Context(panel, name, folder, same_day, zone, timing)
        try:
            values = feature.values(context)
        except InputError as error:
            if context.place in str(error):
                raise
            raise type(error)(f"{context.place}: {error}") from error
        values = values.filter(member)
        if getattr(feature, "categorical", False):
            columns.append(values.cast(pl.String).alias(name))
            continue
        if not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
            raise InputError(f"{context.place} holds {values.dtype}, not numbers.")
        values = _finite(_across_entities(feature, keys, _finite(values), context).cast(dtype))
        columns.append(values.alias(name))
    return keys.with_columns(columns), timing


def _finite(values: pl.Series) -> pl.Series:
    """A ratio with nothing under it, or the logarithm of zero, is a missing value."""
    if not values.dtype.is_float():
        return values.cast(pl.Float64)
    return (
        values
        if values.is_finite().all()
        else pl.select(pl.when(values.is_finite()).then(values)).to_series()
    )


def _across_entities(
    feature: Feature, keys: pl.DataFrame, values: pl.Series, context: Context
) -> pl.Series:
    frame, value, steps = keys.with_columns(value=values), pl.col("value"), []
    if feature.winsorize:
        steps.append(cross_section.winsorize(value, feature.winsorize))
    if feature.neutralize:
        groups = context.panel.column(feature.neutralize, context.place)
        frame = frame.with_columns(group=groups.filter(context.panel.frame[MEMBER]))
        steps.append(cross_section.neutralize(value, "group"))
    if feature.zscore:
        steps.append(cross_section.zscore(value))
    if feature.rank:
        steps.append(cross_section.centred_rank(value))
    if feature.market_average:
        steps.append(value.mean().over("time"))
    for step in steps:
        frame = frame.with_columns(value=step)
    return frame["value"]


def _panel(data: Any, actions: Any, universe: Any, market: dict[str, Any]) -> Panel:
    columns = MarketColumns.checked(market, "The data")
    rows = with_times(to_polars(data), "The data")
    require_columns(rows, ["time"], "The data")
    rows = pl.DataFrame([drop_midnight(column) for column in rows])
    spells = None if universe is None else to_polars(universe, "The universe")
    actions = None if actions is None else to_polars(actions, "The table of actions")
    panel = Panel.build(rows, columns, actions, spells)
    if spells is not None:
        require_alike(match_entities(panel.entities, entity_text(spells["entity"])), "The universe")
    if actions is not None:
        if "entity" in actions:
            match = match_entities(entity_text(actions["entity"]), panel.entities)
            require_alike(match, "Of those with actions, the data")
        require_unadjusted(panel.frame, actions)
    return panel


def build_features(
    data: Any,
    features: Mapping[str, Any],
    *,
    actions: Any = None,
    universe: Any = None,
    **market: Any,
) -> Any:
    """Features for a long frame of entity, time and columns, declared as in a study file.

    `market` says what the columns are, such as price="close". `universe` holds membership spells
    (entity, start, end), and `actions` splits, dividends and corrected prices.
    """
    declared = _Features.checked({"features": dict(features)}, "build_features").features
    return like(compute_features(_panel(data, actions, universe, market), declared)[0], data)


def build_labels(
    data: Any,
    label: Mapping[str, Any],
    *,
    lag: int | None = None,
    actions: Any = None,
    universe: Any = None,
    **market: Any,
) -> Any:
    """The rows that have a complete label, for a `LabelStore`.

    Args:
        data: A long frame of entity, time and columns.
        label: Declared as in a study file.
        lag: Dates from a decision to its label's start. Unset: the label's own, or else 1.
        actions: Splits, dividends and corrected prices.
        universe: Membership spells: entity, start and end.
        market: What the columns are, such as price="close".

    Returns:
        Entity, time, end, known_at and label. A return whose asset has no price at the end of its
        horizon runs on to the next price, and so ends later.
    """
    declared = Label.checked(dict(label), "build_labels")
    if lag is None:
        lag = 1 if declared.lag is None else declared.lag
    if lag < 0:
        raise InputError(f"lag cannot be negative, as {lag} is.")
    if declared.lag not in (None, lag):
        raise InputError(f"lag is {lag}, but the label's is {declared.lag}. Give only one.")
    return like(declared.build(_panel(data, actions, universe, market), lag), data)
