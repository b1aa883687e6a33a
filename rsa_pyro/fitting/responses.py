"""A table of trials, boiled down to distinct conditions and responses so that cost does not grow with trials."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rsa_pyro.core.axes import Axes
from rsa_pyro.core.variable import Variable, show
from rsa_pyro.data.table import MAPPED, as_counts, find_column, is_missing, locate, refuse, source_name
from rsa_pyro.data.text import name_key
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting.labels import (
    distinct,
    factorize,
    label_positions,
    label_texts,
    named_values,
    require_one_spelling,
)
from rsa_pyro.fitting.likelihoods import Allocation, Choice, Likelihood, Numeric
from rsa_pyro.fitting.skipping import without_empty

COUNT = "count"
PARTICIPANT = "participant"


@dataclass(frozen=True)
class Layout:
    """What to look for in a table."""

    site: str
    likelihood: Likelihood
    given: Axes
    option: Variable | None
    columns: Mapping[str, str] = field(default_factory=dict)
    """The table's name for a variable, or for "response" or "count"."""
    trial: Sequence[str] = ()
    """Columns that, with the conditions, tell one trial's rows from another's."""
    group: Sequence[str] | None = None
    """Variables or columns within which a latent is shared."""
    by: Sequence[str] = ()
    """Further columns that split conditions."""
    skip_empty: bool = False

    def find(self, frame: pd.DataFrame, *names: str) -> Hashable | None:
        """The first of these that the table has. One that was mapped to a column must be there."""
        for name in names:
            if name in self.columns:
                return self.need(frame, name)
        return next((found for name in names if (found := find_column(frame, name)) is not None), None)

    def count_column(self, frame: pd.DataFrame) -> Hashable | None:
        """The column that says how many trials a row stands for. One that holds a variable or the response does not."""
        variables = [variable.name for variable in (*self.given, self.option) if variable]
        found = find_column(frame, COUNT) if COUNT in variables else self.find(frame, COUNT)
        taken = {find_column(frame, self.columns.get(name, name)) for name in (*variables, "response")}
        return None if found in taken else found

    def need(self, frame: pd.DataFrame, name: str, advice: str = "") -> Hashable:
        wanted = self.columns.get(name, name)
        if (found := find_column(frame, wanted)) is None:
            if len(frame) and name_key(wanted) in map(name_key, frame.iloc[0]):
                raise InputError(
                    f"{locate(frame, frame.index[0])} seems to hold the column names. Remove the rows above it."
                )
            # The columns that we add have their names in brackets.
            own = [column for column in frame.columns if not str(column).startswith("(")]
            raise InputError(
                f"{self.site}: {source_name(frame)} has no column {wanted!r}. {suggest(wanted, own)} "
                f"Add it, or map {name!r} to another column. {advice}".strip()
            )
        return found


@dataclass
class Responses:
    """Rows make trials (several rows for one, or one counted row for many), and trials make cells and conditions."""

    layout: Layout
    rows: pd.DataFrame
    trial_of_row: np.ndarray
    first_row: np.ndarray
    """Of each trial."""
    weight: np.ndarray
    """How many times each trial counts."""
    response_columns: list[Hashable]
    condition_of_trial: np.ndarray
    positions: dict[Variable, np.ndarray]
    """Each condition's position on each given axis."""
    labels: pd.DataFrame
    """Each condition in words."""
    group_of_condition: np.ndarray | None
    cell_of_trial: np.ndarray
    condition_of_cell: np.ndarray
    values: np.ndarray
    """Each cell's response: a position for a choice, otherwise numbers shaped (option, cell)."""
    counts: np.ndarray
    """Trials in each cell."""

    @property
    def trials_per_condition(self) -> np.ndarray:
        return np.bincount(self.condition_of_cell, self.counts).astype(np.int64)

    @property
    def option_labels(self) -> np.ndarray:
        """Shaped (option, condition), with None where a condition lacks the option."""
        size, option = len(self.labels), self.layout.option
        if option is None:
            return np.full((1, size), "", dtype=object)
        contexts = self.positions[option.within] if option.within else None
        return label_texts(option, np.arange(option.size)[:, None].repeat(size, 1), contexts)

    def locate_trial(self, is_wrong: np.ndarray) -> str:
        """The first row of these trials, and how many more there are."""
        first = locate(self.rows, self.rows.index[self.first_row[is_wrong].min()])
        return first + (f" (and {is_wrong.sum() - 1:,} more)" if is_wrong.sum() > 1 else "")


