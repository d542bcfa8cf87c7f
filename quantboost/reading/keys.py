"""Finding the columns that identify a row, and naming them "entity" and "time"."""

from typing import NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.dates import in_the_past, may_be_dates, parse_times
from quantboost.reading.frames import entity_text, require_complete
from quantboost.reading.names import (
    PERIOD_NAMES,
    PLAIN_TIME_NAMES,
    by_key,
    find_column,
    is_identifier,
    is_unnamed,
    name_key,
)
from quantboost.reading.options import ReadOptions

_TIME_OF_DAY = r"^(\d\d?:\d\d.*|\d{6})$"  # 9:30, 09:30:00 or 093000
_TIME_WITHOUT_COLONS = r"^(\d\d)(\d\d)(\d\d)$"
# A small number, a time of day, Q1, or a word such as "Monday" or "FY".
_NO_DATE = r"^(-?\d{1,3}(\.\d+)?|\d\d?:\d\d.*|[Qq]\d|\D*)$"
_WHOLE_NUMBER = r"^\d+(\.0)?$"
_SAMPLE_SIZE = 200
# The columns that make a date between them, with the marks that join them.
_DATE_PARTS = {("year", "month", "day"): "-", ("year", "month"): "-", ("year", "quarter"): "Q"}
_ROUNDED_BY_EXCEL = r"^\d(\.\d+)?E\+\d+$"


class Keys(NamedTuple):
    """The columns that identify a table's rows."""

    entity: str | None
    time: tuple[str, ...]  # none, one, a date and its time of day, or a year and its month
    counter: str | None  # pandas' numbering of the rows, which says nothing

    @property
    def columns(self) -> list[str]:
        """All of them."""
        return [name for name in (self.entity, *self.time, self.counter) if name is not None]


def find_keys(frame: pl.DataFrame, options: ReadOptions) -> Keys:
    """Which columns of a `frame` identify its rows, going by the `options` or by usual names."""
    entity = _entity_column(frame, options)
    rest = frame if entity is None else frame.drop(entity)
    if options.time is not None:
        time: tuple[str, ...] = (find_column(options.time, rest.columns, "time"),)
    else:
        time = _time_columns(rest, options, has_entity=entity is not None)
    if len(time) == 1:
        time += _clock_beside(rest.drop(time))
    counters = (name for name in rest.columns if is_unnamed(name) and name not in time)
    counter = next((name for name in counters if time and _is_all(rest[name], _WHOLE_NUMBER)), None)
    return Keys(entity, time, counter)


def _entity_column(frame: pl.DataFrame, options: ReadOptions) -> str | None:
    if options.entity is not None:
        return find_column(options.entity, frame.columns, "entity")
    if "entity" in map(name_key, frame.columns):
        return find_column("entity", frame.columns, "entity")
    usual = [name for name in frame.columns if is_identifier(name)]
    return usual[0] if options.finds_entity and len(usual) == 1 else None


def _is_all(column: pl.Series, pattern: str) -> bool:
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary, pl.Object):
        return False
    return column.drop_nulls().head(_SAMPLE_SIZE).cast(pl.String).str.contains(pattern).all()


def _time_columns(frame: pl.DataFrame, options: ReadOptions, has_entity: bool) -> tuple[str, ...]:
    """A column with a usual name that holds dates; else one that nothing else can rival."""
    if not options.time_names:
        return ()
    named = by_key(frame.columns)
    usual = [named[key] for key in options.time_names if key in named]
    dated = [name for name in usual if not _is_all(frame[name], _NO_DATE)]
    exact = [name for name in dated if name_key(name) not in PERIOD_NAMES]
    choices = exact or dated
    if len(choices) > 1 and name_key(choices[0]) not in PLAIN_TIME_NAMES:
        raise InputError(f"Any of {choices} could be the column of dates. Set `time` to one.")
    if choices:
        return (choices[0],)
    unnamed = [name for name in frame.columns if is_unnamed(name)]
    for name in unnamed:
        if may_be_dates(frame[name]) and not _is_all(frame[name], _WHOLE_NUMBER):
            return (name,)
    for parts in _DATE_PARTS:
        if all(part in named for part in parts):
            return _unrivalled(frame, tuple(named[part] for part in parts))

    # In a panel, a number that no two rows share counts the rows.
    numbered = [name for name in unnamed if not has_entity or frame[name].is_duplicated().any()]
    counts = [name for name in usual + numbered if not _is_all(frame[name], r"^\D*$")]
    return _unrivalled(frame, (counts[0],)) if counts else ()


