"""Matching the cells of a column with the values of a variable."""

from collections import Counter
from collections.abc import Hashable
from numbers import Real
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd

from rsa_pyro.core.variable import ABSENT, Variable, as_label, show
from rsa_pyro.data.table import as_numbers, refuse
from rsa_pyro.data.text import name_key
from rsa_pyro.errors import suggest


def factorize(column: pd.Series, *, use_na_sentinel: bool = True) -> tuple[np.ndarray, pd.Index]:
    """As pandas's. Cells that it cannot hash, such as sets and lists, stand as the text that their label prints as."""
    try:
        return pd.factorize(column, use_na_sentinel=use_na_sentinel)
    except TypeError:
        texts = column.map(lambda cell: show(as_label(cell)), na_action="ignore")
        return pd.factorize(texts, use_na_sentinel=use_na_sentinel)


def label_positions(
    frame: pd.DataFrame, column: Hashable, variable: Variable, contexts: np.ndarray | None
) -> np.ndarray:
    """Each row's position on the variable's axis. `contexts` are the rows' positions in the variable it lies within."""
    numeric = _is_numeric(variable)
    codes, cells = factorize(as_numbers(frame, column) if numeric else frame[column], use_na_sentinel=False)
    values = _values(list(cells), variable)
    if unknown := [code for code, value in enumerate(values) if value is None]:
        cell = cells[unknown[0]]
        hint = "Fill it in, or remove the row." if cell == "" or cell != cell else suggest(cell, variable.values)
        if numeric:  # A number that is spelled alike is another condition, and no typo.
            hint = f"Add it to that Variable, which has {shorten(', '.join(map(show, variable.values)), 80)}."
        refuse(frame, column, codes == unknown[0], f"is not a value of {variable.name!r}. {hint}")
    if contexts is None:
        return np.array([variable.index(value) for value in values])[codes]
    pair_of_row, pairs = pd.factorize(contexts * len(values) + codes)
    located = np.array([variable.index(values[pair % len(values)], pair // len(values)) for pair in pairs])
    if (absent := located[pair_of_row] == ABSENT).any():
        options = variable.tallies[contexts[absent.argmax()]]
        refuse(frame, column, absent, f"is not an option in this trial. Choose from {', '.join(map(show, options))}.")
    return located[pair_of_row]


def named_values(cells: list[Any], variable: Variable) -> list[Any]:
    """The value that each cell could stand for, or None. Nothing is refused."""
    if _is_numeric(variable):
        texts = np.array([show(cell).replace(",", ".") for cell in cells], dtype=object)
        cells = pd.to_numeric(texts, errors="coerce").tolist()
    return _values(cells, variable)


def _is_numeric(variable: Variable) -> bool:
    return all(isinstance(value, Real) and not isinstance(value, bool) for value in variable.values)


def _values(cells: list[Any], variable: Variable) -> list[Any]:
    """Letter case and spacing are forgiven, unless they tell two of the variable's values apart."""
    exact = [variable.find(cell) for cell in cells]
    if all(value is not None for value in exact):
        return exact
    keys = [name_key(show(value)) for value in variable.values]
    uses = Counter(keys)
    loose = {key: value for key, value in zip(keys, variable.values, strict=True) if uses[key] == 1}
    return [
        loose.get(name_key(show(cell))) if value is None and not pd.isna(cell) else value
        for cell, value in zip(cells, exact, strict=True)
    ]


def require_one_spelling(frame: pd.DataFrame, column: Hashable) -> None:
    """Where the data alone name the groups, p1 and P1 may be one person or two. Single letters are taken as two."""
    codes, cells = factorize(frame[column])
    first: dict[str, str] = {}
    for code, cell in enumerate(cells if cells.dtype.kind == "O" else ()):
        if len(text := show(cell)) > 1 and (other := first.setdefault(name_key(text), text)) != text:
            complaint = (
                f"differs from {other!r} in letter case or spacing alone. "
                "Spell them alike if they are the same, and less alike if not."
            )
            refuse(frame, column, codes == code, complaint)


def label_texts(variable: Variable, positions: np.ndarray, contexts: np.ndarray | None) -> np.ndarray:
    """The printed labels at these positions; None in padding."""
    texts = np.frompyfunc(lambda label: None if label is None else show(label), 1, 1)(variable.lookup.labels)
    return texts[positions] if contexts is None else texts[positions, contexts]


def distinct(*columns: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of some columns in sorted order. Gives each row's number and each number's first row.

    Sorting makes a fit independent of the order of the rows.
    """
    codes = np.zeros(size, dtype=np.int64)
    for column in columns:
        own, values = pd.factorize(column, sort=True)
        codes, _ = pd.factorize(codes * len(values) + own, sort=True)
    first = np.zeros(codes.max(initial=-1) + 1, dtype=np.int64)
    first[codes[::-1]] = np.arange(size)[::-1]
    return codes, first
