"""Append-only, versioned tables of revisions on Delta Lake."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote

import polars as pl
from filelock import FileLock

from quantboost.errors import InputError, suggest
from quantboost.files import write_failure, writing
from quantboost.panel.clock import kind_of, localise
from quantboost.reading.dates import drop_midnight, read_spelled
from quantboost.reading.frames import (
    describe_row,
    entity_text,
    is_coded,
    require_complete,
    to_polars,
)
from quantboost.reading.keys import sort_rows
from quantboost.reading.names import COVERS_FROM
from quantboost.store.damage import UNREADABLE, damage_to, damaged_data, damaged_log

FORMAT = 1
# Delta's default would delete the log of old versions, which studies have pinned.
_CONFIGURATION = {"delta.enableExpiredLogCleanup": "false"}
_NAME = re.compile(r"\w[\w.-]{0,120}", re.ASCII)


class Store:
    """A folder of tables. `zone` places bare dates and naive times that meet zoned ones."""

    _kind: ClassVar[str]
    _time_columns: ClassVar[tuple[str, ...]]

    def __init__(self, path: str | Path, zone: str | None = None) -> None:
        self.path = Path(path)
        self.zone = zone
        if set("[]|") & set(str(self.path.resolve())):
            raise InputError(
                f"Delta Lake cannot use {self.path.resolve()}. Choose a folder without [, ] or | "
                "in its path."
            )

    def tables(self) -> list[str]:
        """The names of its tables."""
        return sorted({log.parents[1].name for log in self.path.glob("*/_delta_log/[0-9]*.json")})

    def version(self, name: str) -> int:
        """The table's newest version, to pass to later reads that must not change."""
        return int(self._open(name, None).version())

    @contextmanager
    def naming_damage(self, name: str) -> Iterator[None]:
        """If reading the table `name` fails within the block, say which file is to blame."""
        try:
            yield
        except InputError:
            raise
        except UNREADABLE as error:
            if file := damaged_data(self._folder(name)):
                raise damage_to(file, self._folder(name)) from error
            raise

    def _folder(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise InputError(
                f"A table's name takes letters, digits, '_', '-' and '.', unlike {name!r}."
            )
        return self.path / name

    def _exists(self, name: str) -> bool:
        return any(self._folder(name).glob("_delta_log/[0-9]*.json"))

    def _open(self, name: str, version: int | None) -> Any:
        from deltalake import DeltaTable

        if not self._exists(name):
            raise InputError(
                f"The store {self.path} has no table {name!r}. {suggest(name, self.tables())}"
            )
        folder = self._folder(name)
        with self._naming_log(name):
            table = DeltaTable(folder)
            about = json.loads(table.metadata().description or "{}")
            is_ours = about.get("kind") == self._kind and about["format"] <= FORMAT
        if not is_ours:
            raise InputError(
                f"{folder} is not a table of {self._kind} in format {FORMAT} or older: {about}."
            )
        if version is not None and version != table.version():
            if not 0 <= version < table.version():
                raise InputError(
                    f"Table {name!r} has versions 0 to {table.version()}, not {version}."
                )
            with self._naming_log(name):
                table.load_as_version(version)
        return table

    @contextmanager
    def _naming_log(self, name: str) -> Iterator[None]:
        folder = self._folder(name)
        try:
            yield
        except Exception as error:  # Delta raises many kinds
            raise damage_to(damaged_log(folder) or folder / "_delta_log", folder) from error

    def _scan(self, name: str, version: int | None) -> pl.LazyFrame:
        table = self._open(name, version)
        folder = self._folder(name)
        with self._naming_log(name):
            added = pl.DataFrame(table.get_add_actions()).sort("modification_time", "path")
        # Every write adds a file. Delta takes a log that was cut short for one that added none.
        if len(added) <= table.version() and (log := damaged_log(folder)):
            raise damage_to(log, folder)
        files = [folder / unquote(file) for file in added["path"]]
        return pl.scan_parquet(files, glob=False, hive_partitioning=False)

    def _conform(self, frame: Any, name: str) -> pl.DataFrame:
        """The rows in the types that a store keeps."""
        rows = to_polars(frame)
        if rows.is_empty():
            raise InputError(f"There are no rows to write to {name!r}.")
        if len({column.casefold() for column in rows.columns}) < rows.width:
            raise InputError(
                f"Two of the columns {rows.columns} differ only in letter case. Rename one."
            )
        require_complete(
            rows, [key for key in ("entity", *self._time_columns) if key in rows], f"Table {name!r}"
        )
        stored = pl.Schema()
        if self._exists(name):
            with self.naming_damage(name):
                stored = self._scan(name, None).collect_schema()
        if stored and COVERS_FROM not in stored:  # it describes the time, and is no value to lose
            rows = rows.drop(COVERS_FROM, strict=False)
        return pl.DataFrame(
            [self._conform_column(column, stored.get(column.name)) for column in rows]
        )

    def _conform_column(self, column: pl.Series, stored: Any) -> pl.Series:
        if column.name in self._time_columns:
            return self._conform_times(column, stored)
        if column.name == COVERS_FROM:
            return drop_midnight(read_spelled(column))
        if column.name == "entity" or is_coded(column):
            return entity_text(column)
        if column.dtype.is_integer() and (column.cast(pl.Float64).abs() > 2**53).any():
            raise InputError(
                f"Column {column.name!r} holds whole numbers too large to keep exactly. Make it "
                "text."
            )
        if column.dtype.is_numeric() or column.dtype == pl.Null:
            narrow = column.dtype == pl.Float32 and stored != pl.Float64
            column = (
                column
                if narrow
                else column.cast(stored if column.dtype == pl.Null and stored else pl.Float64)
            )
            return (
                column.fill_nan(None)
                if column.dtype.is_float() and column.is_nan().any()
                else column
            )
        return column

    def _conform_times(self, times: pl.Series, stored: Any) -> pl.Series:
        times = read_spelled(times)
        if not isinstance(stored, pl.Datetime):
            times = drop_midnight(times)
        kind = kind_of(times)
        if kind in ("dates", "numbers"):
            return times if kind == "dates" else times.cast(pl.Int64)
        if kind == "clock times" and self.zone and (stored is None or stored.time_zone):
            times, kind = localise(times, self.zone), "zoned times"
        # Delta keeps microseconds. Rounding up never makes a value known too early.
        ticks = (
            -(-times.dt.epoch("ns") // 1000)
            if getattr(times.dtype, "time_unit", "") == "ns"
            else times.dt.epoch("us")
        )
        return ticks.cast(pl.Datetime("us", "UTC" if kind == "zoned times" else None))

    def _append(self, name: str, rows: pl.DataFrame) -> int:
        keys = [key for key in ("entity", "known_at", "time") if key in rows]
        values = [column for column in rows.columns if column not in keys]
        if not set(values) - set(self._time_columns):
            raise InputError(f"The rows for {name!r} have no column of values.")
        rows = _distinct(sort_rows(rows, keys), keys, name)
        folder = self._folder(name)
        # Delta lets racing appends both commit, so checking and writing happen under one lock.
        # The system releases it if the writer dies.
        with writing(folder):
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / f".{folder.name}.lock"), self.naming_damage(name):
                if not self._exists(name):
                    about = json.dumps({"kind": self._kind, "format": FORMAT})
                    _commit(folder, rows, description=about, configuration=_CONFIGURATION)
                elif len(rows := _unseen(rows, self._scan(name, None), keys, name)):
                    _commit(folder, rows, mode="append")
                return self.version(name)


def _commit(folder: Path, rows: pl.DataFrame, **options: Any) -> None:
    from deltalake import write_deltalake
    from deltalake.exceptions import DeltaError

    try:
        write_deltalake(folder, rows, **options)
    except DeltaError as error:
        raise write_failure(folder, error) from error


def _conflict(rows: pl.DataFrame, keys: Sequence[str], name: str) -> InputError:
    """The error for the first of some `rows`, and any others that share its `keys`."""
    first = rows.select(keys).head(1)
    rivals = rows.join(first, keys, "semi")
    labels = rivals.drop(keys).select(pl.selectors.string())
    remedy = "A revision needs a later known_at."
    if apart := [column.name for column in labels if column.n_unique() > 1]:
        remedy = (
            f"The rows differ in {apart[0]!r}. If that names what each value is, read the file "
            f"with pivot = {apart[0]!r}, which gives each its own column. If it names the asset, "
            f"make it the `entity`. {remedy}"
        )
    return InputError(
        f"Table {name!r} would hold two different values for "
        f"{describe_row(first.row(0, named=True))}. Nothing was written. {remedy}"
    )


def _distinct(rows: pl.DataFrame, keys: list[str], name: str) -> pl.DataFrame:
    """Sorted rows without exact repeats."""

    def repeats(columns: Sequence[str]) -> pl.Series:
        return rows.select(
            pl.all_horizontal(rows[key].eq_missing(rows[key].shift()) for key in columns)
        ).to_series()

    same_key = repeats(keys)
    if not same_key.any():
        return rows
    if (differing := same_key & ~repeats(rows.columns)).any():
        raise _conflict(rows[differing.arg_true()[0] - 1 :], keys, name)
    return rows.filter(~same_key)


def _unseen(rows: pl.DataFrame, stored: pl.LazyFrame, keys: list[str], name: str) -> pl.DataFrame:
    schema = stored.collect_schema()
    if dict(schema) != dict(rows.schema):
        raise InputError(
            f"Table {name!r} has the columns {dict(schema)}, but these rows have "
            f"{dict(rows.schema)}. Match them, or write to a new table."
        )
    rows = rows.select(list(schema))
    shared = stored.filter(
        pl.col("known_at").is_between(rows["known_at"].min(), rows["known_at"].max())
    ).collect()
    new = rows.join(shared, list(schema), "anti", nulls_equal=True, maintain_order="left")
    if len(clashing := new.join(shared, keys, "semi")):
        raise _conflict(clashing, keys, name)
    return new
