"""Splits, dividends and corrected prices."""

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.reading.frames import (
    KEYS,
    describe_row,
    entity_text,
    require_columns,
    require_unique,
)

_TABLE = "The table of actions"
_COLUMNS = {*KEYS, "split", "dividend", "price", "note"}


def apply_actions(frame: pl.DataFrame, actions: pl.DataFrame) -> pl.DataFrame:
    """Write actions over a market's quotes.

    Args:
        frame: Entity, time, price, split and dividend, on every date of each entity's life.
        actions: Entity, time and any of these. `split` is new shares per old, and `dividend` is
            per new share. `price` mends a bad print, and a price of 0 removes it. `note` is
            ignored, as is any action outside its entity's life.
    """
    actions = _checked(actions, frame["time"].dtype)
    _require_known_dates(actions, frame)
    if "price" in actions:  # NaN overwrites a value, as null would not
        actions = actions.with_columns(pl.col("price").replace(0, np.nan))
    updated = frame.update(actions, on=KEYS, maintain_order="left")
    return updated.with_columns(pl.col("price").fill_nan(None))


def _checked(actions: pl.DataFrame, time_type: pl.DataType) -> pl.DataFrame:
    """The actions without notes, with entities as text and amounts as floats."""
    actions = actions.rename(str.lower)
    require_columns(actions, KEYS, _TABLE)
    unknown = set(actions.columns) - _COLUMNS
    if unknown or actions["time"].dtype != time_type:
        raise InputError(
            f"{_TABLE} takes split, dividend, price and note, on the data's dates; "
            f"it has {actions.columns}."
        )
    require_unique(actions, KEYS, _TABLE)
    actions = actions.drop("note", strict=False)
    amounts = pl.exclude(KEYS).cast(pl.Float64).fill_nan(None)
    actions = actions.with_columns(entity_text(actions["entity"]), amounts)
    if "split" in actions and (actions["split"] <= 0).any():
        raise InputError(
            "A split must be above 0: 2 for two-for-one. Leave it empty where there is none."
        )
    return actions


def _require_known_dates(actions: pl.DataFrame, frame: pl.DataFrame) -> None:
    """Refuse an action that falls between two of its entity's dates, where it would be lost."""
    lives = frame.group_by("entity").agg(first=pl.col("time").min(), last=pl.col("time").max())
    inside = actions.join(lives, "entity").filter(pl.col("time").is_between("first", "last"))
    stray = inside.join(frame, KEYS, "anti")
    if len(stray):
        example = describe_row(stray.select(KEYS).row(0, named=True))
        raise InputError(
            f"The action for {example} is not on a date of the data. Move it to its ex-date."
        )
