"""Loading a function or a class that a study names as "file.py:name"."""

import functools
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from quantboost.errors import InputError, suggest

# Keeps a file named like a library apart from that library.
OWN_MODULE_PREFIX = "study_file_"
_INSTALLED_IN = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (
        *site.getsitepackages(),
        site.getusersitepackages(),
        sysconfig.get_path("stdlib"),
        os.path.dirname(__file__),
    )
)


@functools.cache
def is_installed(file: str) -> bool:
    """Whether a `file` is part of Python, of an installed package or of quantboost."""
    return file.startswith(_INSTALLED_IN) or os.path.realpath(file).startswith(_INSTALLED_IN)


def own_file(module: ModuleType | None) -> Path | None:
    """The source of a `module` that the user wrote, or None for any other."""
    # Not getattr, which would make a lazy module load itself.
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not isinstance(file, str) or is_installed(file):
        return None
    return Path(file)


def file_of(reference: str, folder: Path) -> Path:
    """The file that a `reference` such as "file.py:name" points to, starting from `folder`."""
    return (folder / reference.rpartition(":")[0]).absolute()


@contextmanager
def importing_beside(file: Path | None) -> Iterator[None]:
    """Let code import the modules beside `file`, if there is one, and forget them afterwards.

    So the next block reads them afresh, and another folder may have modules of the same names.
    """
    if file is None:
        yield
        return
    folder = str(file.parent)
    known_modules = set(sys.modules)
    wrote_no_bytecode = sys.dont_write_bytecode
    # Last on the path, so that a file named like a library does not take its place.
    sys.path.append(folder)
    sys.path_importer_cache.pop(folder, None)
    # Cached bytecode can outlive an edit made within the same second.
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_no_bytecode
        new = set(sys.modules) - known_modules
        # Found before any is removed, since a package finds its path through its parent.
        beside = [name for name in new if _lies_within(sys.modules[name], file.parent)]
        for name in beside:
            del sys.modules[name]
        # The user may have put this folder on the path too, earlier than ours.
        ours = max(place for place, each in enumerate(sys.path) if each == folder)
        del sys.path[ours]


def _lies_within(module: ModuleType, folder: Path) -> bool:
    """Whether a module is the user's, from `folder`. A package without __init__.py has no file."""
    if file := own_file(module):
        return file.is_relative_to(folder)
    paths = vars(module).get("__path__", []) if isinstance(module, ModuleType) else []
    return any(Path(path).is_relative_to(folder) and not is_installed(path) for path in paths)


def load(reference: str, folder: Path) -> Any:
    """Run a file from its source, and return one of the things that it defines.

    Neither it nor the modules beside it stay importable. cloudpickle therefore saves their code
    itself, and a fitted model opens on any machine.

    Args:
        reference: "file.py:name".
        folder: What a relative path starts from.
    """
    path = file_of(reference, folder)
    name = reference.rpartition(":")[2]
    if path.suffix != ".py" or not path.is_file():
        raise InputError(
            f"{reference!r} names no Python file in {folder.absolute()}. Write it as "
            "'file.py:name'."
        )
    module = ModuleType(f"{OWN_MODULE_PREFIX}{path.stem.replace('.', '_')}")
    module.__file__ = str(path)
    with importing_beside(path):
        sys.modules[module.__name__] = module  # dataclasses look their module up
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except Exception as error:
            raise InputError(f"Loading {reference} raised {error!r}.") from error
        finally:
            sys.modules.pop(module.__name__, None)
    if name not in vars(module):
        defined = [each for each, value in vars(module).items() if callable(value)]
        raise InputError(f"{path} defines no {name!r}. {suggest(name, defined)}")
    return vars(module)[name]
