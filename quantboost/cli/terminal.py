"""Printing. Names from users' files are shown as text, never as markup or control codes."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def printable(value: object) -> str:
    """A `value` as text, with any control code spelt out."""
    return "".join(
        char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in str(value)
    )


def say(message: object = "") -> None:
    """Print a `message`."""
    print(printable(message))


@contextmanager
def saying_warnings() -> Iterator[None]:
    """Print the block's warnings as plain sentences, once it has ended."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        say(warning.message)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under a `title` and a `header`. None is an empty cell."""
    table = Table(
        title=Text(printable(title), "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    for number, name in enumerate(header):
        table.add_column(
            Text(printable(name)), justify="right" if number else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable("" if cell is None else cell)) for cell in row))
    console = Console()
    console = console if console.is_terminal else Console(width=200)
    console.print(table)
