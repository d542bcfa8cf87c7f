"""Membership of an index, from spells."""

import numpy as np
import polars as pl

from quantboost.errors import InputError, UniverseError
from quantboost.reading.frames import (
    describe_row,
    entity_text,
    require_columns,
    require_complete,
)

_TABLE = "The table of membership spells"


def is_member(rows: pl.DataFrame, spells: pl.DataFrame) -> pl.Series:
    """Whether each row falls in one of its entity's spells.

    Args:
        rows: A frame with entity and time.
        spells: Entity, start and end. A spell includes its start but not its end, which is empty
            if it still lasts.
    """
    try:
        require_columns(spells, ["entity", "start", "end"], _TABLE)
        require_complete(spells, ["entity", "start"], _TABLE)
    except InputError as error:
        raise UniverseError(str(error)) from error
    time = rows["time"]
    start_type = spells["start"].dtype
    if start_type == pl.Date and time.dtype.is_temporal():
        time = time.dt.date()  # a spell of dates covers whole days
    if time.dtype.is_temporal() != start_type.is_temporal():
        raise UniverseError(
            f"The spells start on {start_type}, but the data's times are {time.dtype}."
        )
    spells = spells.select(entity_text(spells["entity"]), pl.col("start", "end").cast(time.dtype))
    backwards = spells.filter(pl.col("end") < pl.col("start"))
    if len(backwards):
        example = describe_row(backwards.row(0, named=True))
        raise UniverseError(f"The spell with {example} ends before it starts.")

    numbered = pl.DataFrame({"entity": rows["entity"], "time": time}).with_row_index()
    has_started = pl.col("start") <= pl.col("time")
    has_not_ended = (pl.col("time") < pl.col("end")).fill_null(True)
    inside = numbered.join(spells, "entity").filter(has_started, has_not_ended)
    member = np.zeros(len(rows), bool)
    member[inside["index"].to_numpy()] = True
    return pl.Series(member)
