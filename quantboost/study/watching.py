"""The files that the user's code turns out to need while it fits: modules, and what it opens."""

import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from quantboost import identity
from quantboost.user_code import is_installed, own_file

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")

_this_thread = threading.local()
# Kept for the whole process, since code may read a file at its first fit only.
_opened: set[str] = set()
# By file: the import that loaded it, and its hash when that import was first seen.
_imports: dict[Path, tuple[object, str | None]] = {}


def _note_reading(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and getattr(_this_thread, "is_watched", False):
        file, _, flags = arguments
        if not isinstance(file, int) and not flags & (os.O_WRONLY | os.O_RDWR):
            _opened.add(os.fsdecode(file))


@functools.cache
def _start_listening() -> None:
    sys.addaudithook(_note_reading)  # a hook cannot be removed, so it is added only when needed


@contextmanager
def watching_files() -> Iterator[dict[str, str]]:
    """Yield a dict that holds, once the block has ended, the hash of each file that it needed."""
    _start_listening()
    _loaded_modules()
    needed: dict[str, str] = {}
    _this_thread.is_watched = True
    try:
        yield needed
    finally:
        _this_thread.is_watched = False
    read = {file: identity.file_digest(Path(file)) for file in list(_opened) if _is_data(file)}
    for file, digest in (read | _loaded_modules()).items():
        if digest is not None:
            needed[file] = digest


def _is_data(file: str) -> bool:
    return not (file.startswith(_SYSTEM_FOLDERS) or file.endswith(".pyc") or is_installed(file))


def _loaded_modules() -> dict[str, str | None]:
    """The hash of each module of the user's as it was loaded, whatever has been edited since."""
    digests = {}
    for name, module in list(sys.modules.items()):
        file = own_file(module)
        if file is None or name in ("__main__", "__mp_main__"):
            continue
        specification = vars(module).get("__spec__")  # each import or reload makes a new one
        if file not in _imports or _imports[file][0] is not specification:
            _imports[file] = specification, identity.file_digest(file)
        digests[str(file)] = _imports[file][1]
    return digests
