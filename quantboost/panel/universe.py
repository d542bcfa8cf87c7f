"""Membership of an index, from spells."""

import numpy as np
import polars as pl

from quantboost.errors import InputError, UniverseError
from quantboost.reading.frame_times import spells_like
from quantboost.reading.frames import (
    describe_row,
    entity_text,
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
        spells = spells_like(spells, rows["time"])
        require_complete(spells, ["entity", "start"], _TABLE)
    except InputError as error:
        raise UniverseError(str(error)) from error
    time = rows["time"]
    if spells["start"].dtype == pl.Date:
        time = time.dt.date()  # a spell of dates covers whole days
    spells = spells.select(entity_text(spells["entity"]), "start", "end")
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
