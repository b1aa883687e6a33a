"""The posteriors of many data sets from one design.

They share their conditions, so one bank of prior draws and predictions serves them all as an importance sample. Where
its weights are poor, a proposal is adapted to that data set and joined to the bank. Where that fails too, and for
models whose likelihood is not linear in statistics of the data, the data set is fitted as `fit` would fit it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import torch
from scipy import special, stats
from torch import Tensor

from rsa_pyro.errors import ConvergenceError, InputError
from rsa_pyro.fitting.cut import sample
from rsa_pyro.fitting.inference.density import isolated
from rsa_pyro.fitting.inference.draws import LARGEST_PARETO_K, pareto_k
from rsa_pyro.fitting.model import Tables
from rsa_pyro.fitting.problem import Problem
from rsa_pyro.planning.choices import log_likelihood
from rsa_pyro.planning.linear import Linear, Points, Statistics, is_linear
from rsa_pyro.planning.study import Answers, Study

ESS, EVIDENCE_ESS = 400, 200
"""The effective sample size for estimates, and where only the evidence is wanted."""
_BANK_DRAWS, _FEWEST_BANK_DRAWS, _BANK_NUMBERS = 2**14, 2**10, 2**23
_NUMBERS_AT_ONCE = 2**20
_MOST_DIMENSIONS = 12
_ROUNDS = 9
_DEGREES = 5.0
_PROBES, _VALLEY = 16, 5.0  # bank draws, and nats of likelihood below theirs
_NEGLIGIBLE = 20.0  # nats of likelihood below the bank's best


@dataclass
class Posterior:
    method: str
    """"shared", "adapted", "fit", "impossible" (the model rules the data out) or "failed" (no convergence)."""
    log_evidence: float
    ess: float = math.nan
    draws: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    """Shaped (draw, entry of a parameter)."""
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))


class Fitter:
    """Fits a model to the data sets that it, or a rival, gave on one expanded design."""

    def __init__(self, study: Study, ess: float, seed: int) -> None:
        self.study, self.ess, self.seed, self.density = study, ess, seed, study.run.density
        self._linear = Linear(study) if is_linear(study) and self.density.dimension <= _MOST_DIMENSIONS else None
        self._statistics: dict[Fitter, Statistics] = {}
        self._standard: dict[tuple[int, int], np.ndarray] = {}

    def full_fit(self, source: Fitter, answers: Answers, seed: int) -> Callable[[], Posterior]:
        """A task that another process can run."""
        return partial(_fit, replace(self.study.problem, tables={}), source.study.filled(answers), self.ess, seed)

    def reweigh(self, source: Fitter, data_sets: Sequence[Answers]) -> list[Posterior | None]:
        """None for a data set of which no importance sample passes the checks."""
        found: list[Posterior | None] = [None] * len(data_sets)
        if self._linear is None:
            return found
        if source not in self._statistics:
            self._statistics[source] = Statistics(self.study, source.study)
        statistics, bank, dimension = self._statistics[source](data_sets), self._bank, self.density.dimension
        in_bank = log_likelihood(bank.coefficients, statistics).numpy()
        in_bank[:, bank.log_prior == -math.inf] = -math.inf
        samples = {}
        for at, own in enumerate(in_bank):
            if not (possible := np.count_nonzero(own > -math.inf)):
                found[at] = Posterior("impossible", -math.inf)
            elif not dimension:
                found[at] = Posterior("shared", float(own[0]))
            elif possible >= 20 * dimension:
                samples[at] = _Sample(bank, own, statistics[at])
        for attempt in range(_ROUNDS + 1):
            # A rival gives only its evidence, for which a proposal's points are worth more than the bank's.
            ess = EVIDENCE_ESS if attempt and source is not self else self.ess
            if attempt and samples:
                self._adapt(self._linear, list(samples.values()), attempt, ess)
            accepted = {}
            for at, each in list(samples.items()):
                found[at] = each.posterior("adapted" if attempt else "shared", ess)
                if found[at]:
                    accepted[at] = each
                if found[at] or not each.log_weights.max() > -math.inf:
                    del samples[at]
            for at in _across_valleys(self._linear, accepted) if attempt and accepted else ():
                found[at] = None
        return found

    @cached_property
    def _bank(self) -> Points:
        assert self._linear
        size = min(_BANK_DRAWS, max(_BANK_NUMBERS // self._linear.size, _FEWEST_BANK_DRAWS))
        with isolated(self.seed):
            return self._linear.evaluate(self.density.prior_points(size if self.density.dimension else 1).numpy())

    def _adapt(self, linear: Linear, samples: list[_Sample], attempt: int, ess: float) -> None:
        if (key := (math.ceil(math.log2(ess)) + (attempt - 1) // 2, attempt)) not in self._standard:
            self._standard[key] = _student_points(self.density.dimension, key[0], [self.seed, attempt])
        size = len(standard := self._standard[key])
        step = max(1, _NUMBERS_AT_ONCE // (size * linear.size))
        for group in (samples[start : start + step] for start in range(0, len(samples), step)):
            proposals = [_Proposal(each.points, each.log_weights) for each in group]
            new = linear.evaluate(np.vstack([each.mean + standard @ each.scale.T for each in proposals]))
            for at, (each, proposal) in enumerate(zip(group, proposals, strict=True)):
                each.join(proposal, new[at * size : (at + 1) * size])


def _across_valleys(linear: Linear, samples: dict[int, _Sample]) -> list[int]:
    """Those with a valley between their mean and one of the bank's best draws, which may lead to another mode.

    The weights of a proposal that has lost a mode look as good as any.
    """
    keys, step, doubtful = list(samples), max(1, _NUMBERS_AT_ONCE // (_PROBES * linear.size)), []
    for group in (keys[start : start + step] for start in range(0, len(keys), step)):
        middles = linear.evaluate(np.vstack([samples[at].halfway_to_the_best() for at in group]))
        for position, at in enumerate(group):
            if samples[at].dips(middles[position * _PROBES : (position + 1) * _PROBES]):
                doubtful.append(at)
    return doubtful


def _student_points(dimension: int, doublings: int, seed: list[int]) -> np.ndarray:
    """Scrambled Sobol points, whose averages are much more precise than those of as many independent draws."""
    sobol = stats.qmc.Sobol(dimension + 1, seed=np.random.default_rng(seed))
    uniform = sobol.random_base2(doublings) + 2.0 ** -(sobol.bits + 1)
    return special.ndtri(uniform[:, 1:]) * np.sqrt(_DEGREES / special.chdtri(_DEGREES, uniform[:, :1]))


def _normalized(log_weights: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Weights that sum to 1, the log of what they summed to, and their effective size."""
    weights = np.exp(log_weights - (top := log_weights.max()))
    weights /= (total := weights.sum())
    return weights, float(top + np.log(total)), float(1 / np.square(weights).sum())


