"""What the readers of every format do with a file's path."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quantboost.errors import InputError, at_place


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Require `path` to exist, and put it before any complaint raised within the block."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    with at_place(str(path)):
        yield


def is_gzipped(path: Path) -> bool:
    """Whether `path` ends in .gz, in any letter case."""
    return path.suffix.lower() == ".gz"
