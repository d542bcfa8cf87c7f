"""How kernels are compiled.

Kernels release the GIL and never allocate: their callers hand them every array. That lets numba's
reference counting be switched off, whose atomic updates would make threads contend.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_PACKAGE = Path(__file__).parents[1]
# fastmath=True would also remove the NaN checks.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@functools.cache
def _kernel_sources_digest(subpackage: str) -> str:
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for folder in ("kernels", subpackage):
        for path in sorted((_PACKAGE / folder).rglob("*.py")):
            source = path.read_bytes()
            if b"quantboost.kernels.compiled" in source:
                digest.update(source)
    return digest.hexdigest()[:10]


def _compile_cached(function: Callable[..., Any], fastmath: set[str] | bool) -> Any:
    # numba's cache does not notice a changed callee in another file, but it does key on the name.
    function.__qualname__ += "_" + _kernel_sources_digest(function.__module__.split(".")[1])
    try:
        return numba.njit(cache=True, fastmath=fastmath, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(fastmath=fastmath, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk."""
    return _compile_cached(function, _FAST_MATH)


def exact_kernel(function: Callable[..., Any]) -> Any:
    """Like `kernel`, with the arithmetic left in the order written."""
    return _compile_cached(function, False)


def step(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It takes on its caller's arithmetic."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A `step` small enough to belong in its caller's loop."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
