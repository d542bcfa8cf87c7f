"""Noticing when a kernel has to be compiled, which takes long enough to need saying."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from numba.core import event


def when_compiling(notify: Callable[[], None]) -> AbstractContextManager[object]:
    """Within this context, `notify` is called each time that a compilation starts."""

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            notify()

        def on_end(self, _: object) -> None:
            pass

    return event.install_listener("numba:compile", Listener())
