"""Find the row of column names among a file's first rows, and the separator that makes them a table."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from rsa_pyro.data.text import clean, name_key

ROWS_SEARCHED = 200
_NUMERIC = re.compile(r"[+-]?[\d.,]*\d")

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    position: int
    # How many of the expected names it holds.
    n_known: int
    # Without the empty cells at its end.
    names: list[str]


def find_header(rows: Rows, expected: Collection[str]) -> Header | None:
    """The row with the most expected names, or else the first that is as full as the data. None if all are empty."""
    filled = {at: cells for at, row in enumerate(rows) if (cells := _filled_cells(row))}
    if not filled:
        return None
    keys = set(map(name_key, expected))
    spelled = {at: set(map(name_key, cells.values())) for at, cells in filled.items()}
    n_known = {at: len(keys & names) for at, names in spelled.items()}
    position = _first_full_row(filled)
    # A single match may be a title's word or a response, so it does not outweigh the table's shape.
    if max(n_known.values()) > max(n_known[position], 1):
        position = max(n_known, key=n_known.__getitem__)
    # Where two tables are stacked, the first must not pass for a title.
    position = next((at for at in filled if at < position - 1 and len(spelled[at] & spelled[position]) > 1), position)
    cells = filled[position]
    return Header(position, n_known[position], [cells.get(column, "") for column in range(max(cells) + 1)])


def _filled_cells(row: Sequence[str]) -> dict[int, str]:
    return {column: text for column, text in enumerate(map(clean, row)) if text}


def _first_full_row(filled: Mapping[int, Mapping[int, str]]) -> int:
    positions = list(filled)
    data = [filled[at] for at in positions[len(positions) // 2 :]]
    usual = {column for column, n in Counter(column for row in data for column in row).items() if 2 * n > len(data)}
    first = next((rank for rank, at in enumerate(positions) if usual <= filled[at].keys()), 0)
    # A header with an unnamed column, such as R's row names, is less full than the data under it.
    if first and len(filled[positions[first - 1]]) > max(len(usual) / 2, 1):
        below = {cell for at in positions[first + 1 :] for cell in filled[at].items()}
        if any(cell in below or _NUMERIC.fullmatch(cell[1]) for cell in filled[positions[first]].items()):
            first -= 1
    return positions[first]


def table_score(rows: Rows, header: Header) -> tuple[int, ...]:
    """Higher for the separator that splits more of the rows, and splits them evenly."""
    known = header.n_known if header.n_known > 1 else 0
    # One column of decimal commas splits evenly too, under a header of digits.
    if header.position and all(map(_NUMERIC.fullmatch, header.names)):
        return (known, -1)
    if len(header.names) == 1:
        return (known, 0, -sum(len(row) > 1 for row in rows))
    widths = [len(row) for row in rows[header.position :] if _filled_cells(row)]
    return (known, sum(1 if width > 1 else -1 for width in widths), widths.count(widths[0]), len(header.names))