class _Proposal:
    """A Student t, fitted to weights that are flattened until enough points count."""

    def __init__(self, points: np.ndarray, log_weights: np.ndarray) -> None:
        for power in 0.7 ** np.arange(60):
            weights, _, ess = _normalized(power * log_weights)
            if ess >= 5 * points.shape[1] + 5:
                break
        self.mean = weights @ points
        covariance = ((points - self.mean).T * weights) @ (points - self.mean)
        self.scale = np.linalg.cholesky(covariance + np.diag(1e-9 * covariance.diagonal() + 1e-18))

    def log_prob(self, points: np.ndarray) -> np.ndarray:
        half = len(self.mean) / 2
        distances = np.square(np.linalg.inv(self.scale) @ (points - self.mean).T).sum(0)
        log_norm = math.lgamma(_DEGREES / 2 + half) - math.lgamma(_DEGREES / 2) - half * math.log(_DEGREES * math.pi)
        return log_norm - np.log(self.scale.diagonal()).sum() - (_DEGREES / 2 + half) * np.log1p(distances / _DEGREES)


class _Sample:
    """One data set's importance sample: the bank's draws that matter, and those of its latest proposal."""

    def __init__(self, bank: Points, in_bank: np.ndarray, statistics: Tensor) -> None:
        self._bank, self._statistics = bank, statistics
        # The rest of the bank is too unlikely to matter, under any proposal: its weights can only shrink.
        self._kept = np.flatnonzero(in_bank > in_bank.max() - _NEGLIGIBLE)
        if len(self._kept) < (fewest := 20 * bank.points.shape[1]):
            self._kept = np.argpartition(in_bank, -fewest)[-fewest:]
        self._in_bank, self._new = in_bank[self._kept], bank[:0]
        self.log_weights = self._in_bank - math.log(len(in_bank))

    def _both(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(self._bank, name).take(self._kept, 0), getattr(self._new, name)])

    @property
    def points(self) -> np.ndarray:
        return self._both("points")

    def join(self, proposal: _Proposal, new: Points) -> None:
        self._new = replace(new, coefficients=torch.zeros(0))
        log_prior = self._both("log_prior")
        # As one sample from the mixture of prior and proposal, the bank still covers what the proposal misses.
        mixture = np.logaddexp(
            log_prior + math.log(len(self._bank.points)), proposal.log_prob(self.points) + math.log(len(new.points))
        )
        likelihood = np.concatenate([self._in_bank, log_likelihood(new.coefficients, self._statistics).numpy()])
        self.log_weights = log_prior + likelihood - mixture

    @cached_property
    def _best(self) -> np.ndarray:
        return np.argpartition(self._in_bank, -_PROBES)[-_PROBES:]

    def halfway_to_the_best(self) -> np.ndarray:
        return (self._bank.points[self._kept[self._best]] + _normalized(self.log_weights)[0] @ self.points) / 2

    def dips(self, halfway: Points) -> bool:
        heights = log_likelihood(halfway.coefficients, self._statistics).numpy()
        return bool((heights < self._in_bank[self._best] - _VALLEY).any())

    def posterior(self, method: str, least_ess: float) -> Posterior | None:
        weights, log_evidence, ess = _normalized(self.log_weights)
        if ess >= least_ess and pareto_k(torch.as_tensor(self.log_weights)) <= LARGEST_PARETO_K:
            return Posterior(method, log_evidence, ess, self._both("entries"), weights)
        return None


def _fit(problem: Problem, tables: Tables, ess: float, seed: int) -> Posterior:
    run = Study(problem).answered(tables)
    try:
        run.require_possible()
    except InputError:
        return Posterior("impossible", -math.inf)
    try:
        draws = sample(run, "auto", seed=seed, ess=ess)
    except ConvergenceError:
        return Posterior("failed", math.nan)
    size = math.prod(draws.points.shape[:2])
    entries = np.hstack([np.zeros((size, 0)), *(draws.values[name].reshape(size, -1) for name in run.density.shapes)])
    reached = min((float(np.nanmin(each, initial=size)) for each in draws.ess_bulk.values()), default=math.nan)
    evidence = math.nan if draws.log_evidence is None else draws.log_evidence
    return Posterior("fit", evidence, reached, entries, np.full(size, 1 / size))
