"""What the readers of every format do with a file's path."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from quantboost.errors import InputError, at_place

_GIB = 1 << 30
MAX_FILE_BYTES = 16 * _GIB

# How to open a compressed text file, by its suffix.
OPENERS: dict[str, Callable[..., IO[Any] | Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Require `path` to exist, and put it before any complaint raised within the block."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    with at_place(str(path)):
        yield


def suffix_of(path: Path) -> str:
    """The last suffix of a `path`, in lower case."""
    return path.suffix.lower()


def require_within_limit(n_bytes: int) -> None:
    """Refuse a text file, a workbook or an archive that holds `n_bytes`, if that is too many."""
    if n_bytes > MAX_FILE_BYTES:
        raise InputError(f"It holds more than {MAX_FILE_BYTES // _GIB} GiB. Convert it to Parquet.")
