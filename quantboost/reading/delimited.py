"""Splitting a text file into cells."""

import csv
import glob
import itertools
import lzma
import re
import tempfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.cells import Cells, trimmed
from quantboost.reading.options import ReadOptions
from quantboost.reading.paths import OPENERS, require_within_limit, suffix_of

# The comma is last, because it is also found inside numbers and sentences.
_SEPARATORS = ("\t", ";", "|", ",")
_HEAD_LINES = 200
_CHARACTERS_SAMPLED = 2000  # of each line
_CHARACTERS_COPIED_AT_ONCE = 1 << 22
_QUOTED = re.compile(r'"[^"]*"')
_NUMBER_OR_DATE = re.compile(r"\s*[-+($€£]*\d[\d.,:/ -]*[%)€]?\s*")
_NOT_WHOLE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)

# DuckDB only splits lines into cells. Headers, types and comments are decided later.
_QUERY = """FROM read_csv(
    $path, delim = $separator, columns = $columns, parallel = $parallel, quote = '"', escape = '"',
    auto_detect = false, header = false, null_padding = true, strict_mode = false, comment = '',
    compression = 'none', hive_partitioning = false)"""


def read_delimited(path: Path, options: ReadOptions) -> Cells:
    """The cells of the text file at `path`, which may be compressed.

    Of the `options`, it takes the encoding, the separator and the lines to skip.
    """
    require_within_limit(path.stat().st_size)
    try:
        with _plain_text(path, options) as plain:
            return _split(plain, options.separator)
    except (UnicodeError, pl.exceptions.ComputeError) as error:
        raise InputError(
            f"It is not {options.encoding} text. Set `encoding`, such as to 'cp1252' for a CSV "
            "from Excel or 'utf-16' for its Unicode text."
        ) from error


def open_database() -> Any:
    """A connection to DuckDB. The first takes 17 ms, so hold one open while reading many files."""
    import duckdb

    return duckdb.connect(":memory:quantboost", config={"autoinstall_known_extensions": False})


@contextmanager
def _plain_text(path: Path, options: ReadOptions) -> Iterator[Path]:
    """The file itself if it is plain UTF-8 and all of it is wanted, or else such a copy."""
    is_plain = suffix_of(path) not in OPENERS and options.encoding == "utf-8"
    if is_plain and not options.skip_rows and options.separator != " ":
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        with copy.open("w", encoding="utf-8") as out:
            for text in _wanted_text(path, options):
                out.write(text)
                require_within_limit(out.tell())
        yield copy


def _wanted_text(path: Path, options: ReadOptions) -> Iterator[str]:
    opener = OPENERS.get(suffix_of(path), open)
    try:
        with opener(path, "rt", encoding=options.encoding) as file:
            for _ in itertools.islice(file, options.skip_rows or 0):
                yield "\n"  # so that the other lines keep their numbers
            while lines := file.readlines(_CHARACTERS_COPIED_AT_ONCE):
                if options.separator == " ":  # such columns are padded to line up
                    lines = [" ".join(line.split()) + "\n" for line in lines]
                yield "".join(lines)
    except LookupError as error:
        raise InputError(f"There is no encoding {options.encoding!r}.") from error
    except _NOT_WHOLE as error:
        raise InputError(f"It cannot be read to its end ({error}). Get it again.") from error


def _split(path: Path, separator: str | None) -> Cells:
    import duckdb

    with path.open(encoding="utf-8-sig") as file:
        lines = itertools.islice(filter(str.strip, file), _HEAD_LINES)
        head = [_QUOTED.sub("0", line) for line in lines]
    if not head:
        return Cells(pl.DataFrame())
    separator = separator or _separator(head)
    n_quotes = pl.col("line").str.count_matches('"', literal=True)
    is_open = pl.scan_lines(path, name="line", glob=False).select((n_quotes % 2 == 1).any())
    has_open_quote = is_open.collect().item()
    if has_open_quote:
        _require_closed_quotes(path, separator)

    # A spare column catches a row with too many cells, which would be cut short unseen.
    width = max(line.count(separator) for line in head) + 2
    parameters = {
        "path": glob.escape(str(path.resolve())),  # DuckDB takes any path as a pattern
        "separator": separator,
        "columns": {f"c{number}": "VARCHAR" for number in range(width)},
        "parallel": not has_open_quote,  # it cannot share out cells of several lines
    }
    try:
        with open_database() as database:
            grid = pl.DataFrame(database.sql(_QUERY, params=parameters))
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"It cannot be read as a table: {reason}") from error
    return Cells(trimmed(grid), semicolons=separator == ";")


def _is_row_of_values(line: str, separator: str) -> bool:
    cells = line[:_CHARACTERS_SAMPLED].split(separator)
    return len(cells) > 1 and any(map(_NUMBER_OR_DATE.fullmatch, cells))


def _separator(head: list[str]) -> str:
    """The one that sets numbers and dates apart. Titles have no say, unless all is text."""
    counts = {each: sum(_is_row_of_values(line, each) for line in head) for each in _SEPARATORS}
    if not any(counts.values()):
        counts = {each: sum(each in line for line in head) for each in _SEPARATORS}
    most = max(counts.values())
    return next((each for each in _SEPARATORS if counts[each] > most / 2), ",")


def _require_closed_quotes(path: Path, separator: str) -> None:
    """Refuse a quoted cell that never ends, or that runs over rows of the table."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        # With one more line, even a quote left open on the last runs on to another.
        lines = itertools.chain(file, ["\n"])
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        while True:
            first_line = rows.line_num + 1
            try:
                row = next(rows)
                is_sound = rows.line_num == first_line or not _holds_rows(row, separator)
            except StopIteration:
                return
            except csv.Error:  # within one line, as in a title, nothing is swallowed
                is_sound = rows.line_num == first_line
            if not is_sound:
                raise InputError(
                    f"A quote opens on line {first_line:,} and is not closed there, so what "
                    "follows would be read as one cell. Close it or remove it."
                )


def _holds_rows(row: list[str], separator: str) -> bool:
    """Whether a cell holds a row's worth of separators, with values on its later lines."""
    return any(
        _is_row_of_values(line, separator)
        for cell in row
        if cell.count(separator) >= len(row) - 1
        for line in cell.splitlines()[1:]
    )
