"""Does this signal really predict, and does it earn after costs?

The public names are listed in __init__.pyi, where type checkers and editors see them. Each is
imported when first used, so that `import quantboost` is instant.
"""

import ast
import importlib
from pathlib import Path
from typing import Any

from quantboost.version import __version__ as __version__

_HOMES = {
    name.name: node.module
    for node in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(node, ast.ImportFrom)
    for name in node.names
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'quantboost' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
