"""Predictions for trials that were not in the data."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rsa_pyro.data.table import MAPPED, find_column, read_table
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting.checks import interval
from rsa_pyro.fitting.model import FunctionModel, Tables
from rsa_pyro.fitting.predictive import Prediction
from rsa_pyro.fitting.problem import Problem, Run
from rsa_pyro.fitting.responses import COUNT

NEW = "(new)"
"""A column that numbers the new rows from 1, and is 0 in the fitted ones."""
_ANYONE = "(someone new)"
_RESULTS = ("site", "option", "predicted", "predicted_low", "predicted_high")


class NewTrials:
    """New rows after the fitted ones, so that a model which takes its labels from the data keeps them in place."""

    def __init__(self, fitted: Run, new: Tables, columns: Mapping[str, str]) -> None:
        """`columns` is the mapping with which the fitted tables were read."""
        self.fitted = fitted
        self.tables: Tables = {}
        for name, rows in new.items():
            if name not in fitted.problem.tables:
                raise InputError(f"The fit has no table {name!r}. {suggest(name, fitted.problem.tables)}")
            own = fitted.problem.tables[name].columns
            spellings = {find_column(rows, column): column for column in own}
            for ours, theirs in columns.items():
                if ours in own and ours not in rows and (found := find_column(rows, theirs)) not in spellings:
                    spellings[found] = ours
            first = sum(map(len, self.tables.values())) + 1
            self.tables[name] = rows.rename(columns=spellings).assign(**{NEW: np.arange(len(rows)) + first})
        sites = [design.responses for design in fitted.designs.values()]
        self._answers = {column for each in sites for column in each.response_columns}
        self._conditions = {each.layout.find(each.rows, given.name) for each in sites for given in each.layout.given}
        self._sharers = {find_column(each.rows, name) for each in sites for name in each.layout.group or ()}

    def problem(self) -> Problem:
        problem = self.fitted.problem
        return replace(problem, tables=problem.tables | {name: self._joined(name) for name in self.tables})

    def with_someone_new(self, values: Mapping[str, Tensor], extended: Problem, seed: int) -> dict[str, Tensor]:
        """The posterior, with a fresh draw from the population for trials that name no individual."""
        values, generator = dict(values), torch.Generator().manual_seed(seed)
        for name, fitted in self.fitted.problem.individuals.items():
            now = extended.individuals[name]
            if (scores := values.get(f"{name}_z")) is not None and set(now) == {*fitted, _ANYONE}:
                fresh = torch.randn(*scores.shape[:-1], 1, generator=generator, dtype=scores.dtype)
                order = [fitted.size if label == _ANYONE else fitted.index(label) for label in now]
                values[f"{name}_z"] = torch.cat([scores, fresh], -1)[..., order]
        return values

    def _joined(self, name: str) -> pd.DataFrame:
        fitted, rows = self.fitted.problem.tables[name].assign(**{NEW: 0}), self.tables[name]
        model = self.fitted.problem.model
        # Stand-ins keep a model that lists the responses from seeing a blank one. Nothing scores them, and nor does it
        # matter who shares a latent, since predictions draw it afresh.
        unasked: set[Any]
        if isinstance(model, FunctionModel):
            unasked = {*self._answers, *model.layout.answers} - self._conditions
        else:
            unasked = {*model.tables[name].answers} & {*model.tables[name].numbers}
        unasked |= self._sharers - self._conditions
        stand_ins: dict[Any, Any] = {column: fitted[column].iloc[0] for column in unasked if column in fitted}
        varied = (find_column(fitted, by) for by in self.fitted.problem.vary.values())
        stand_ins |= {column: _ANYONE for column in varied if column is not None}
        if COUNT not in self._conditions | self._answers and (COUNT in fitted or COUNT in rows):
            stand_ins[COUNT] = 1
            fitted = fitted if COUNT in fitted else fitted.assign(**{COUNT: 1})
        lacking = {column: [cell] * len(rows) for column, cell in stand_ins.items() if column not in rows}
        rows = pd.concat([rows, pd.DataFrame(lacking, index=rows.index)], axis="columns")
        joined = pd.concat([fitted, rows])
        joined.index.name, joined.attrs = rows.index.name, {"source": "the DataFrame", **self.tables[name].attrs}
        joined.attrs[MAPPED] = fitted.attrs.get(MAPPED, ())
        return read_table(joined)

    def tabulate(self, predictions: Collection[Prediction], level: float) -> pd.DataFrame:
        """In the order of the new rows. One that the model passes to no `observe` stays, with no prediction."""
        if not predictions:
            raise InputError("The model passes none of these trials to observe, so there is nothing to predict.")
        layouts = self.fitted.problem.model.tables
        layouts = {name: layouts[name] for name in self.tables.keys() & layouts.keys()}
        answers = self._answers | {column for layout in layouts.values() for column in layout.answers}
        # One table's response can be another's condition.
        asked = {name for each in layouts.values() for name in {*each.required, *each.optional} - {*each.answers}}
        shown = {column for rows in self.tables.values() for column in rows.columns} - (answers - asked)
        parts = [_tabulate(prediction, shown, level) for prediction in predictions]
        predicted = np.concatenate([part[NEW] for part in parts])
        for rows in self.tables.values():
            if (is_predicted := rows[NEW].isin(predicted)).any() and not is_predicted.all():
                parts.append(_own_columns(rows[~is_predicted], shown))
        return pd.concat(parts).sort_values(NEW, kind="stable").drop(columns=NEW)


def is_new(frame: pd.DataFrame) -> np.ndarray:
    return frame[NEW].to_numpy() > 0 if NEW in frame else np.zeros(len(frame), dtype=bool)


def only_new(site: str, frame: pd.DataFrame) -> pd.DataFrame:
    return frame[is_new(frame)]


def only_fitted(site: str, frame: pd.DataFrame) -> pd.DataFrame:
    return frame[~is_new(frame)]


def _own_columns(rows: pd.DataFrame, columns: Collection[str]) -> pd.DataFrame:
    own = rows[[column for column in rows.columns if column in columns]]
    return own.rename(columns={name: f"{name}_" for name in _RESULTS})


def _tabulate(prediction: Prediction, columns: Collection[str], level: float) -> pd.DataFrame:
    """A row for each option of each new trial, under the trial's own index."""
    responses, expected = prediction.responses, prediction.expected()
    low, high = interval(expected, level)
    options, conditions = prediction.outcomes
    outcomes = pd.DataFrame({"condition": conditions, "outcome": np.arange(len(conditions))})
    pairs = pd.DataFrame({"condition": responses.condition_of_trial}).reset_index().merge(outcomes)
    rows, outcome = responses.rows.iloc[pairs["index"]], pairs["outcome"].to_numpy()
    labels = responses.option_labels[options, conditions]
    results = [responses.layout.site, *(each[outcome] for each in (labels, expected.mean(0), low, high))]
    return _own_columns(rows, columns).assign(**dict(zip(_RESULTS, results, strict=True)))
