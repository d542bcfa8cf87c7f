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


def apply_actions(frame: pl.DataFrame, actions: pl.DataFrame) -> pl.DataFrame:
    """`split` is new shares per old, and `dividend` is per new share.

    `price` mends a bad print, and a price of 0 removes it.
    """
    actions = actions.rename(str.lower)
    require_columns(actions, KEYS, "The table of actions")
    unknown = set(actions.columns) - {*KEYS, "split", "dividend", "price", "note"}
    if unknown or actions["time"].dtype != frame["time"].dtype:
        raise InputError(
            "The table of actions takes split, dividend, price and note, on the data's dates; "
            f"it has {actions.columns}."
        )
    require_unique(actions, KEYS, "The table of actions")
    actions = actions.drop("note", strict=False).with_columns(
        entity_text(actions["entity"]), pl.exclude(*KEYS, "note").cast(pl.Float64).fill_nan(None)
    )
    if "split" in actions and (actions["split"] <= 0).any():
        raise InputError(
            "A split must be above 0: 2 for two-for-one. Leave it empty where there is none."
        )
    lives = frame.group_by("entity").agg(first=pl.col("time").min(), last=pl.col("time").max())
    inside = actions.join(lives, "entity").filter(pl.col("time").is_between("first", "last"))
    if len(stray := inside.join(frame, KEYS, "anti")):
        raise InputError(
            f"The action for {describe_row(stray.select(KEYS).row(0, named=True))} is not on a "
            "date of the data. Move it to its ex-date."
        )
    if "price" in actions:  # NaN overwrites a value, as null would not
        actions = actions.with_columns(pl.col("price").replace(0, np.nan))
    return frame.update(actions, on=KEYS, maintain_order="left").with_columns(
        pl.col("price").fill_nan(None)
    )
