"""Predictions for trials that were not in the data."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from rsa_pyro.data.table import find_column, read_table
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting.checks import interval
from rsa_pyro.fitting.model import Tables
from rsa_pyro.fitting.predictive import Prediction
from rsa_pyro.fitting.problem import Problem
from rsa_pyro.fitting.responses import COUNT

NEW = "(new)"


def with_new_trials(problem: Problem, new: Tables, answers: Collection[str]) -> Problem:
    """The problem with new rows after the fitted ones, marked in the column `NEW`.

    A model that builds its variables from the data then keeps the fitted labels in their places.
    """
    for name in new.keys() - problem.tables.keys():
        raise InputError(f"The fit has no table {name!r}. {suggest(name, problem.tables)}")
    tables = dict(problem.tables)
    for name, rows in new.items():
        fitted = tables[name]
        rows = rows.rename(columns={find_column(rows, column): column for column in fitted.columns})
        # Stand-ins keep a model that lists the responses from seeing a blank one. Nothing scores them.
        missing = {column: fitted[column].iloc[0] for column in answers if column in fitted and column not in rows}
        counts = {COUNT: 1} if COUNT in fitted or COUNT in rows else {}
        fitted = fitted if COUNT in fitted else fitted.assign(**counts)
        rows = rows if COUNT in rows else rows.assign(**counts)
        joined = pd.concat([fitted.assign(**{NEW: False}), rows.assign(**missing, **{NEW: True})])
        joined.index.name, joined.attrs = rows.index.name, {"source": "the DataFrame", **rows.attrs}
        tables[name] = read_table(joined)
    return replace(problem, tables=tables)


def only_new(site: str, frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame[NEW]] if NEW in frame else frame.iloc[:0]


def only_fitted(site: str, frame: pd.DataFrame) -> pd.DataFrame:
    return frame[~frame[NEW]] if NEW in frame else frame


def tabulate_prediction(prediction: Prediction, columns: Collection[str], level: float) -> pd.DataFrame:
    """A row for each option of each new trial, under the trial's own index."""
    responses, expected = prediction.responses, prediction.expected()
    low, high = interval(expected, level)
    options, conditions = prediction.outcomes
    outcomes = pd.DataFrame({"condition": conditions, "outcome": np.arange(len(conditions))})
    pairs = pd.DataFrame({"condition": responses.condition_of_trial}).reset_index().merge(outcomes)
    rows, outcome = responses.rows.iloc[pairs["index"]], pairs["outcome"].to_numpy()
    results = {
        "site": responses.layout.site,
        "option": responses.option_labels[options, conditions][outcome],
        **{"predicted": expected.mean(0)[outcome], "predicted_low": low[outcome], "predicted_high": high[outcome]},
    }
    own = rows[[column for column in rows.columns if column in columns]]
    return own.rename(columns={name: f"{name}_" for name in results}).assign(**results)