def read_responses(
    frame: pd.DataFrame, layout: Layout, note: Callable[[str], None], *, answered: bool = True
) -> Responses | None:
    """Match columns with variables. Unless `answered`, only the conditions are read. None if there is no trial."""
    if not len(frame):
        return None
    positions: dict[Variable, np.ndarray] = {}
    for variable in sorted(layout.given, key=lambda variable: variable.within is not None):
        column = layout.need(frame, variable.name, "If people were not told it, put it in the listener's prior.")
        positions[variable] = label_positions(frame, column, variable, _contexts(variable, positions))
    named = {variable.name: at for variable, at in positions.items()}
    extra = {name: frame[layout.need(frame, name)] for name in (*(layout.group or ()), *layout.by) if name not in named}
    keys = named | {name: _sorted_codes(frame, column) for name, column in extra.items()}

    trial_of_row = first_row = np.arange(len(frame))
    columns: list[Hashable] = []
    values: np.ndarray = np.zeros(len(frame), dtype=np.int64)
    weight = np.ones(len(frame), dtype=np.int64)
    if answered:
        if len(filled := _filled(frame, layout, positions, keys, note)) < len(frame):
            return read_responses(filled, layout, note)
        trial_of_row, first_row, values, columns = _answers(frame, layout, positions, keys)
        if (count := layout.count_column(frame)) is not None and count not in columns:
            weight = as_counts(frame, count).to_numpy()
            refuse(frame, count, weight != weight[first_row][trial_of_row], "differs from the rest of its trial.")
    counted = weight[first_row] > 0
    if not counted.all():
        return read_responses(frame[counted[trial_of_row]], layout, note)

    condition_of_trial, example = distinct(*(key[first_row] for key in keys.values()), size=len(first_row))
    row = first_row[example]
    at_conditions = {variable: at[row] for variable, at in positions.items()}
    labels = {v.name: label_texts(v, at, _contexts(v, at_conditions)) for v, at in at_conditions.items()}
    labels |= {
        name: np.array([show(cell) for cell in column.iloc[row]], dtype=object) for name, column in extra.items()
    }
    groups = None if layout.group is None else distinct(*(keys[name][row] for name in layout.group), size=len(row))[0]
    cell_of_trial, example = distinct(condition_of_trial, *np.atleast_2d(values), size=len(first_row))
    return Responses(
        layout=layout,
        rows=frame,
        trial_of_row=trial_of_row,
        first_row=first_row,
        weight=weight[first_row],
        response_columns=columns,
        condition_of_trial=condition_of_trial,
        positions=at_conditions,
        labels=pd.DataFrame(labels, index=range(len(row)), dtype=object),
        group_of_condition=groups,
        cell_of_trial=cell_of_trial,
        condition_of_cell=condition_of_trial[example],
        values=values[..., example],
        counts=np.bincount(cell_of_trial, weight[first_row]).astype(np.int64),
    )


def _contexts(variable: Variable, positions: Mapping[Variable, np.ndarray]) -> np.ndarray | None:
    return positions[variable.within] if variable.within else None


def _sorted_codes(frame: pd.DataFrame, column: pd.Series) -> np.ndarray:
    refuse(frame, column.name, column.isna() | (column == ""), "does not say which group the row is in. Fill it in.")
    require_one_spelling(frame, column.name)
    codes, cells = factorize(column)
    return pd.factorize(np.array([show(cell) for cell in cells], dtype=object), sort=True)[0][codes]


def _filled(
    frame: pd.DataFrame,
    layout: Layout,
    positions: Mapping[Variable, np.ndarray],
    keys: Mapping[str, np.ndarray],
    note: Callable[[str], None],
) -> pd.DataFrame:
    likelihood, option, trial_of_row = layout.likelihood, layout.option, None
    if isinstance(likelihood, Choice) and option:
        column = _choice_column(frame, layout, option)
        empty = {column: is_missing(frame[column], [show(value) for value in option.values])}
    elif option and layout.find(frame, option.name) is None:
        columns = _option_columns(frame, layout, option, _contexts(option, positions))
        empty = {column: is_missing(frame[column]) & (slots >= 0) for column, slots in columns}
    else:
        column = layout.need(frame, "response")
        empty = {column: is_missing(frame[column])}
        if option and empty[column].any():
            trial_of_row, _ = long_trials(frame, layout, list(keys.values()))
    count = None if (found := layout.count_column(frame)) in empty else found
    return without_empty(
        frame, empty, skip=layout.skip_empty, note=note, owner=layout.site, count=count, trial_of_row=trial_of_row
    )


def _answers(
    frame: pd.DataFrame, layout: Layout, positions: Mapping[Variable, np.ndarray], keys: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Hashable]]:
    """Each row's trial, each trial's first row, each trial's response, and the columns that hold responses."""
    likelihood, option = layout.likelihood, layout.option
    each_row = np.arange(len(frame))
    if isinstance(likelihood, Choice) and option:
        column = _choice_column(frame, layout, option)
        return each_row, each_row, likelihood.read(frame, column, option, _contexts(option, positions)), [column]
    if not (isinstance(likelihood, Allocation) and option):
        assert isinstance(likelihood, Numeric)
        column = layout.need(frame, "response")
        return each_row, each_row, likelihood.read(frame, column)[None], [column]

    contexts = _contexts(option, positions)
    if layout.find(frame, option.name) is None:
        trial_of_row, first_row = each_row, each_row
        values, columns = _wide(frame, layout, likelihood, option, contexts)
    else:
        trial_of_row, first_row = long_trials(frame, layout, list(keys.values()))
        values, columns = _long(frame, layout, likelihood, option, contexts, trial_of_row, first_row)
    totals = values.sum(0)
    is_wrong, complaint = likelihood.fault(totals)
    if is_wrong.any():
        raise InputError(f"{locate(frame, frame.index[first_row[is_wrong].min()])}: {complaint}")
    return trial_of_row, first_row, values / totals, columns


