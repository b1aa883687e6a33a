"""How a DataFrame reads as text, the same in the terminal and on a page."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype, is_float, is_scalar


@dataclass(frozen=True)
class Cells:
    header: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """An index that has a name or labels is content; a bare numbering is not."""
    is_numbering = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    return frame if is_numbering else frame.rename_axis(_names(frame.index)).reset_index(allow_duplicates=True)


def _names(index: pd.Index) -> list[object]:
    return ["" if name is None else name for name in index.names]


def _cell_text(value: Any, digits: int) -> str:
    if is_scalar(value) and pd.isna(value):
        return ""
    if not is_float(value):
        return str(value)
    number = float(value)
    if not isfinite(number) or 0 < abs(number) < 10**-digits or abs(number) >= 1e12:
        return f"{number:.2g}"
    return f"{number:.{digits}f}"


def _column_text(column: pd.Series, digits: int) -> list[str]:
    if column.dtype.kind == "f":
        present = column.dropna()
        if ((present % 1 == 0) | (present.abs() >= 1000)).all() and (present.abs() >= 2).any():
            digits = 0 if (present % 1 == 0).all() else 1
    return [_cell_text(value, digits) for value in column]


def as_cells(frame: pd.DataFrame, digits: int = 3) -> Cells:
    frame = with_index_as_columns(frame)
    columns = [column for _, column in frame.items()]
    return Cells(
        header=[" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns],
        numeric=[infer_dtype(column) in ("integer", "floating", "mixed-integer-float") for column in columns],
        rows=list(zip(*(_column_text(column, digits) for column in columns), strict=True)),
    )
