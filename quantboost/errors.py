"""The errors that quantboost raises on purpose."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the user's data or settings. The message names the place and the remedy."""


class AuditError(RuntimeError):
    """A study looks ahead, so it was stopped."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or the list."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    shown = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
    return f"Choose from: {shown}." if names else "There is none to choose from."
