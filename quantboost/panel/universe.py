"""Membership of an index, from spells."""

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.reading.frames import (
    describe_row,
    entity_text,
    require_columns,
    require_complete,
)


def is_member(rows: pl.DataFrame, spells: pl.DataFrame) -> pl.Series:
    """Whether each row falls in a spell, from its `start` up to but not including its `end`."""
    require_columns(spells, ["entity", "start", "end"], "The table of membership spells")
    require_complete(spells, ["entity", "start"], "The table of membership spells")
    time = (
        rows["time"].dt.date()
        if spells["start"].dtype == pl.Date and rows["time"].dtype.is_temporal()
        else rows["time"]
    )
    if time.dtype.is_temporal() != spells["start"].dtype.is_temporal():
        raise InputError(
            f"The spells start on {spells['start'].dtype}, but the data's times are {time.dtype}."
        )
    spells = spells.select(entity_text(spells["entity"]), pl.col("start", "end").cast(time.dtype))
    if len(backwards := spells.filter(pl.col("end") < pl.col("start"))):
        raise InputError(
            f"The spell with {describe_row(backwards.row(0, named=True))} ends before it starts."
        )
    inside = (
        pl.DataFrame({"entity": rows["entity"], "time": time})
        .with_row_index()
        .join(spells, "entity")
        .filter(pl.col("start") <= pl.col("time"), (pl.col("time") < pl.col("end")).fill_null(True))
    )
    member = np.zeros(len(rows), bool)
    member[inside["index"].to_numpy()] = True
    return pl.Series(member)
