"""The one table reader: CSV, TSV, xlsx or a DataFrame in, a checked DataFrame out."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from rsa_pyro.data.body import categorical, read_body, without_rows, without_survey_headers
from rsa_pyro.data.files import open_sheet
from rsa_pyro.data.location import ROW, locate, source_name
from rsa_pyro.data.numbers import as_counts, as_numbers, is_missing, refuse
from rsa_pyro.data.text import clean, name_key
from rsa_pyro.errors import InputError, suggest

__all__ = [
    "MAPPED",
    "TableSource",
    "as_counts",
    "as_numbers",
    "find_column",
    "is_missing",
    "locate",
    "read_table",
    "refuse",
    "source_name",
]

MAPPED = "mapped"
"""The entry of a frame's `attrs` that lists the names which the user gave to columns."""
TableSource: TypeAlias = str | PathLike[str] | pd.DataFrame


def read_table(
    source: TableSource,
    *,
    columns: Mapping[str, str] | None = None,
    required: Collection[str] = (),
    optional: Collection[str] = (),
    numbers: Collection[str] = (),
    counts: Collection[str] = (),
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table as people save it. Cells stay text (categoricals, "" when empty) unless asked for as numbers.

    The index is the row's number in the file, and `attrs["source"]` the file's name. A DataFrame is not changed, and
    keeps its index and its numeric columns. Names are matched whatever their case and spacing, and come back as
    spelled here. Other columns are kept.

    Args:
        source: a CSV, TSV or xlsx file, or a DataFrame.
        columns: our name for a column and the table's own, as in `{"response": "answer"}`.
        required: columns that must be there.
        optional: columns that may be there.
        numbers: columns to read as finite numbers, if they are there.
        counts: columns to read as whole numbers of 0 or more, if they are there.
        sheet: the sheet to read, for a workbook that has several tables.
    """
    wanted = {name: name for name in (*required, *optional, *numbers, *counts)} | dict(columns or {})
    if isinstance(source, pd.DataFrame):
        names, frame = _from_frame(source)
    elif isinstance(source, str | PathLike):
        opened = open_sheet(Path(source).expanduser(), list(wanted.values()), sheet)
        names, frame = list(opened.header.names), read_body(opened)
    else:
        raise InputError(f"A table must be a file's path or a pandas DataFrame, not a {type(source).__name__}.")
    frame = _with_names(without_survey_headers(frame), names, wanted, needed={*required, *(columns or {})})
    if columns:
        frame.attrs[MAPPED] = (*frame.attrs.get(MAPPED, ()), *columns)
    if not len(frame):
        raise InputError(f"{source_name(frame)} has no rows of data under its column names.")
    for name in (*numbers, *counts):
        if name in frame:
            frame[name] = (as_counts if name in counts else as_numbers)(frame, name).to_numpy()
    return frame


def find_column(frame: pd.DataFrame, name: str) -> Hashable | None:
    """The table's own spelling of a column's name, or None if it has no such column."""
    position = _position(name, list(frame.columns), source_name(frame))
    return None if position is None else frame.columns[position]


def _position(name: str, names: Sequence[Hashable], source: str) -> int | None:
    alike = [at for at, other in enumerate(names) if name_key(other) == name_key(name)]
    matches = [at for at in alike if names[at] == name] or alike
    if len(matches) > 1:
        places = " and ".join(str(at + 1) for at in matches)
        raise InputError(f"{source}: columns {places} are each named {name!r}. Rename or remove all but one.")
    return matches[0] if matches else None


def _with_names(
    frame: pd.DataFrame, names: Sequence[Hashable], wanted: Mapping[str, str], needed: Collection[str]
) -> pd.DataFrame:
    """Name the numbered columns: ours by our spelling, and the rest by the table's."""
    source = source_name(frame)
    found = {ours: at for ours, theirs in wanted.items() if (at := _position(theirs, names, source)) is not None}
    # A column that is mapped to one name no longer answers to its own.
    mapped = {at for ours, at in found.items() if wanted[ours] != ours}
    found = {ours: at for ours, at in found.items() if wanted[ours] != ours or at not in mapped}
    if absent := [theirs for ours, theirs in wanted.items() if ours in needed and ours not in found]:
        listed = ", ".join(repr(str(name)[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
        unused = [name for at, name in enumerate(names) if name != "" and at not in found.values()]
        hint = suggest(absent[0], unused)
        raise InputError(
            f"{source} has no column {' or '.join(map(repr, absent))}; its columns are {listed}. "
            f"{hint + ' ' if hint.endswith('?') else ''}Add or rename the column, or map the name to one of these."
        )
    positions: dict[Hashable, int] = dict(found.items())
    uses = Counter([*found, *(name for at, name in enumerate(names) if at not in found.values())])
    for at, name in enumerate(names):
        if at not in found.values() and (name != "" or (frame[at] != "").any()):
            # Neither of two columns with one name may pass for the only one.
            positions[name if name != "" and uses[name] == 1 else f"{name} (column {at + 1})".strip()] = at
    in_order = sorted(positions, key=positions.__getitem__)
    return frame[[positions[name] for name in in_order]].set_axis(in_order, axis="columns")


def _from_frame(given: pd.DataFrame) -> tuple[list[Hashable], pd.DataFrame]:
    # Named levels, as `groupby` leaves them, are data. The row numbers of a table read earlier are not.
    levels = [name for name in given.index.names if name is not None and name not in given]
    if levels and not (levels == [ROW] and "source" in given.attrs):
        given = given.reset_index(levels)
    columns = [_tidy(column) for _, column in given.items()]
    frame = pd.DataFrame(dict(enumerate(columns)), index=given.index)
    frame.attrs = dict(given.attrs)
    is_blank = np.ones(len(frame), dtype=bool)
    for column in columns:
        is_blank &= column == "" if isinstance(column, pd.Categorical) else pd.isna(column)
    return [clean(name) if isinstance(name, str) else name for name in given.columns], without_rows(frame, is_blank)


def _tidy(column: pd.Series) -> pd.api.extensions.ExtensionArray:
    if column.dtype.kind not in "OU":
        return column.array
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # Cells that are lists or arrays.
        return column.array
    # A missing value has the code -1, which picks the last.
    return categorical(codes, [*values, ""])
