"""Grids of small panels, and labels that fit in them."""

import math
import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsa_pyro.plots.style import new_figure


def panels(count: int, *, width: float, height: float, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels of about that size in inches."""
    columns = 2 if count == 4 else max(min(count, columns), 1)
    rows = max(math.ceil(count / columns), 1)
    figure = new_figure(max(width * columns, 4), height * rows + 0.4)
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def wrapped(text: object, width: int, lines: int = 3) -> str:
    spaced = str(text).replace("|", " | ")
    return "\n".join(textwrap.wrap(spaced, width, max_lines=lines, placeholder=" …"))
