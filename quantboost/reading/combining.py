"""Making one table of the files in a folder."""

import re
from collections import Counter
from pathlib import Path

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.dates import may_be_date, parse_times
from quantboost.reading.frames import entity_text, is_coded
from quantboost.reading.names import is_identifier, name_key
from quantboost.reading.paths import OPENERS, suffix_of
from quantboost.wording import listed

_NUMBERED_PART = re.compile(r"(?i)(part|chunk|batch)[-_.]?\d")
_INNER_SUFFIX = re.compile(r"(?i)\.(csv|tsv|txt|dat)$")

Files = dict[Path, pl.DataFrame]


def asset_name(path: Path) -> str:
    """AAPL, for the `path` AAPL.csv, AAPL.csv.gz or AAPL.csv.zip."""
    if suffix_of(path) in (*OPENERS, ".zip"):
        return _INNER_SUFFIX.sub("", path.stem)
    return path.stem


def with_times_in_names(files: Files) -> Files:
    """Some `files`, dated by their names if they have no times and each is named by a date."""
    names = pl.Series("the files' names", list(map(asset_name, files)))
    if any("time" in frame for frame in files.values()) or not all(map(may_be_date, names)):
        return files
    if not all(any(map(is_identifier, frame.columns)) for frame in files.values()):
        return files
    times = parse_times(names)
    return {
        path: frame.with_columns(time=pl.lit(time, times.dtype))
        for (path, frame), time in zip(files.items(), times, strict=True)
    }


def with_entities(files: Files) -> tuple[Files, list[str]]:
    """Some `files` with entities, which are their names unless a remark says otherwise."""
    lacking = {path: frame for path, frame in files.items() if "entity" not in frame}
    if not lacking:
        return files, []
    if columns := _identifiers_across_files(lacking):
        has_one = len(columns) == 1 and all(columns[0] in frame for frame in lacking.values())
        if not has_one:
            raise InputError(
                f"Its files are not one for each asset, going by {listed(columns)}. Set `entity` "
                "to the column of identifiers, which every file must have."
            )
        named = {path: _named_by(frame, frame[columns[0]]) for path, frame in lacking.items()}
        remark = f"The entities were taken from {columns[0]!r}, not from the files' names."
        return files | named, [f"{remark} Set `entity` to confirm it."]
    if len(lacking) == len(files) and _are_parts_of_one_series(files):
        return files, ["Its files are named like periods or parts, and were read as one asset."]
    named = {
        path: frame.select(pl.lit(asset_name(path)).alias("entity"), pl.all())
        for path, frame in lacking.items()
    }
    return files | named, []


def _named_by(frame: pl.DataFrame, identifiers: pl.Series) -> pl.DataFrame:
    entities = entity_text(identifiers).alias("entity")
    return frame.drop(identifiers.name).insert_column(0, entities)


def _identifiers_across_files(files: Files) -> list[str]:
    """The columns of identifiers that have several in a file at once, or most in several files."""
    found = []
    for name in dict.fromkeys(name for frame in files.values() for name in frame.columns):
        if not is_identifier(name):
            continue
        holders = [frame for frame in files.values() if name in frame]
        side_by_side = any(
            "time" in frame and frame.n_unique(["time", name]) > frame["time"].n_unique()
            for frame in holders
        )
        n_files = Counter(value for frame in holders for value in frame[name].unique().drop_nulls())
        are_shared = sum(count > 1 for count in n_files.values()) > len(n_files) / 2
        if side_by_side or (are_shared and name_key(name) != "id"):  # which may number the rows
            found.append(name)
    return found


def _are_parts_of_one_series(files: Files) -> bool:
    """Whether the files are named alike, by their own years or as parts, and share no time."""
    if len(files) < 2 or not all("time" in frame for frame in files.values()):
        return False
    if all(_NUMBERED_PART.match(path.name) for path in files):
        return True
    if len({re.sub(r"\d", "", path.name) for path in files}) > 1:
        return False
    times = [frame["time"] for frame in files.values()]
    if not all(each.dtype == times[0].dtype and each.dtype.is_temporal() for each in times):
        return False
    own_years = (str(each["time"].dt.year().max()) in path.name for path, each in files.items())
    return all(own_years) and not pl.concat(each.unique() for each in times).is_duplicated().any()


def combined(files: Files) -> pl.DataFrame:
    """The rows of all the `files`. Close and CLOSE are one column, and an empty one has no type."""
    spellings: dict[str, str] = {}
    first_holder: dict[str, tuple[Path, pl.DataType]] = {}
    frames = []
    for path, frame in files.items():
        columns = []
        for column in frame:
            name = spellings.setdefault(name_key(column.name), column.name)
            if not column.count():
                columns.append(pl.Series(name, dtype=pl.Null).extend_constant(None, len(frame)))
                continue
            column = column.cast(pl.String) if is_coded(column) else column
            holder, dtype = first_holder.setdefault(name, (path, column.dtype))
            if _kind(dtype) != _kind(column.dtype):
                raise InputError(
                    f"{path.name}: column {name!r} holds {column.dtype}, but {dtype} in "
                    f"{holder.name}. Correct it, or list it in `text`."
                )
            columns.append(column.alias(name))
        if len({column.name for column in columns}) < frame.width:
            raise InputError(f"{path.name}: two columns differ only in letter case. Rename one.")
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames, how="diagonal_relaxed").cast({pl.Null: pl.Float64})


def _kind(dtype: pl.DataType) -> object:
    """What columns must share to be joined end to end without a change of meaning."""
    if isinstance(dtype, pl.Datetime):
        return (pl.Datetime, dtype.time_zone)
    return "numbers" if dtype.is_numeric() else dtype
