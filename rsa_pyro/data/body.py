"""Turn the rows under a header into categorical columns, holding each distinct text once."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count, islice

import numpy as np
import pandas as pd

from rsa_pyro.data.files import SHRINK, Sheet, check_cells
from rsa_pyro.data.location import ROW, locate
from rsa_pyro.data.memory import require_memory
from rsa_pyro.data.numbers import as_numbers
from rsa_pyro.data.text import clean
from rsa_pyro.errors import InputError

# Small batches stay in the processor's cache.
_ROWS_PER_BATCH = 500
_BATCHES_PER_CHECK = 50
_BYTES_PER_CELL = 12
_BYTES_PER_TEXT = 250
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def categorical(codes: np.ndarray, values: Iterable[object]) -> pd.Categorical:
    """`values[codes]` with text cleaned, and categories in order of first appearance."""
    cleaned = np.fromiter((clean(value) if isinstance(value, str) else value for value in values), dtype=object)
    merged, distinct = pd.factorize(cleaned)
    codes, used = pd.factorize(merged[codes])
    return pd.Categorical.from_codes(codes, pd.Index(distinct[used], tupleize_cols=False), validate=False)


def read_body(sheet: Sheet) -> pd.DataFrame:
    """The rows under the header, with the columns numbered from 0 and no empty row."""
    names, first_row = sheet.header.names, sheet.header.position + 2
    width = len(names)
    codes = [array("i") for _ in names]
    texts: list[dict[str, int]] = [defaultdict(count().__next__) for _ in names]
    n_rows = 0
    while batch := list(islice(sheet.rows, _ROWS_PER_BATCH)):
        if n_rows % (_ROWS_PER_BATCH * _BATCHES_PER_CHECK) == 0:
            check_cells(n_rows * width, sheet.source)
            needed = n_rows * width * _BYTES_PER_CELL + sum(map(len, texts)) * _BYTES_PER_TEXT
            require_memory(needed, f"Reading {sheet.source}", SHRINK)
        if set(map(len, batch)) != {width}:
            batch = [_to_width(row, sheet, number) for number, row in enumerate(batch, first_row + n_rows)]
        for cells, column_codes, column_texts in zip(zip(*batch, strict=True), codes, texts, strict=True):
            column_codes.extend(map(column_texts.__getitem__, cells))
        n_rows += len(batch)

    columns = [categorical(np.asarray(each), known) for each, known in zip(codes, texts, strict=True)]
    frame = pd.DataFrame(dict(enumerate(columns)), index=pd.RangeIndex(first_row, first_row + n_rows, name=ROW))
    frame.attrs = {"source": sheet.source, "separator": sheet.separator}
    is_blank = np.logical_and.reduce([column == "" for column in columns])
    # Files joined end to end repeat their header.
    is_header = np.logical_and.reduce([column == name for column, name in zip(columns, names, strict=True)])
    frame = without_rows(frame, is_blank | (is_header & (width > 1)))
    _refuse_totals(frame)
    return frame


def without_rows(frame: pd.DataFrame, unwanted: np.ndarray) -> pd.DataFrame:
    if not unwanted.any():
        return frame
    frame = frame[~unwanted].copy()
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.remove_unused_categories()
    return frame


def without_survey_headers(frame: pd.DataFrame) -> pd.DataFrame:
    """Under the names, a Qualtrics export has a row of question texts and, as CSV, a row of import ids."""
    headers = 0
    for number, row in enumerate(frame.head(2).itertuples(index=False), 1):
        cells = {cell for cell in row if isinstance(cell, str)}
        if {"Start Date", "Response ID"} <= cells or any(cell.startswith('{"ImportId":') for cell in cells):
            headers = number
    return without_rows(frame, np.arange(len(frame)) < headers)


def _to_width(row: Sequence[str], sheet: Sheet, number: int) -> list[str]:
    width = len(sheet.header.names)
    if extra := next(filter(clean, row[width:]), None):
        advice = f"Put quotes around a cell that holds {sheet.separator!r}, or name" if sheet.separator else "Name"
        raise InputError(
            f"{sheet.source}, row {number}: {extra!r} stands to the right of the {width} columns that row "
            f"{sheet.header.position + 1} names. {advice} the extra column."
        )
    if sheet.separator and len(row) == 1 and width > 2 and clean(row[0]):
        raise InputError(
            f"{sheet.source}, row {number}: {row[0][:80]!r} is one cell, where the table has {width} separated by "
            f"{sheet.separator!r}. Remove it if it is a note, or use the same separator throughout."
        )
    return [*row[:width], *[""] * (width - len(row))]


def _refuse_totals(frame: pd.DataFrame) -> None:
    """A last row of totals would count every trial twice. "total" can be a word in a study, so the sum must fit."""
    if len(frame) < 3 or not any(map(_TOTAL.fullmatch, frame.iloc[-1])):
        return
    for column in frame:
        try:
            numbers = as_numbers(frame, column, missing=True)
        except InputError:
            continue
        if numbers.iloc[-1] != 0 and np.isclose(numbers.iloc[-1], numbers.iloc[:-1].sum()):
            raise InputError(
                f"{locate(frame, frame.index[-1])} holds the totals of the rows above it. Remove that row."
            )
