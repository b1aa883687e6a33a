"""Catching trials that would be counted wrongly, or read on the wrong scale."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample

from rsa_pyro.data.table import find_column, locate, source_name
from rsa_pyro.errors import InputError, ModelError
from rsa_pyro.fitting.likelihoods import Choice, Slider
from rsa_pyro.fitting.model import TABLE_NAME, Tables
from rsa_pyro.fitting.observation import OBSERVATION
from rsa_pyro.fitting.responses import PARTICIPANT, Responses

_TALLIES = ("n", "counts")
# Beside ratings, these are more often a word's frequency.
_FREQUENCIES = ("freq", "frequency")


class SiteAudit(Messenger):
    """Refuses a name that is used twice, and an `observe` whose whole table Pyro would repeat or reweigh."""

    def __init__(self) -> None:
        self._names: set[str] = set()

    def _pyro_sample(self, msg: Any) -> None:
        observation = msg["infer"].get(OBSERVATION)
        # A scope renames the site, but `observe` keeps what it has read under the name that it was given.
        name = observation.design.responses.layout.site if observation else msg["name"]
        if name in self._names and not site_is_subsample(msg):
            raise ModelError(f"The model uses {name!r} twice. Give each parameter and each observe a name of its own.")
        self._names.add(name)
        is_weighted = msg["mask"] is not None or not (isinstance(msg["scale"], int | float) and msg["scale"] == 1)
        if observation and (is_weighted or any(frame.vectorized for frame in msg["cond_indep_stack"])):
            raise ModelError(
                f"{name}: observe scores a whole table, so a plate, scale or mask around it would miscount the trials. "
                "Call it outside them. To weigh or leave out rows, use a count column or filter the table."
            )


def unscored_rows(tables: Tables, seen: Sequence[pd.DataFrame]) -> Iterator[str]:
    """A note for each table of which `observe` has `seen` only some rows."""
    for name, frame in tables.items():
        # A merge forgets where its rows came from, which leaves no doubt if there is one table.
        parts = [each for each in seen if each.attrs.get(TABLE_NAME, name if len(tables) == 1 else None) == name]
        if not parts:
            continue
        labels, first = parts[0].index.append([each.index for each in parts[1:]]), ""
        if labels.name == frame.index.name and labels.isin(frame.index).all():
            listed = frame.index.value_counts(sort=False, dropna=False)
            short = listed - labels.value_counts(sort=False, dropna=False).reindex(listed.index, fill_value=0)
            missing = int(short.clip(lower=0).sum())
            first = f"; the first is {locate(frame, (short > 0).idxmax())}"
        else:
            are_whole_rows = all(frame.columns.isin(each.columns).all() for each in parts)
            missing = len(frame) - len(labels) if are_whole_rows else 0
        if missing > 0:
            yield (
                f"{missing:,} of the {len(frame):,} rows of {source_name(frame)} are not scored by the model{first}. "
                "Check that this is meant."
            )


def require_counts_named(responses: Responses) -> None:
    """A table that lists each response once beside a column such as `n` is a tally, and not one trial a row."""
    rows, layout = responses.rows, responses.layout
    is_choice, person = isinstance(layout.likelihood, Choice), layout.find(rows, PARTICIPANT)
    # One person's choices may be tallied. Their numbers all differ anyway, so it shows nothing that none repeats.
    if layout.count_column(rows) is not None or len(rows) != len(responses.weight) or (person and not is_choice):
        return
    if not pd.DataFrame({"cell": responses.cell_of_trial, "person": person and rows[person].array}).duplicated().any():
        used = {*responses.response_columns, *(layout.find(rows, variable.name) for variable in layout.given)}
        refuse_tally(rows.drop(columns=list(used)), also=_FREQUENCIES if is_choice else ())


def refuse_tally(rows: pd.DataFrame, also: Sequence[str] = ()) -> None:
    """Refuse a column of whole numbers that has another usual name for a count."""
    for column in filter(None, (find_column(rows, name) for name in (*_TALLIES, *also))):
        numbers = pd.to_numeric(rows[column].astype(str), errors="coerce")
        if (numbers % 1 == 0).all() and numbers.min() >= 0 and numbers.max() > 1:
            raise InputError(
                f"The column {column!r} of {source_name(rows)} looks like counts. If it says how many responses a row "
                f"stands for, name it 'count' or pass --column count={column}. If not, rename it."
            )


def unused_scale(responses: Responses) -> str | None:
    """A note if a slider's responses look like shares where its limits are percentages."""
    slider = responses.layout.likelihood
    if (
        isinstance(slider, Slider)
        and slider.high >= 10
        and responses.values.max() <= 1
        and (responses.values % 1).any()
    ):
        return (
            f"{responses.layout.site}: no response is above 1, though the slider runs to {slider.high:g}. "
            "If they are shares, give the slider limits=(0, 1)."
        )
    return None