def _choice_column(frame: pd.DataFrame, layout: Layout, option: Variable) -> Hashable:
    for name in ("response", option.name):
        if name in layout.columns:
            return layout.need(frame, name)
    own, general = find_column(frame, option.name), find_column(frame, "response")
    if own is None or general is None:
        return general or layout.need(frame, option.name)
    mapped = frame.attrs.get(MAPPED, ())
    if general in {layout.find(frame, variable.name) for variable in layout.given} | {own}:
        return own
    if (own in mapped) != (general in mapped):
        return own if own in mapped else general
    # In a table of several tasks, the variable is a condition of the others and is left empty in this one.
    if (frame[own].isna() | (frame[own] == "")).all():
        return general
    # A column that is named after the variable often holds the right answer, and not the one that was given.
    _, rows = distinct(*(factorize(frame[column])[0] for column in (own, general)), size=len(frame))
    listed, given = (named_values(frame[column].iloc[rows].tolist(), option) for column in (own, general))
    if {value == other for value, other in zip(listed, given, strict=True) if other is not None} != {True}:
        raise InputError(
            f"{layout.site}: {source_name(frame)} has both {own!r} and {general!r}, and they differ. Say which holds "
            f"people's choices, as observe(..., columns={{'response': {general!r}}}) or --column response={general}."
        )
    return general


def long_trials(frame: pd.DataFrame, layout: Layout, conditions: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's trial and each trial's first row, in a table with a row for each option."""
    identity = [layout.need(frame, name) for name in layout.trial]
    if not identity:
        # A column can be blank throughout, as `participant` is in a saved fit's trials beside new ones that have it.
        usual = (layout.find(frame, name) for name in (PARTICIPANT, "trial"))
        identity = [column for column in usual if column and not is_missing(frame[column]).all()]
    return distinct(*(_sorted_codes(frame, frame[column]) for column in identity), *conditions, size=len(frame))


def _option_columns(
    frame: pd.DataFrame, layout: Layout, option: Variable, contexts: np.ndarray | None
) -> Iterator[tuple[Hashable, np.ndarray]]:
    """Each option's column, and its position in each row's trial, which is negative where it is not offered."""
    advice = f"Give a column for each {option.name}, or a row for each with the columns {option.name}, response."
    for label in option.values:
        slots = np.array([option.index(label, context) for context in range(len(option.tallies))])
        slot_of_row = slots[np.zeros(len(frame), dtype=int) if contexts is None else contexts]
        if (slot_of_row >= 0).any():
            yield layout.need(frame, show(label), advice), slot_of_row


def _wide(
    frame: pd.DataFrame, layout: Layout, likelihood: Allocation, option: Variable, contexts: np.ndarray | None
) -> tuple[np.ndarray, list[Hashable]]:
    values = np.zeros((option.size, len(frame)))
    columns = []
    for column, slot_of_row in _option_columns(frame, layout, option, contexts):
        columns.append(column)
        offered = slot_of_row >= 0
        values[slot_of_row[offered], np.flatnonzero(offered)] = likelihood.read(frame[offered], column)
        stray = ~offered & frame[column].notna() & ~frame[column].isin(["", "0", 0])
        refuse(frame, column, stray, "is for an option that this trial lacks. Leave the cell empty.")
    return values, columns


def _long(
    frame: pd.DataFrame,
    layout: Layout,
    likelihood: Allocation,
    option: Variable,
    contexts: np.ndarray | None,
    trial_of_row: np.ndarray,
    first_row: np.ndarray,
) -> tuple[np.ndarray, list[Hashable]]:
    option_column, column = layout.need(frame, option.name), layout.need(frame, "response")
    slots = label_positions(frame, option_column, option, contexts)
    repeated = pd.Series(trial_of_row * option.size + slots).duplicated().to_numpy()
    refuse(frame, option_column, repeated, "comes twice in one trial. Add a column 'trial' that tells trials apart.")
    offered = np.array([len(tally) for tally in option.tallies])[0 if contexts is None else contexts[first_row]]
    incomplete = (np.bincount(trial_of_row) < offered)[trial_of_row]
    refuse(frame, option_column, incomplete, f"is in a trial that lacks a row for some {option.name}. Add that row.")
    values = np.zeros((option.size, len(first_row)))
    values[slots, trial_of_row] = likelihood.read(frame, column)
    return values, [column, option_column]
