"""Applying splits, dividends and corrected prices to a market's quotes."""

import warnings

import numpy as np
import polars as pl

from quantboost.errors import ActionsError, InputError
from quantboost.panel.columns import RETURN
from quantboost.reading.actions import standard_actions
from quantboost.reading.frame_times import times_like
from quantboost.reading.frames import KEYS, describe_row, require_complete
from quantboost.wording import counted

_TABLE = "The table of actions"
_LARGE_SPLIT = 1.4  # its mark on the price is larger than nearly any day's move
_SHARE_UNDONE = 0.75  # of that mark, in logarithms


def apply_actions(frame: pl.DataFrame, actions: pl.DataFrame) -> pl.DataFrame:
    """Write actions over a market's quotes.

    Args:
        frame: Entity, time, price, split and dividend, on every date of each entity's life.
        actions: Entity, time and any of these, in a form that `standard_actions` takes. `split` is
            new shares per old, and `dividend` is per new share. `price` mends a bad print, and a
            price of 0 removes it. Any action outside its entity's life is ignored.
    """
    # NaN overwrites a value, as null would not.
    placed = _placed(actions, frame).with_columns(pl.col("price").replace(0, np.nan))
    updated = frame.update(placed, on=KEYS, maintain_order="left")
    return updated.with_columns(pl.col("price").fill_nan(None))


def require_unadjusted(frame: pl.DataFrame, actions: pl.DataFrame) -> None:
    """Refuse the `actions` of a panel's `frame` if most of their splits would be paid as gains.

    That happens if the prices allow for them already, or if they are written upside down. One
    such split, or a few among many, may have met a true move, and only raises a warning.
    """
    size = pl.col("split").log().abs()
    splits = _placed(actions, frame).filter(size >= np.log(_LARGE_SPLIT))
    rows = frame.select(*KEYS, RETURN).join(splits, "entity", "semi", maintain_order="left")
    at_next_price = rows.with_columns(pl.col(RETURN).backward_fill().over("entity"))
    moves = splits.join(at_next_price, KEYS, maintain_order="left").drop_nulls(RETURN)
    unseen = moves.filter(pl.col(RETURN).log1p() / pl.col("split").log() > _SHARE_UNDONE)
    if unseen.is_empty():
        return
    first = unseen.row(0, named=True)
    message = (
        f"The prices do not show {len(unseen):,} of {counted(len(moves), 'large split')}. That of "
        f"{first['split']:g} for {describe_row({key: first[key] for key in KEYS})} gives a return "
        f"of {first[RETURN]:+.0%}. If the prices are adjusted for splits already, leave the splits "
        "out. Otherwise check their dates, and that each is new shares per old one."
    )
    if len(unseen) > max(len(moves) / 2, 1):
        raise ActionsError(message)
    warnings.warn(message, stacklevel=2)


def _placed(actions: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
    """The actions within their entities' lives, each on the first date that can show it."""
    try:
        actions = standard_actions(_with_keys_like(actions, frame))
    except InputError as error:
        raise ActionsError(str(error)) from error
    rows = frame.select(KEYS).filter(pl.col("entity").is_in(actions["entity"].unique().implode()))
    first_rows = rows.group_by("entity").agg(first=pl.col("time").min())
    actions = actions.join(first_rows, "entity").filter(pl.col("time") >= pl.col("first"))
    dates = rows.with_columns(shown_on="time")
    placed = actions.sort(KEYS).join_asof(
        dates, on="time", by="entity", strategy="forward", check_sortedness=False
    )
    placed = placed.drop_nulls("shown_on")
    stray = placed.filter(pl.col("price").is_not_null(), pl.col("time") != pl.col("shown_on"))
    if len(stray):
        example = describe_row(stray.select(KEYS).row(0, named=True))
        raise ActionsError(f"The price for {example} is not on a date of the data. Move it to one.")

    shares = pl.col("split").fill_null(1).cum_prod()
    return placed.group_by("entity", time="shown_on", maintain_order=True).agg(
        pl.col("price").last(),
        split=shares.last(),
        # Each is paid on the shares held on its own date, before any later split.
        dividend=(pl.col("dividend") * shares).sum() / shares.last(),
    )


def _with_keys_like(actions: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
    """The actions with an entity, and with times of the same type as the frame's."""
    actions = actions.rename(lambda name: name.lower() if name.lower() in KEYS else name)
    if "entity" not in actions and frame["entity"].n_unique() == 1:
        actions = actions.with_columns(entity=pl.lit(frame["entity"][0]))
    for key in KEYS:
        if key not in actions:
            raise InputError(
                f"{_TABLE} has no {key}. Set `{key}` to one of {actions.columns}, or give one "
                "that name."
            )
    require_complete(actions, KEYS, _TABLE)
    times = frame["time"]
    own = actions["time"]
    if own.dtype == pl.Date and times.dtype == pl.Datetime:  # an ex-date begins at its midnight
        own = own.cast(pl.Datetime).dt.replace_time_zone(getattr(times.dtype, "time_zone", None))
    return actions.with_columns(times_like(own, times, _TABLE))
