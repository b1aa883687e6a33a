"""Grids of small panels, and bins and labels that fit in them."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from rsa_pyro.plots.style import new_figure


def panels(count: int, *, width: float, height: float, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels of about that size in inches."""
    columns = 2 if count == 4 else max(min(count, columns), 1)
    rows = max(math.ceil(count / columns), 1)
    figure = new_figure(max(width * columns, 4), height * rows + 0.4)
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def bin_edges(values: ArrayLike, count: int, *, trim: float = 0) -> np.ndarray:
    """Equal bins over the finite values, without the share `trim` at each end. A constant gets bins around it."""
    numbers = np.asarray(values)
    finite = numbers[np.isfinite(numbers)]
    low, high = np.quantile(finite, [trim, 1 - trim]) if finite.size else (0, 0)
    margin = 0 if high - low > 1e-9 * abs(high) else 0.05 * (abs(high) or 1)
    return np.linspace(low - margin, high + margin, count + 1)


def wrapped(text: object, width: int, lines: int = 3) -> str:
    spaced = str(text).replace("|", " | ")
    return "\n".join(textwrap.wrap(spaced, width, max_lines=lines, placeholder=" …"))
