"""Writing files so that a reader never meets half of one, and damage to one shows."""

import errno
import hashlib
import io
import math
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quantboost.errors import StorageError

if TYPE_CHECKING:
    import polars as pl

# A file that is to be sealed holds this text wherever its format has room for a remark.
_SEAL_MARK = b"sealed-sha256:"
_DIGEST_LENGTH = 64
BLANK_SEAL = _SEAL_MARK.decode() + "0" * _DIGEST_LENGTH

_TEMPORARY = re.compile(r"\.quantboost-[0-9a-f]{32}")
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_failure(path: object, error: Exception) -> StorageError:
    """The message for an `error` that came up while writing to `path`."""
    # Libraries written in Rust give the system's words, but not its number.
    reasons = [os.strerror(code) for code in _OUT_OF_SPACE]
    for reason in reasons:
        if reason in str(error):
            return StorageError(
                f"{path} cannot be written: {reason}. Free some space on that disk, and run "
                "the command again."
            )
    cause = getattr(error, "strerror", None) or error
    return StorageError(
        f"{path} cannot be written: {cause}. Check that its folder is one that you may write "
        "to, or choose another."
    )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report any failure of the system within the block as a failure to write `path`."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        raise write_failure(path, error) from error


def temporary_path(folder: Path) -> Path:
    """An unused name in `folder`, which `is_temporary` recognises."""
    return folder / f".quantboost-{uuid.uuid4().hex}"


def is_temporary(path: Path) -> bool:
    """Whether `path` was named by `temporary_path`."""
    return bool(_TEMPORARY.fullmatch(path.name))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and move it into place if the block succeeds."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = temporary_path(path.parent)
        try:
            yield temporary
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)


def write_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace a file in one step.

    Args:
        path: The file. Its folder is made if need be.
        content: All of its bytes.
        durable: Wait for the disk, so that a power cut leaves it whole. A cache need not.
    """
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def sealed(content: bytes) -> bytes:
    """`content` with its last `BLANK_SEAL` filled in with the SHA-256 of all of it."""
    start = content.rindex(BLANK_SEAL.encode()) + len(_SEAL_MARK)
    digest = hashlib.sha256(content).hexdigest().encode()
    return content[:start] + digest + content[start + _DIGEST_LENGTH :]


def is_intact(content: bytes) -> bool:
    """Whether `content` has a seal, and is exactly as `sealed` returned it."""
    before, mark, after = content.rpartition(_SEAL_MARK)
    blank = before + BLANK_SEAL.encode() + after[_DIGEST_LENGTH:]
    return bool(mark) and sealed(blank) == content


def parquet_bytes(frame: "pl.DataFrame", metadata: dict[str, str] | None = None) -> bytes:
    """A `frame` as a Parquet file, with any `metadata` in its footer."""
    buffer = io.BytesIO()
    frame.write_parquet(buffer, metadata=metadata)
    return buffer.getvalue()


def as_json(value: Any) -> Any:
    """`value` in strict JSON's types: what is not a number becomes None, and a date text."""
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if hasattr(value, "tolist"):
        return as_json(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, str | int | float | None):
        return value
    return str(value)


def file_name(name: str) -> str:
    """A user's `name` as one safe part of a path."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name:
        return name
    return f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
