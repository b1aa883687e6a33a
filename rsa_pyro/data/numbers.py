"""Read a column of text as numbers, with a decimal point or comma, and refuse what could mean two things."""

import re
from collections.abc import Collection, Hashable, Sequence
from math import nan

import numpy as np
import pandas as pd

from rsa_pyro.data.location import locate, source_name
from rsa_pyro.data.text import clean, name_key
from rsa_pyro.errors import InputError, suggest

_UNGROUPED = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[., '’])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
_PLAIN_SIGNS = str.maketrans("−－．，", "--.,")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
# Beyond this, a float no longer holds every whole number.
_LARGEST_COUNT = 2**53


def as_numbers(frame: pd.DataFrame, column: Hashable, *, missing: bool = False) -> pd.Series:
    """The column as finite floats. With `missing`, an empty or `NA` cell becomes NaN instead of being refused."""
    return _parse(frame, column, missing=missing, whole=False)


def as_counts(frame: pd.DataFrame, column: Hashable) -> pd.Series:
    """The column as whole numbers of 0 or more."""
    numbers = _parse(frame, column, missing=False, whole=True)
    refuse(frame, column, (numbers < 0) | (numbers % 1 != 0), "is not a count. Give a whole number of 0 or more.")
    refuse(frame, column, numbers > _LARGEST_COUNT, "is too large to be a count. Correct it.")
    return numbers.astype("int64")


def refuse(frame: pd.DataFrame, column: Hashable, is_wrong: np.ndarray | pd.Series, complaint: str) -> None:
    """If any row is wrong, raise for the first: `trials.csv, row 7, column 'count': 'many' <complaint>`."""
    if len(wrong := np.flatnonzero(is_wrong)):
        value = frame[column].iloc[wrong[0]]
        shown = "an empty cell" if pd.isna(value) or value == "" else repr(_as_written(value)[:80])
        others = f" ({len(wrong):,} rows have this fault.)" if len(wrong) > 1 else ""
        raise InputError(f"{locate(frame, frame.index[wrong[0]])}, column {column!r}: {shown} {complaint}{others}")


def _as_written(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def is_missing(cells: pd.Series, words: Collection[str] = ()) -> np.ndarray:
    """Which cells are empty, or say so as exports do (`NA`, `null`). `words` mean themselves, as "none" may."""
    if cells.dtype.kind in "biuf":
        return cells.isna().to_numpy()
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:  # Cells that are sets or lists.
        codes, distinct = pd.factorize(cells.map(str, na_action="ignore"))
    marks = _MISSING - set(map(name_key, words))
    # A missing value has the code -1, which picks the last.
    return np.array([*(name_key(cell) in marks for cell in distinct), True])[codes]


def _parse(frame: pd.DataFrame, column: Hashable, *, missing: bool, whole: bool) -> pd.Series:
    if column not in frame:
        raise InputError(f"{source_name(frame)} has no column {column!r}. {suggest(column, frame.columns)}")
    cells = frame[column]
    if cells.dtype.kind in "biuf":
        numbers = cells.to_numpy(dtype=float, na_value=nan)
    else:
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        values = np.asarray(distinct, dtype=object)
        texts = [
            "" if gone else clean(str(each)).translate(_PLAIN_SIGNS)
            for each, gone in zip(values, pd.isna(values), strict=True)
        ]
        # 1.000 is a thousand to those whose spreadsheets write semicolons, and no way to write a count of one.
        parsed, is_ambiguous = _parse_texts(texts, trust_point=not whole and frame.attrs.get("separator") != ";")
        complaint = "could have decimals or thousands. Drop a thousands mark, or give decimals a fourth digit."
        refuse(frame, column, is_ambiguous[codes], complaint)
        numbers = parsed[codes]
    is_wrong = ~np.isfinite(numbers)
    if missing and is_wrong.any():
        is_wrong &= ~is_missing(cells)
    refuse(frame, column, is_wrong, "is not a finite number. Correct it, or remove the row.")
    return pd.Series(numbers, index=frame.index, name=column)


def _parse_texts(texts: Sequence[str], *, trust_point: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each text's number or NaN, and whether it is ambiguous. A cell such as 1,250 is settled by the other cells."""
    numbers, is_ambiguous = np.full(len(texts), nan), np.zeros(len(texts), dtype=bool)
    decimal_marks: set[str] = set()
    group_marks: set[str] = set()
    unsettled = []
    for at, text in enumerate(texts):
        if either := _EITHER.fullmatch(text):
            unsettled.append((at, either["mark"]))
            continue
        if not _UNGROUPED.fullmatch(text):
            if not (grouped := _GROUPED.fullmatch(text)):
                continue
            group_marks.add(grouped["group"])
            text = text.replace(grouped["group"], "")
        if "," in text or "." in text:
            decimal_marks.add("," if "," in text else ".")
        numbers[at] = float(text.replace(",", "."))
    if trust_point and not decimal_marks and "." not in group_marks:
        decimal_marks.add(".")
    for at, mark in unsettled:
        is_ambiguous[at] = (mark in decimal_marks) == (mark in group_marks)
        numbers[at] = float(texts[at].replace(mark, "" if mark in group_marks else "."))
    return numbers, is_ambiguous
