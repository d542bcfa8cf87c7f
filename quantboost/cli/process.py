"""How a command's process answers Ctrl-C, and how many threads it starts."""

import functools
import importlib
import os
import signal
from collections.abc import Callable
from typing import Any


def in_a_prepared_process(command: Callable[..., None]) -> Callable[..., None]:
    """Make a `command` stop at once on Ctrl-C, and keep polars to any `jobs` that it is given.

    Python's own handler waits for native code to return, which a compiler or another library's
    fit may not do for minutes. So the system ends the process instead. That is safe, because each
    fit is kept as it finishes, and everything is written so as to survive a kill.
    """

    @functools.wraps(command)
    def prepared(**options: Any) -> None:
        jobs = options.get("jobs", -1)
        if 0 < jobs < (os.cpu_count() or 1):
            os.environ["POLARS_MAX_THREADS"] = str(jobs)  # read once, as polars is imported
        importlib.import_module("polars")  # which also takes Ctrl-C for itself
        handler = signal.getsignal(signal.SIGINT)
        if handler is not signal.SIG_IGN:  # as it is in a shell's background jobs
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            command(**options)
        finally:
            signal.signal(signal.SIGINT, handler)

    return prepared
