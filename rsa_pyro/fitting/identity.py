"""Which trials a fit scored, as hashes of their content, so that fits to different data are never compared."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.distributions import Unit
from pyro.poutine import Trace

from rsa_pyro.core.variable import show
from rsa_pyro.data.text import name_key
from rsa_pyro.fitting.labels import factorize
from rsa_pyro.fitting.likelihoods import Choice
from rsa_pyro.fitting.problem import Run, is_data
from rsa_pyro.fitting.responses import PARTICIPANT, Responses
from rsa_pyro.fitting.scores import Units


def trial_units(responses: Responses, input_columns: Collection[Any]) -> Units:
    """An entry for each trial. Columns that a model added to the input do not count, since its rivals' may differ."""
    rows, layout = responses.rows, responses.layout
    count, participant = layout.count_column(rows), layout.find(rows, PARTICIPANT)
    columns = [column for column in rows.columns if column in input_columns] or list(rows.columns)
    row_keys = np.zeros(len(rows), dtype=np.uint64)
    for column in set(columns) - {count, participant, *responses.response_columns}:
        row_keys += pd.util.hash_array(_hash_cells(rows[column]) ^ _hash_texts([name_key(column)]))
    keys = np.zeros(len(responses.first_row), dtype=np.uint64)
    np.add.at(keys, responses.trial_of_row, row_keys)
    keys = pd.util.hash_array(keys ^ _hash_responses(responses)[responses.cell_of_trial])
    tiebreak = np.zeros_like(keys) if participant is None else _hash_cells(rows[participant])[responses.first_row]
    return Units(keys, tiebreak, responses.weight, responses.cell_of_trial)


def _hash_responses(responses: Responses) -> np.ndarray:
    labels, conditions = responses.option_labels, responses.condition_of_cell
    measure = _hash_texts([responses.layout.likelihood.measure])
    if isinstance(responses.layout.likelihood, Choice):
        return _hash_cells(pd.Series(labels[responses.values, conditions])) ^ measure
    options = _hash_cells(pd.Series(labels.ravel())).reshape(labels.shape)[:, conditions]
    numbers = pd.util.hash_array(responses.values.round(9).ravel()).reshape(options.shape)
    return (options * numbers * ~pd.isna(labels)[:, conditions]).sum(0, dtype=np.uint64) ^ measure


def _hash_cells(column: pd.Series) -> np.ndarray:
    """The same for a file's text and for the numbers and gaps that pandas reads it as."""
    codes, cells = factorize(column)
    if cells.dtype.kind in "iuf":
        numbers, hashes = cells.to_numpy(dtype=float), np.zeros(len(cells), dtype=np.uint64)
    else:
        texts = [name_key(show(cell)) for cell in cells]
        numbers = pd.to_numeric(np.array(texts, dtype=object), errors="coerce").astype(float)
        hashes = _hash_texts(texts)
    mantissa, exponent = np.frexp(numbers)
    hashes = np.where(np.isnan(numbers), hashes, pd.util.hash_array(np.ldexp(mantissa.round(12), exponent)))
    # A missing value has the code -1, which picks the last.
    return np.concatenate([hashes, _hash_texts([""])])[codes]


def _hash_texts(texts: list[str]) -> np.ndarray:
    return pd.util.hash_array(np.array(texts, dtype=object), categorize=False)


def input_columns(run: Run) -> set[Any]:
    return {column for frame in run.problem.tables.values() for column in frame.columns}


def plain_sites(trace: Trace) -> Iterator[Any]:
    """Data that the model scores with `pyro.sample(..., obs=...)`. A bare factor has no trials, and is left out."""
    sites: Any = trace.nodes.values()
    return (site for site in sites if is_data(site) and not isinstance(site["fn"], Unit))


def plain_weights(site: Any) -> torch.Tensor:
    shape = site["fn"].log_prob(site["value"]).shape
    mask = torch.as_tensor(True if site["mask"] is None else site["mask"])
    return (torch.as_tensor(site["scale"]) * mask).cpu().expand(shape).flatten()


def _plain_measure(site: Any) -> str:
    with suppress(NotImplementedError, AttributeError):  # A distribution of the user's own may name no support.
        if site["fn"].support.is_discrete:
            return "probability"
    return "density"


def fitted_units(run: Run) -> tuple[dict[str, Units], str]:
    """What leave-one-out leaves out at each site, and a fingerprint of the data."""
    columns = input_columns(run)
    trials = {name: trial_units(design.responses, columns) for name, design in run.designs.items()}
    for site in plain_sites(run.trace):
        weights = plain_weights(site)
        if (kept := (weights > 0).numpy()).any():
            values = site["value"].cpu().double()
            values = values.expand(site["fn"].log_prob(site["value"]).shape + site["fn"].event_shape)
            frame = pd.DataFrame(values.reshape(len(weights), -1).numpy())
            keys = pd.util.hash_pandas_object(frame).to_numpy()[kept] ^ _hash_texts([_plain_measure(site)])
            # A weight that is no whole number is not a count of trials, so its entry is left out whole.
            counts = torch.where(weights % 1 == 0, weights, 1).long().numpy()[kept]
            trials[site["name"]] = Units(keys, np.zeros_like(keys), counts, np.arange(len(keys)))
    units = dict(trials)
    for name, design in run.designs.items():
        if (groups := design.responses.group_of_condition) is not None:
            units[name] = trials[name].grouped(groups[design.responses.condition_of_trial])
    return units, Units.join(list(trials.values())).fingerprint if trials else ""
