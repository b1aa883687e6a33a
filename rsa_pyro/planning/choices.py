"""A design of forced choices as one list of outcomes, so that a likelihood is a product with their counts."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rsa_pyro.data.text import name_key
from rsa_pyro.errors import InputError
from rsa_pyro.fitting.likelihoods import Choice
from rsa_pyro.planning.study import Study

# Stands for log 0 inside a matrix product, where a count of 0 times −∞ would be NaN.
NEVER = -1e200


def only_choices(study: Study) -> bool:
    return all(isinstance(site.likelihood, Choice) for site in study.sites.values())


class Outcomes:
    """An outcome is an option in a condition at a site. The trials are in an order that rival models share."""

    def __init__(self, study: Study) -> None:
        self.study = study
        sites = list(study.sites.values())
        self.labels = np.concatenate([site.labels[site.present] for site in sites])
        rows = np.concatenate([site.rows for site in sites])
        columns = np.concatenate([np.full(len(site.rows), str(site.columns)) for site in sites])
        self._order = np.lexsort((columns, rows))
        self.rows = rows[self._order]
        """Each trial's row in the design."""
        options = np.full((len(rows), max(len(site.present) for site in sites)), -1)
        trials = outcomes = 0
        for site in sites:
            numbers = np.where(site.present, site.present.cumsum().reshape(site.present.shape) - 1 + outcomes, -1)
            options[trials : trials + len(site.rows), : len(numbers)] = numbers.T[site.conditions]
            trials, outcomes = trials + len(site.rows), outcomes + site.present.sum()
        self.options = options[self._order]
        """Shaped (trial, option): the outcome that each option would be, or −1 where a trial has fewer options."""

    @cached_property
    def _keys(self) -> np.ndarray:
        codes, labels = pd.factorize(self.labels)
        return np.array([name_key(label) for label in labels], dtype=object)[codes]

    def options_like(self, other: "Outcomes") -> np.ndarray:
        """`options`, in the order in which another model lists each trial's options."""
        both, pair_of_trial = np.unique(np.hstack([other.options, self.options]), axis=0, return_inverse=True)
        matched = np.full((len(both), other.options.shape[1]), -1)
        for pair, (theirs, ours) in enumerate(zip(*np.hsplit(both, [other.options.shape[1]]), strict=True)):
            own = {self._keys[at]: at for at in ours[ours >= 0]} | {self.labels[at]: at for at in ours[ours >= 0]}
            for slot in np.flatnonzero(theirs >= 0):
                matched[pair, slot] = own.get(label := other.labels[theirs[slot]], own.get(name_key(label), -1))
                if matched[pair, slot] < 0:
                    raise InputError(f"One model can answer {label!r} where another lacks that option. Align them.")
        return matched[pair_of_trial.ravel()]

    def chosen(self, answers: Mapping[str, np.ndarray]) -> np.ndarray:
        """The position of each trial's response among its options."""
        return np.concatenate([answers[name] for name in self.study.sites])[self._order]


def log_chances(probabilities: Tensor) -> Tensor:
    """Logarithms that `log_likelihood` can multiply by counts."""
    return probabilities.log().clamp(min=NEVER)


def log_likelihood(logs: Tensor, counts: Tensor) -> Tensor:
    """`logs` is shaped (draw, outcome) and `counts` (..., outcome). The result is shaped (..., draw)."""
    total = counts @ logs.T
    return total.masked_fill_(total <= NEVER, -torch.inf)
