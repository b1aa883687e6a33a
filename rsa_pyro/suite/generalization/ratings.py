"""Likelihoods for elicited prevalences, shares and rates. They score the continuous densities, not the bins."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch import Tensor

import rsa_pyro as rsa
from rsa_pyro.fitting.likelihoods import Arrays, Tensors
from rsa_pyro.suite.generalization.scales import ABSENT_SHAPES

NEVER = -5.0
"""The log yearly rate that a rating of 0 counts as."""


class Share(rsa.Rating):
    """A rating from 0 to 1 that follows Beta(a, b). An exact 0 or 1, which has no density, moves in by `margin`."""

    quantity = "mean rating"
    additive = True

    def __init__(self, mean: rsa.Table, concentration: rsa.Table, margin: float) -> None:
        a, b = mean * concentration, (1 - mean) * concentration
        # Worked out once for each item here, and not for each distinct rating.
        log_norm = concentration.apply(torch.lgamma) - a.apply(torch.lgamma) - b.apply(torch.lgamma)
        super().__init__(a=a, b=b, log_norm=log_norm)
        self.margin = margin

    @property
    def measure(self) -> str:
        return f"{self.quantity}, with the margin {self.margin:g}"

    def read(self, frame: pd.DataFrame, column: Hashable) -> np.ndarray:
        shares = super().read(frame, column)
        return shares + self.margin * (shares == 0) - self.margin * (shares == 1)

    def statistics(self, responses: np.ndarray, present: np.ndarray) -> np.ndarray:
        return np.stack([np.log(responses), np.log1p(-responses)])

    def log_prob(self, values: Tensors, statistics: Tensor) -> Tensor:
        return self._log_ratio(values, statistics).sum(-2) - statistics.sum((0, 1))

    @staticmethod
    def _log_ratio(values: Tensors, statistics: Tensor) -> Tensor:
        """The density of the rating's log odds."""
        return torch.addcmul(torch.addcmul(values["log_norm"], values["a"], statistics[0]), values["b"], statistics[1])

    def sample(self, values: Arrays, rng: np.random.Generator) -> np.ndarray:
        return rng.beta(values["a"], values["b"])


class ClippedShare(Share):
    """No rating counts as nearer to 0 or 1 than `margin`."""

    def read(self, frame: pd.DataFrame, column: Hashable) -> np.ndarray:
        return super().read(frame, column).clip(self.margin, 1 - self.margin)


class Prevalence(ClippedShare):
    """A `ClippedShare` with probability `phi`, and otherwise a rating of a category that lacks the property."""

    additive = False

    def __init__(self, phi: rsa.Table, mean: rsa.Table, concentration: rsa.Table, margin: float) -> None:
        super().__init__(mean, concentration, margin)
        log_odds = self.parameters["log_norm"] + phi.apply(torch.logit)
        self.parameters |= {"log_norm": log_odds, "log_absent": (-phi).apply(torch.log1p)}

    def statistics(self, responses: np.ndarray, present: np.ndarray) -> np.ndarray:
        logs, absent = super().statistics(responses, present), stats.beta.logpdf(responses, *ABSENT_SHAPES)
        return np.stack([*logs, logs.sum(0) + absent, absent])

    def log_prob(self, values: Tensors, statistics: Tensor) -> Tensor:
        odds_of_present = self._log_ratio(values, statistics) - statistics[2]
        mixture = torch.nn.functional.softplus(odds_of_present, threshold=40)
        return (mixture + values["log_absent"] + statistics[3]).sum(-2)

    def mean(self, values: Arrays) -> np.ndarray:
        absent = np.exp(values["log_absent"])
        return (1 - absent) * values["prediction"] + absent * ABSENT_SHAPES[0] / sum(ABSENT_SHAPES)

    def sample(self, values: Arrays, rng: np.random.Generator) -> np.ndarray:
        present = super().sample(values, rng)
        is_absent = rng.random(present.shape) < np.exp(values["log_absent"])
        return np.where(is_absent, rng.beta(*ABSENT_SHAPES, present.shape), present)


class Rate(rsa.Rating):
    """Times a year, whose logarithm is normal around the prediction."""

    quantity = "mean log yearly rate"
    additive = True

    def __init__(self, sd: Any) -> None:
        super().__init__(sd=sd)

    def read(self, frame: pd.DataFrame, column: Hashable) -> np.ndarray:
        return log_rate(super().read(frame, column))

    def as_cell(self, responses: np.ndarray) -> np.ndarray:
        return np.exp(responses)

    def statistics(self, responses: np.ndarray, present: np.ndarray) -> np.ndarray:
        return np.stack([responses, responses**2])

    def log_prob(self, values: Tensors, statistics: Tensor) -> Tensor:
        (first, second), sd = statistics, values["sd"]
        squares = (values["prediction"] - first).square() + (second - first**2)
        return (-squares / (2 * sd.square()) - sd.log() - math.log(2 * math.pi) / 2).sum(-2)

    def sample(self, values: Arrays, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(values["prediction"], values["sd"])


def log_rate(rates: np.ndarray) -> np.ndarray:
    return np.log(np.where(rates == 0, math.exp(NEVER), rates))