def _unrivalled(frame: pl.DataFrame, names: tuple[str, ...]) -> tuple[str, ...]:
    """Some `names` of columns that make a time, unless another column may be the dates."""
    for column in frame:
        if column.name not in names and may_be_dates(column):
            own = " with ".join(repr(name) if name else "the unnamed column" for name in names)
            raise InputError(
                f"The time could be {own}, but {column.name!r} may hold dates. Set `time` to the "
                "right one."
            )
    return names


def _clock_beside(others: pl.DataFrame) -> tuple[str, ...]:
    """The column of times of day that goes with a column of dates, if there is one."""
    for column in others:
        if name_key(column.name) == "time" and column.dtype in (pl.String, pl.Time):
            is_clock = column.count() and column.cast(pl.String).str.contains(_TIME_OF_DAY).all()
            return (column.name,) if is_clock else ()
    return ()


def name_keys(frame: pl.DataFrame, keys: Keys, date_format: str | None) -> pl.DataFrame:
    """A `frame` with its `keys` first, as "entity" and as "time", read in any `date_format`."""
    needed = [name for name in keys.columns if name != keys.counter]
    try:
        require_complete(frame, needed, "The table")
    except InputError as error:
        raise InputError(
            f"{error} A merged cell fills only its first row. `skip_footer` leaves out a total."
        ) from error
    columns = []
    if keys.entity is not None:
        columns.append(_entities(frame[keys.entity]).alias("entity"))
    if keys.time:
        columns.append(_times(frame.select(map(frame.get_column, keys.time)), date_format))

    rest = [column for column in frame if column.name not in keys.columns]
    # Another column may already have the name that a key is about to take.
    taken = [column.name for column in columns]
    rest = [each.alias(f"{each.name}_") if each.name in taken else each for each in rest]
    return pl.DataFrame([*columns, *rest])


def _entities(column: pl.Series) -> pl.Series:
    """Identifiers as text, without what pandas and Excel add to those made of digits."""
    entities = entity_text(column)
    distinct = entities.unique()
    if len(rounded := distinct.filter(distinct.str.contains(_ROUNDED_BY_EXCEL))):
        raise InputError(
            f"In column {column.name!r}, the identifier {rounded[0]!r} was turned into a number, "
            "and its digits are lost. Export the file again, with that column as text."
        )
    if distinct.str.contains(r'^="\w+"$').any():
        return entities.str.replace(r'^="(\w+)"$', "$1")
    if distinct.str.contains(r"^\d+\.0$").all():
        return entities.str.strip_suffix(".0")
    return entities


def _times(parts: pl.DataFrame, date_format: str | None) -> pl.Series:
    first, *others = parts
    if not others:
        return in_the_past(parse_times(first, date_format), date_format).alias("time")
    if mark := _DATE_PARTS.get(tuple(map(name_key, parts.columns))):
        numbers = pl.all().cast(pl.String).str.strip_suffix(".0").str.strip_chars_start("Qq")
        joined = parts.select(pl.concat_str(numbers, separator=mark)).to_series()
        if mark == "-":  # a month's name goes before its year
            joined = joined.str.replace(r"^(\d+)-([A-Za-z]+)$", "$2-$1")
        return parse_times(joined).alias("time")
    clock = others[0].cast(pl.String).str.replace(_TIME_WITHOUT_COLONS, "$1:$2:$3")
    if date_format and "%H" in date_format:
        return parse_times(first + " " + clock, date_format).alias("time")
    days = in_the_past(parse_times(first, date_format), date_format)
    if days.dtype != pl.Date:  # it has its own time of day
        return days.alias("time")
    return parse_times((days.cast(pl.String) + " " + clock).alias(others[0].name)).alias("time")


def sort_rows(frame: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """A stable sort of a `frame` by `keys` that copies nothing if it is in order already."""
    if not keys:
        return frame
    order = frame.select(pl.arg_sort_by(keys, maintain_order=True)).to_series()
    if order.is_sorted():
        return frame
    return frame[order]
