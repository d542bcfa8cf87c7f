"""Reading the files that people have into typed frames."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl
from pydantic import Field

from quantboost.errors import InputError, suggest
from quantboost.reading.cells import read_cells
from quantboost.reading.dates import looks_like_dates, parse_times
from quantboost.reading.frames import entity_text, require_complete
from quantboost.reading.layout import TIME_NAMES, find_table, name_key
from quantboost.reading.numbers import MISSING, NumberColumn
from quantboost.spec import Spec

ENTITY_NAMES = (
    "entity",
    "ticker",
    "symbol",
    "permno",
    "gvkey",
    "cusip",
    "isin",
    "cik",
    "asset",
    "id",
)
_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx")


class ReadOptions(Spec):
    time: str | None = Field(None, description="The column of dates, in any letter case.")
    entity: str | None = Field(None, description="The column of identifiers, in any letter case.")
    date_format: str | None = Field(None, description="Like '%d/%m/%Y', or excel, unix or number.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    wide: str | None = Field(None, description="With a column per entity: a name for the values.")
    missing: list[str] = Field([], description="Further spellings of a missing number.")
    text: list[str] = Field([], description="Columns to keep as text.")
    encoding: str = Field("utf-8", description="Any that Python knows, such as cp1252 or utf-16.")
    sheet: int | str = Field(0, description="A workbook's sheet, by name or counted from 0.")
    table: int | None = Field(None, description="Which of a file's tables, counted from 1.")

    @property
    def keeps_percent(self) -> bool:
        """Whether 1.5% is read as 1.5, because the numbers are declared to be in percent."""
        return False


class Reading(NamedTuple):
    frame: pl.DataFrame
    notes: list[str]  # titles and footers that were passed over
    unread: list[str]  # data that was


def read_table(
    path: str | Path,
    *,
    time: str | None = None,
    entity: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    **more: Any,
) -> pl.DataFrame:
    """Read CSV or TSV (gzipped too), Parquet, xlsx, SEC company facts, or a folder of asset files.

    `time` and `entity` name the file's columns, in any letter case, and come back as "time" and
    "entity". Rows are sorted by those two. `more` takes wide, missing, text, encoding, sheet and
    table: see docs/files.md.
    """
    settings = {"time": time, "entity": entity, "date_format": date_format, "decimal": decimal}
    reading = read(Path(path), ReadOptions.checked(settings | more, "read_table"))
    for message in reading.unread:
        warnings.warn(message, stacklevel=2)
    return reading.frame


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read(path: Path, options: ReadOptions) -> Reading:
    reading = _read_folder(path, options) if path.is_dir() else _read_file(path, options)
    keys = [key for key in ("entity", "time") if key in reading.frame]
    return reading._replace(frame=sort_rows(reading.frame, keys))


def sort_rows(frame: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """A stable sort that copies nothing if the rows are in order already."""
    if not keys:
        return frame
    order = frame.select(pl.arg_sort_by(keys, maintain_order=True)).to_series()
    return frame if order.is_sorted() else frame[order]


def find_column(name: str, columns: Sequence[str], setting: str) -> str:
    matches = [column for column in columns if name_key(column) == name_key(name)]
    if name in columns or len(matches) == 1:
        return name if name in columns else matches[0]
    raise InputError(f"{setting}: there is no column {name!r}. {suggest(name, matches or columns)}")


def _read_folder(folder: Path, options: ReadOptions) -> Reading:
    everything = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    paths = [path for path in everything if path.suffix.lower() in _SUFFIXES and path.is_file()]
    if not paths:
        raise InputError(f"{folder} holds no CSV, TSV, Parquet or xlsx file.")
    frames, notes, spelling = [], [], {}  # type: ignore[var-annotated]
    unread = [
        f"{path} is not a data file, and was not read." for path in everything if path not in paths
    ]
    for path in paths:
        frame, file_notes, file_unread = _read_file(path, options)
        frame = frame.rename(lambda name: spelling.setdefault(name_key(name), name))
        name = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
        frames.append(
            frame if "entity" in frame else frame.select(pl.lit(name).alias("entity"), pl.all())
        )
        notes, unread = notes + file_notes[:1], unread + file_unread
        for column, dtype in frames[-1].schema.items():
            if frames[0].schema.get(column, dtype) != dtype:
                raise InputError(
                    f"{path}: column {column!r} holds {dtype}, but {frames[0].schema[column]} in "
                    f"{paths[0].name}."
                )
    return Reading(pl.concat(frames, how="diagonal_relaxed"), notes[:5], unread)


def _read_file(path: Path, options: ReadOptions) -> Reading:
    if path.suffix.lower() == ".json":
        from quantboost.reading.filings import read_company_facts

        return Reading(read_company_facts(path), [], [])
    with naming(path):
        if path.suffix.lower() in (".parquet", ".pq"):
            try:
                return Reading(name_keys(pl.read_parquet(path, glob=False), options), [], [])
            except pl.exceptions.PolarsError as error:
                raise InputError(f"It is not a whole Parquet file: {error}") from error
        cells = read_cells(path, options.encoding, options.sheet)
        body, entities, notes, others = find_table(cells.grid, options.time, options.table or 1)
        if entities:
            body, options = (
                _stack_entities(body, entities),
                options.model_copy(update={"entity": "entity"}),
            )
        keys = _key_columns(body, options)
        frame = name_keys(
            _type_values(body, list(keys.values()), options, cells.semicolons), options
        )
    more = f"{path} holds {others + 1} tables, and the first was read. Set `table` to choose."
    return Reading(frame, notes, [more] if others and options.table is None else [])


def _stack_entities(body: pl.DataFrame, entities: list[str | None]) -> pl.DataFrame:
    return pl.concat(
        [
            body.select(
                pl.lit(entity).alias("entity"),
                body.to_series(0),
                *(
                    body[name].alias(name.partition("\n")[0])
                    for name, of in zip(body.columns, entities, strict=True)
                    if of == entity
                ),
            )
            for entity in dict.fromkeys(entities[1:])
        ],
        how="diagonal",
    )


def _key_columns(frame: pl.DataFrame, options: ReadOptions) -> dict[str, str]:
    keys = {}
    by_key = {name_key(name): name for name in frame.columns}
    if options.entity or "entity" in by_key:
        keys["entity"] = find_column(options.entity or "entity", frame.columns, "entity")
    guesses = [by_key[name] for name in (*TIME_NAMES, "") if name in by_key]
    if options.time is not None:
        keys["time"] = find_column(options.time, frame.columns, "time")
    elif guesses:
        keys["time"] = guesses[0]
    if "time" in keys and name_key(keys["time"]) != "time" and "time" in by_key:
        clock = frame[by_key["time"]]
        if clock.dtype == pl.String and clock.str.contains(r"^(\d\d?:\d\d.*|\d{6})$").all():
            keys["clock"] = by_key["time"]
    return keys


def _type_values(
    body: pl.DataFrame, keys: list[str], options: ReadOptions, semicolons: bool
) -> pl.DataFrame:
    text = {*keys, *(find_column(name, body.columns, "text") for name in options.text)}
    if not options.wide:
        text |= {name for name in body.columns if name_key(name) in ENTITY_NAMES}
    typed, numeric = [], []
    for column in body.drop(text):
        if looks_like_dates(column) or name_key(column.name) == "known_at":
            column = column.set(column.str.to_lowercase().is_in(MISSING).fill_null(False), None)
            typed.append(parse_times(column, options.date_format))
        elif (candidate := NumberColumn(column, options.missing)).is_numeric:
            numeric.append(candidate)
    possible: list[set[str]] = [
        {options.decimal} if options.decimal else column.possible_decimals() for column in numeric
    ]
    # A column that cannot tell follows those that can.
    agreed = set().union(*(marks for marks in possible if len(marks) == 1)) or {".", ","}
    for number_column, marks in zip(numeric, possible, strict=True):
        decimals = marks if len(marks) == 1 else agreed
        typed.append(number_column.parse(decimals, semicolons, options.keeps_percent))
    return body.with_columns(typed)


def name_keys(frame: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """Give a frame its "entity" and "time" columns, and make a wide one long."""
    keys = _key_columns(frame, options)
    require_complete(frame, list(keys.values()), "The table")
    columns = []
    if "entity" in keys:
        columns.append(entity_text(frame[keys["entity"]]).alias("entity"))
    if "time" in keys:
        times = frame[keys["time"]]
        if "clock" in keys:
            times = (
                times + " " + frame[keys["clock"]].str.replace(r"^(\d\d)(\d\d)(\d\d)$", "$1:$2:$3")
            )
        columns.append(parse_times(times, options.date_format).alias("time"))
    rest = frame.drop(*keys.values())
    rest = rest.rename({key: f"{key}_" for key in keys if key in rest})
    frame = pl.DataFrame([*columns, *rest])
    if options.wide is None:
        return frame
    if set(keys) - {"clock"} != {"time"}:
        raise InputError("A wide table needs a column of dates, set with `time`, and no `entity`.")
    if texts := [column.name for column in rest if not column.dtype.is_numeric()]:
        raise InputError(f"Column {texts[0]!r} does not hold numbers, so the table is not wide.")
    long = frame.unpivot(index="time", variable_name="entity", value_name=options.wide)
    return long.select("entity", "time", options.wide).drop_nulls().drop_nans(options.wide)
