"""Progress bars and tables in the terminal. Nothing that is printed is read as markup."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from rsa_pyro.report.cells import as_cells

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UNLIMITED_WIDTH = 10_000


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)


def say(text: str = "", *, style: str | None = None) -> None:
    """Print a line. It is never broken, so a path in it can be copied."""
    _console().print(_printable(text), style=style, soft_wrap=True)


def warn(text: str) -> None:
    _console(stderr=True).print(_printable(f"Warning: {text}"), style="yellow", soft_wrap=True)


def print_table(frame: pd.DataFrame, *, title: str | None = None, digits: int = 3) -> None:
    cells = as_cells(frame, digits)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, numeric in zip(cells.header, cells.numeric, strict=True):
        table.add_column(_printable(name), justify="right" if numeric else "left")
    for row in cells.rows:
        table.add_row(*map(_printable, row))
    console = _console()
    # Fitting a narrow window would cut digits off numbers.
    console.width = _UNLIMITED_WIDTH
    console.print()
    if title:
        say(title, style="bold")
    console.print(table)
    console.print()


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float, float], None]]:
    """Yield a `progress(description, done, total)` callback that draws one bar per description, on a terminal."""
    console = _console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    tasks: dict[str, TaskID] = {}
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4
    ) as bars:

        def progress(description: str, done: float, total: float) -> None:
            if description not in tasks:
                tasks[description] = bars.add_task(_printable(description))
            bars.update(tasks[description], completed=done, total=total)

        yield progress
