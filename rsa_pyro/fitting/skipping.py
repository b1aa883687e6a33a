"""Trials with no response, such as timeouts: refused unless the user asks to skip them, and then counted."""

from collections.abc import Callable, Hashable, Mapping

import numpy as np
import pandas as pd

from rsa_pyro.data.table import as_counts, locate, refuse
from rsa_pyro.data.text import counted

_COMPLAINT = (
    "is no response. Fill it in or, to leave out all such trials, pass skip_empty=True to the ready-made model "
    "(--skip-empty in a command) or to observe."
)


def without_empty(
    frame: pd.DataFrame,
    empty: Mapping[Hashable, np.ndarray],
    *,
    skip: bool,
    note: Callable[[str], None],
    owner: str,
    count: Hashable | None = None,
    trial_of_row: np.ndarray | None = None,
) -> pd.DataFrame:
    """The trials that have no cell marked as `empty` in any of those columns. A trial of several rows goes whole."""
    if not any(rows.any() for rows in empty.values()):
        return frame
    if not skip:
        for column, rows in empty.items():
            refuse(frame, column, rows, _COMPLAINT)
    trial_of_row = np.arange(len(frame)) if trial_of_row is None else trial_of_row
    has_gap = np.logical_or.reduce(list(empty.values()))
    skipped = np.isin(trial_of_row, trial_of_row[has_gap])
    _, first_rows = np.unique(trial_of_row, return_index=True)
    weights = np.ones(len(first_rows), dtype=np.int64) if count is None else as_counts(frame, count).iloc[first_rows]
    note(
        f"{owner}: skipped {weights[skipped[first_rows]].sum():,} of {counted(weights.sum(), 'trial')} for an empty "
        f"response; the first is {locate(frame, frame.index[has_gap.argmax()])}."
    )
    return frame[~skipped]
