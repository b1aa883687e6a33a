"""Averaging the norms and elicited priors that some models take as fixed."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np
import pandas as pd

import rsa_pyro as rsa
from rsa_pyro.data.table import as_counts, is_missing, refuse
from rsa_pyro.fitting.audit import refuse_tally
from rsa_pyro.fitting.skipping import without_empty


def answered(
    frame: pd.DataFrame,
    columns: Sequence[str],
    owner: str,
    *,
    skip: bool,
    words: Collection[str] = (),
    trial_of_row: np.ndarray | None = None,
) -> pd.DataFrame:
    """Treat empty responses as `observe` does, in rows that the model reads itself."""
    empty: dict[Hashable, np.ndarray] = {name: is_missing(frame[name], words) for name in columns if name in frame}
    count = "count" if "count" in frame else None
    return without_empty(frame, empty, skip=skip, note=rsa.note, owner=owner, count=count, trial_of_row=trial_of_row)


def mean_by(frame: pd.DataFrame, keys: Sequence[str], column: str) -> dict:
    """The mean of a column for each label, or tuple of labels. A row counts `count` times, if there is that column."""
    if "count" not in frame and "participant" not in frame and frame.duplicated(list(keys)).any():
        refuse_tally(frame)
    weight = as_counts(frame, "count").to_numpy() if "count" in frame else np.ones(len(frame))
    parts = pd.DataFrame({"total": frame[column].to_numpy() * weight, "weight": weight})
    sums = parts.groupby([np.asarray(frame[key]) for key in keys]).sum().query("weight > 0")
    return (sums["total"] / sums["weight"]).to_dict()


def require_shares(frame: pd.DataFrame, column: str) -> None:
    outside = (frame[column] < 0) | (frame[column] > 1)
    refuse(frame, column, outside, "is not between 0 and 1. Rescale the column, so that its ends are 0 and 1.")


def require_filled(frame: pd.DataFrame, *columns: str) -> None:
    for column in columns:
        refuse(frame, column, frame[column].isna() | (frame[column] == ""), "names nothing. Fill it in.")
