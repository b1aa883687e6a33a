"""Reading a table's entries from a pandas Series or DataFrame."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rsa_pyro.core import axes
from rsa_pyro.core.axes import Axes
from rsa_pyro.core.variable import Variable
from rsa_pyro.errors import ModelError

if TYPE_CHECKING:
    import pandas as pd


def is_pandas(source: Any) -> bool:
    return hasattr(source, "iloc")


def as_mapping(frame: pd.DataFrame | pd.Series, variables: Axes, owner: str) -> dict[Any, Any]:
    """The entries by label, or by tuple of labels."""
    names = [variable.name for variable in variables]
    if frame.ndim == 1:
        series = frame
    elif len(set(frame.columns) - set(names)) == 1 and set(names) <= {*frame.columns, *frame.index.names}:
        series = frame.reset_index([n for n in names if n not in frame.columns]).set_index(names).iloc[:, 0]
    elif len(variables) == 1 and len(frame.columns) == 1:
        series = frame.iloc[:, 0]
    elif len(variables) == 2 and not set(names) <= set(frame.columns):
        # A blank cell of a wide frame is a gap, which `default` may fill.
        series = _oriented(frame, *variables, owner).stack().dropna()
    else:
        raise ModelError(
            f"{owner}: the data frame needs the columns {axes.names(variables)} and exactly one more, holding the "
            f"numbers; it has {', '.join(map(str, frame.columns))}. Select those columns."
        )
    if len(names) > 1 and set(series.index.names) == set(names):
        series = series.reorder_levels(names)
    if series.index.has_duplicates:
        twice = series.index[series.index.duplicated()][0]
        raise ModelError(f"{owner}: {twice!r} has several rows. Average them first, as with groupby(...).mean().")
    return dict(series.items())


def _oriented(frame: pd.DataFrame, first: Variable, second: Variable, owner: str) -> pd.DataFrame:
    """A wide frame with the first variable down its rows."""
    for variable in (first, second):
        if variable.name in frame.columns:
            frame = frame.set_index(variable.name)
    if frame.index.name == first.name or frame.columns.name == second.name:
        return frame
    if frame.index.name == second.name or frame.columns.name == first.name:
        return frame.T
    as_is = _unknown(first, frame.index) + _unknown(second, frame.columns)
    turned = _unknown(second, frame.index) + _unknown(first, frame.columns)
    if as_is == turned == 0 and not frame.equals(frame.T):
        raise ModelError(
            f"{owner}: the data frame's rows could be {first.name!r} or {second.name!r}, since the labels fit both. "
            f"Say which, as with frame.rename_axis({first.name!r})."
        )
    return frame.T if turned < as_is else frame


def _unknown(variable: Variable, labels: Iterable[Any]) -> int:
    return sum(variable.find(label) is None for label in labels)
