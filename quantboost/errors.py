"""The errors that quantboost raises on purpose."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MOST_NAMES_LISTED = 20


class InputError(ValueError):
    """A mistake in the user's data or settings. The message names the place and the remedy."""


class StorageError(InputError, OSError):
    """A saved file is damaged, or cannot be written. The message names it and the remedy."""


class ActionsError(InputError):
    """A mistake in the table of splits and dividends, rather than in the prices."""


class UniverseError(InputError):
    """A mistake in the table of membership spells, rather than in the prices."""


class AuditError(RuntimeError):
    """A study looks ahead, so it was stopped."""


@contextmanager
def at_place(place: str) -> Iterator[None]:
    """Put a `place`, such as "models.ridge", before any `InputError` raised within the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from error


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown `name`: the nearest of the `known`, or their list."""
    names = list(known)
    if not names:
        return "There is none to choose from."
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    shown = ", ".join(map(repr, names[:_MOST_NAMES_LISTED]))
    if len(names) > _MOST_NAMES_LISTED:
        shown += ", ..."
    return f"Choose from: {shown}."
