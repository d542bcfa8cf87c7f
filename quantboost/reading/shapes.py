"""Turning a table so that it has a row for each entity and time, and a column for each field."""

import re

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.dates import may_be_date
from quantboost.reading.frames import KEYS, describe_row, entity_text
from quantboost.reading.names import find_column, is_identifier, name_key
from quantboost.reading.options import ReadOptions

MAX_PIVOT_COLUMNS = 20_000
_YEARS_CODE = re.compile(r" \[YR\d{4}\]$")  # the World Bank writes "2020 [YR2020]"


def dates_across(frame: pl.DataFrame) -> list[str]:
    """The columns of a `frame` that are named by a date."""
    return [name for name in frame.columns if may_be_date(_without_code(name))]


def _without_code(name: str) -> str:
    return _YEARS_CODE.sub("", name)


def from_dates_across(
    frame: pl.DataFrame, options: ReadOptions
) -> tuple[pl.DataFrame, ReadOptions]:
    """A `frame` with a column per date made long, and the `options` that then describe it."""
    dates = dates_across(frame)
    others = [name for name in frame.columns if name not in dates]
    entity = options.entity
    if entity is None and others:
        choices = [name for name in others if is_identifier(name)] or others
        if len(choices) > 1:
            raise InputError(f"Any of {choices} could hold the entities. Set `entity` to one.")
        entity = choices[0]
    value = options.wide or ""
    if clash := {"date", value} & set(others):
        raise InputError(f"It has a column {clash.pop()!r} beside those of its dates. Rename it.")
    frame = frame.rename({name: _without_code(name) for name in dates})
    long = frame.unpivot(index=others, variable_name="date", value_name=value)
    return long, options.model_copy(update={"entity": entity, "time": "date"})


def only_field(stacked: pl.DataFrame, name: str) -> pl.DataFrame:
    """A `stacked` table of entity, date and one field, with that field given a `name`."""
    fields = stacked.columns[len(KEYS) :]
    if len(fields) > 1:
        raise InputError(f"Each entity has the columns {fields}, so leave `wide` out.")
    return stacked.rename({fields[0]: name})


def from_entities_across(wide: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """A `wide` table of time and a column per entity, made long as the `options` say."""
    if "time" not in wide or "entity" in wide:
        raise InputError("A wide table needs a column of dates, set with `time`, and no `entity`.")
    remarks = set(map(name_key, options.text))
    others = wide.drop("time")
    filled = [each for each in others if each.count() and name_key(each.name) not in remarks]
    if not filled:
        raise InputError("It has dates, but no values.")
    for column in filled:
        _require_numbers(column)
    value = options.wide or ""
    # Entities may have any name, so the new columns get theirs afterwards.
    long = pl.DataFrame([wide["time"], *filled]).unpivot(
        index="time", variable_name="·entity", value_name="·value"
    )
    return long.select(pl.col("·entity").alias("entity"), "time", pl.col("·value").alias(value))


def without_empty(long: pl.DataFrame, value: str) -> pl.DataFrame:
    """A table that was made `long`, without the rows that its empty cells of `value` gave."""
    _require_numbers(long[value])
    return long.filter(long[value].cast(pl.Float64).is_not_nan())


def _require_numbers(column: pl.Series) -> None:
    if not column.dtype.is_numeric():
        raise InputError(
            f"Column {column.name!r} does not hold numbers, so the table is not wide. If it only "
            "holds remarks, list it in `text`."
        )


def pivoted(frame: pl.DataFrame, options: ReadOptions) -> tuple[pl.DataFrame, list[str]]:
    """A `frame` with a column for each value of the `options`' pivot, and the columns left out.

    Rows are told apart by their entity and their times. Any other column is kept if it has one
    value for each such row.
    """
    on = find_column(options.pivot or "", frame.columns, "pivot")
    value = _pivot_values(frame.drop(on), options)
    index = [name for name in frame.columns if name in KEYS or frame[name].dtype.is_temporal()]
    if on in index or not index:
        raise InputError("`pivot` needs a column of its own, beside the entity and the time.")
    frame = frame.with_columns(entity_text(frame[on]))
    _require_pivotable(frame, index, on, value)

    others = frame.drop(*index, on, value).columns
    n_rows = frame.n_unique(index)
    kept = [name for name in others if frame.n_unique([*index, name]) == n_rows]
    wide = frame.pivot(on, index=[*index, *kept], values=value, aggregate_function="first")
    left_out = [name for name in others if name not in kept]
    return _with_earlier_filings(wide, index, frame[on].unique().to_list()), left_out


def _pivot_values(frame: pl.DataFrame, options: ReadOptions) -> str:
    if name := options.pivot_values or options.wide:
        return find_column(name, frame.columns, "pivot_values")
    numeric = frame.drop(KEYS, strict=False).select(pl.selectors.numeric()).columns
    if len(numeric) != 1:
        raise InputError(
            f"Set `pivot_values` to the column that fills the new ones, out of "
            f"{numeric or frame.columns}."
        )
    return numeric[0]


def _require_pivotable(frame: pl.DataFrame, index: list[str], on: str, value: str) -> None:
    names = frame[on].unique()
    if names.has_nulls() or len(names) > MAX_PIVOT_COLUMNS:
        raise InputError(
            f"pivot: every row needs a value of {on!r}, and there may be {MAX_PIVOT_COLUMNS:,} "
            "different ones at most."
        )
    if clash := set(names) & set(frame.drop(on, value).columns):
        raise InputError(f"pivot: {clash.pop()!r} is a column's name already. Rename that column.")
    cells = frame.select(*index, on, value).unique().drop(value)
    if len(repeated := cells.filter(cells.is_duplicated())):
        example = describe_row(repeated.row(0, named=True))
        raise InputError(
            f"pivot: there are two different values for {example}. Keep one, or set `entity` if "
            "they belong to different assets."
        )


def _with_earlier_filings(wide: pl.DataFrame, index: list[str], fields: list[str]) -> pl.DataFrame:
    """A filing that restates one figure of a period leaves the others as they were."""
    keys = [name for name in index if name in KEYS]
    if "time" not in keys:
        return wide
    others = [wide[name] for name in index if name not in KEYS]
    dated = [each for each in others if each.dtype in (pl.Date, pl.Datetime)]
    later = [each for each in dated if (each.dt.date() >= wide["time"].dt.date()).all()]
    if len(later) != 1:
        return wide
    carried = pl.selectors.by_name(fields).forward_fill()
    return wide.sort(later[0].name, maintain_order=True).with_columns(carried.over(keys))
