"""Tables as pandas and xarray objects, as text and as figures."""

from __future__ import annotations

import html
import shutil
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from rsa_pyro.core import axes
from rsa_pyro.core.axes import Axes
from rsa_pyro.core.variable import Variable, show
from rsa_pyro.data.memory import require_memory
from rsa_pyro.errors import ModelError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

_MOST_ROWS = 30
_MOST_COLUMNS = 16
_MOST_ROWS_PLOTTED = 2_000
_GAP = "…"
_DEAD = "–"


class _Pivot(NamedTuple):
    frame: pd.DataFrame
    """Labelled with text, and NaN where a context lacks the column's value."""
    dead: np.ndarray
    """The rows that belong to an input with no option."""
    rows: int
    """How many there were before any were left out."""


class Displayable:
    name: str
    variables: Axes
    over: Axes = ()
    """The variables over which the entries sum to 1, if any."""

    @property
    def tensor(self) -> torch.Tensor:
        raise NotImplementedError

    @property
    def heading(self) -> str:
        return f"{type(self).__name__}({axes.names(self.variables)})"

    def _values(self) -> tuple[np.ndarray, Axes]:
        """The entries and their axes, with a numbered variable for each batch dimension."""
        values = self.tensor.detach().cpu().numpy()
        sizes = values.shape[len(self.variables) :]
        names = ["batch"] if len(sizes) == 1 else [f"batch_{dim}" for dim in range(len(sizes))]
        batch = [Variable(self._unused(name), range(size)) for name, size in zip(names, sizes, strict=True)]
        return values, (*self.variables, *batch)

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}_") if any(variable.name == name for variable in self.variables) else name

    def to_frame(self) -> pd.DataFrame:
        """A tidy data frame: a column for each variable and batch dimension, and the entry in `value`.

        If a variable has that name, the entry is in `value_`.
        """
        import pandas as pd

        values, variables = self._values()
        require_memory(
            values.size * 24 * (len(variables) + 1), f"A data frame of {values.size:,} rows", "Take a marginal first."
        )
        at = _positions(variables, np.flatnonzero(~axes.padding(variables)))
        columns = {variable.name: _labels(variable, at) for variable in variables}
        return pd.DataFrame({**columns, self._unused("value"): values[tuple(at.values())].ravel()}).infer_objects()

    def to_xarray(self) -> xr.DataArray:
        """A labelled array. A variable `within` contexts gets all its values, and NaN where a context lacks one."""
        import pandas as pd
        import xarray as xr

        values, variables = self._values()
        everywhere = tuple(variable.everywhere for variable in variables)
        axes.require_room(everywhere, owner=self.heading)
        if everywhere != variables:
            at = _positions(variables, np.flatnonzero(~axes.padding(variables)))
            moved = [np.frompyfunc(v.everywhere.index, 1, 1)(_labels(v, at)).astype(int) for v in variables]
            entries, values = values[tuple(at.values())], np.full([v.size for v in everywhere], np.nan, values.dtype)
            values[tuple(moved)] = entries
        coordinates = {v.name: pd.Series(v.lookup.labels, dtype=object).infer_objects().to_numpy() for v in everywhere}
        return xr.DataArray(values.copy(), coords=coordinates, dims=list(coordinates), name=self.heading)

    def plot(self) -> Figure:
        """Bars or lines for a few rows, and a heat map for more."""
        from rsa_pyro.plots.tables import plot_table

        across = self._across()
        frame, dead, rows = self._pivot(across, _MOST_ROWS_PLOTTED)
        if rows > _MOST_ROWS_PLOTTED:
            raise ModelError(f"{self.heading} has {rows:,} rows, too many to plot. Fix or sum out a variable first.")
        frame.loc[dead] = np.nan
        if across and not across.within and all(type(value) in (int, float) for value in across.values):
            frame = frame.set_axis(across.values, axis=1).rename_axis(columns=across.name)
        return plot_table(frame, self.heading, "probability" if self.over else "value")

    def _across(self) -> Variable | None:
        """The variable whose values make the columns."""
        contexts = [variable.within for variable in self.variables]
        return next((v for v in reversed((*self.variables, *self.over)) if v not in contexts), None)

    def _pivot(self, across: Variable | None, most_rows: int) -> _Pivot:
        import pandas as pd

        values, variables = self._values()
        contexts = [variable.within for variable in variables]
        others = [variable for variable in variables if variable != across]
        down = tuple(sorted(others, key=lambda v: (v in self.variables, v in self.over, v not in contexts)))
        real = np.flatnonzero(~axes.padding(down))
        at = _positions(down, real[_ends(len(real), most_rows)])
        shown = min(len(real), most_rows)

        def rows_of(array: np.ndarray) -> np.ndarray:
            index = [np.arange(v.size) if v == across else at[v][:, None] for v in variables]
            return np.broadcast_to(array, values.shape)[tuple(index)].reshape(shown, -1)

        totals = values.sum(tuple(variables.index(variable) for variable in self.over), keepdims=True)
        dead = (rows_of(totals)[:, 0] == 0) & bool(self.over)
        block = rows_of(values)
        if across and across.within:
            spread = np.full((shown, len(across)), np.nan)
            for row, context in enumerate(at[across.within]):
                own = [across.everywhere.index(label) for label in across.tallies[context]]
                spread[row, own] = block[row, : len(own)]
            block = spread
        levels = [[_text(label) for label in _labels(variable, at)] for variable in down]
        index = pd.MultiIndex.from_arrays(levels or [[""]], names=[_text(v.name) for v in down] or None)
        columns = pd.Index(map(_text, across.values), name=_text(across.name)) if across else [""]
        return _Pivot(pd.DataFrame(block, index, columns, copy=True), dead, len(real))

    def _cells(self, most_columns: int) -> tuple[pd.DataFrame, list[str]]:
        """What is printed, and the notes beneath it."""
        import pandas as pd

        across = self._across()
        if across and (self.tensor.ndim == 1 or (across.within and len(across) > most_columns)):
            across = None
        frame, dead, rows = self._pivot(across, _MOST_ROWS)
        columns = frame.shape[1]
        cells = frame.iloc[:, _ends(columns, most_columns)].map(lambda value: _number(value, bool(self.over)))
        if across and across.within:
            cells = cells.replace("nan", "")
        cells = cells.mask(dead[:, None] & (cells != ""), _DEAD)
        notes = [f"{_DEAD} no answer: every value of {axes.names(self.over)} is impossible"] if dead.any() else []
        if columns > most_columns:
            cells.insert(most_columns // 2, _GAP, _GAP, allow_duplicates=True)
        if rows > _MOST_ROWS:
            gap = pd.DataFrame(_GAP, pd.MultiIndex.from_tuples([[_GAP] * cells.index.nlevels]), cells.columns)
            gap.index.names = cells.index.names
            cells = pd.concat([cells[: _MOST_ROWS // 2], gap, cells[_MOST_ROWS // 2 :]])
        if rows > _MOST_ROWS or columns > most_columns:
            notes.append(f"{rows:,} × {columns:,} entries in all; .to_frame() has every one")
        return cells, notes

    def __repr__(self) -> str:
        tensor = self.tensor
        if torch.func.debug_unwrap(tensor) is not tensor:  # Under vmap there are no entries to read.
            return self.heading
        if not tensor.ndim:
            return f"{type(self).__name__}({float(tensor.detach()):.6g})"
        width = shutil.get_terminal_size((120, 0)).columns
        for most_columns in range(_MOST_COLUMNS, 0, -2):
            cells, notes = self._cells(most_columns)
            lines = [line.rstrip() for line in cells.to_string().splitlines() if line.strip()]
            if max(map(len, lines)) <= width:
                break
        return "\n".join([_text(self.heading), *lines, *notes])

    def _repr_html_(self) -> str:
        cells, notes = self._cells(_MOST_COLUMNS)
        below = "".join(f"<div><small>{html.escape(note)}</small></div>" for note in notes)
        # The classes keep a notebook from reading dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self.heading)}</b>'
            f"{cells.to_html(border=0)}{below}</div>"
        )


def _positions(variables: Axes, flat: np.ndarray) -> dict[Variable, np.ndarray]:
    positions = np.unravel_index(flat, [variable.size for variable in variables]) if variables else ()
    return dict(zip(variables, positions, strict=True))


def _labels(variable: Variable, at: dict[Variable, np.ndarray]) -> np.ndarray:
    return variable.lookup.labels[tuple(at[axis] for axis in variable.lookup.variables)]


def _ends(length: int, most: int) -> np.ndarray:
    return np.arange(length) if length <= most else np.r_[: most // 2, length - most // 2 : length]


def _text(label: Any) -> str:
    text = show(label)
    return text if text.isprintable() else repr(text)


def _number(value: float, is_probability: bool) -> str:
    """Only an exact zero prints as 0, since false and unlikely are different things."""
    if value == 0:
        return "0"
    if is_probability:
        return f"{value:.4f}" if value >= 5e-5 else f"{value:.0e}"
    return f"{value:.5g}"
