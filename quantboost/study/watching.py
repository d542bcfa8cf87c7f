"""The files that the user's code turns out to need while it fits: modules, and what it opens."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from quantboost import identity
from quantboost.user_code import is_installed, own_file

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")

FileHashes = dict[str, str | None]  # None for a file that was looked for, and is not there

# For each fit that is being watched: the files that any thread has opened since it began.
_watches: dict[object, set[str]] = {}
# Each file as a fit last read it. This is kept, since code may read one at its first fit only.
_as_read: FileHashes = {}
# By file: the import that loaded it, and its hash when that import was first seen.
_imports: dict[Path, tuple[object, str | None]] = {}


def _note_reading(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _watches:
        file, _, flags = arguments
        if not isinstance(file, int) and not flags & (os.O_WRONLY | os.O_RDWR):
            for opened in list(_watches.values()):
                opened.add(os.fsdecode(file))


@functools.cache
def _start_listening() -> None:
    sys.addaudithook(_note_reading)  # a hook cannot be removed, so it is added only when needed


@contextmanager
def watching_files() -> Iterator[FileHashes]:
    """Yield a dict that holds, once the block has ended, the hash of each file that it needed."""
    _start_listening()
    _loaded_modules()
    needed: FileHashes = {}
    watch = object()
    _watches[watch] = set()
    try:
        yield needed
    finally:
        opened = filter(_is_data, list(_watches.pop(watch)))
        read = {file: identity.file_digest(Path(file)) for file in opened}
        # A warning reads its source once and keeps it, which would look like stale data.
        _as_read.update({file: read[file] for file in read if not file.endswith(".py")})
    needed |= _as_read | read | _loaded_modules()


def _is_data(file: str) -> bool:
    return not (file.startswith(_SYSTEM_FOLDERS) or file.endswith(".pyc") or is_installed(file))


def _loaded_modules() -> FileHashes:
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
