"""The posteriors of many data sets from one design.

They share their conditions, so one bank of prior draws and predictions serves them all as an importance sample. Where
its weights are poor, a proposal is adapted to that data set and joined to the bank. Where that fails too, and for
models that are not made of plain choices, the data set is fitted as `fit` would fit it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from pyro.distributions import MultivariateStudentT
from torch import Tensor

from rsa_pyro.engine.batching import Batched
from rsa_pyro.errors import ConvergenceError, InputError
from rsa_pyro.fitting.cut import is_cut, sample
from rsa_pyro.fitting.inference import sites
from rsa_pyro.fitting.inference.density import Values, isolated
from rsa_pyro.fitting.inference.draws import LARGEST_PARETO_K, effective_size, pareto_k
from rsa_pyro.fitting.observation import observations
from rsa_pyro.planning.choices import Outcomes, log_chances, log_likelihood, only_choices
from rsa_pyro.planning.study import Answers, Study

_BANK_DRAWS, _FEWEST_BANK_DRAWS, _BANK_NUMBERS = 2**14, 2**10, 2**23
_MOST_DIMENSIONS = 12
_ROUNDS = 7
_DEGREES = 5.0


@dataclass
class Posterior:
    method: str
    """"shared", "adapted", "fit", "impossible" (the model rules the data out) or "failed" (no convergence)."""
    log_evidence: float
    ess: float = math.nan
    draws: Tensor = field(default_factory=lambda: torch.zeros(0, 0))
    """Shaped (draw, entry of a parameter)."""
    weights: Tensor = field(default_factory=lambda: torch.zeros(0))


@dataclass
class _Points:
    points: Tensor
    log_prior: Tensor
    entries: Tensor
    logs: Tensor


class Fitter:
    """Fits a model to the data sets that it, or a rival, gave on one expanded design."""

    def __init__(self, study: Study, ess: float, seed: int) -> None:
        self.study, self.ess, self.seed, self.density = study, ess, seed, study.run.density
        self.outcomes = Outcomes(study) if only_choices(study) else None
        self._options: dict[Fitter, np.ndarray] = {}
        self._chances = Batched(self._predict)

    def fit(self, source: Fitter, answers: Answers, seed: int) -> Posterior:
        posterior = self._fit(source, answers, seed)
        # A model's own data are possible, even where no draw from its prior shows it.
        return Posterior("failed", math.nan) if source is self and posterior.method == "impossible" else posterior

    def _fit(self, source: Fitter, answers: Answers, seed: int) -> Posterior:
        if self._bank is not None and self.outcomes and source.outcomes:
            if source not in self._options:
                self._options[source] = self.outcomes.options_like(source.outcomes)
            chosen = np.take_along_axis(self._options[source], source.outcomes.chosen(answers)[:, None], 1)[:, 0]
            counts = torch.as_tensor(np.bincount(chosen, minlength=len(self.outcomes.labels)), dtype=torch.float64)
            with isolated(seed):
                if posterior := self._reweigh(self._bank, counts):
                    return posterior
        run = self.study.answered(source.study.filled(answers))
        try:
            run.require_possible()
        except InputError:
            return Posterior("impossible", -math.inf)
        try:
            draws = sample(run, "auto", seed=seed, ess=self.ess)
        except ConvergenceError:
            return Posterior("failed", math.nan)
        size = math.prod(draws.points.shape[:2])
        entries = self._entries({name: value.flatten(0, 1) for name, value in draws.values.items()}, size)
        ess = min((float(np.nanmin(each, initial=size)) for each in draws.ess_bulk.values()), default=math.nan)
        evidence = math.nan if draws.log_evidence is None else draws.log_evidence
        return Posterior("fit", evidence, ess, entries, torch.full((size,), 1 / size, dtype=torch.float64))

    def _entries(self, values: Values, size: int) -> Tensor:
        columns = [values[name].reshape(size, -1).double() for name in self.density.shapes]
        return torch.cat([torch.zeros(size, 0, dtype=torch.float64), *columns], 1)

    @cached_property
    def _bank(self) -> _Points | None:
        has_latent = any(site.observation.latent is not None for site in self.study.sites.values())
        is_plain = not (has_latent or self.density.discrete or is_cut(self.study.run))
        if not (self.outcomes and is_plain and self.density.dimension <= _MOST_DIMENSIONS):
            return None
        size = min(_BANK_DRAWS, max(_BANK_NUMBERS // len(self.outcomes.labels), _FEWEST_BANK_DRAWS))
        with isolated(self.seed):
            return self._evaluate(self.density.prior_points(size if self.density.dimension else 1))

    def _predict(self, row: Values) -> Values:
        with sites.SetValues(lambda site: row[site["name"]]):
            found = observations(sites.run(self.study.run.program))
        chances = []
        for name, site in self.study.sites.items():
            table = found[name].values(found[name].design.conditions)["prediction"][0]
            chances.append(table.flatten().index_select(0, torch.as_tensor(np.flatnonzero(site.present))))
        return {"": torch.cat(chances).double()}

    def _evaluate(self, points: Tensor) -> _Points:
        log_prior = self.density.evaluate(points)[0]
        # A point so far out that the model overflows has no weight, so any other can stand in for it.
        values = self.density.constrain(torch.where(log_prior.isfinite()[:, None], points, points[log_prior.argmax()]))
        logs = log_chances(self._chances(values or {"": torch.zeros(len(points))})[""])
        return _Points(points, log_prior, self._entries(values, len(points)), logs)

    def _reweigh(self, bank: _Points, counts: Tensor) -> Posterior | None:
        """None if no importance sample passes the checks."""
        in_bank = log_likelihood(bank.logs, counts).masked_fill(bank.log_prior == -math.inf, -math.inf)
        if in_bank.max() == -math.inf:
            return Posterior("impossible", -math.inf)
        if not self.density.dimension:
            return Posterior("shared", float(in_bank))
        if in_bank.isfinite().sum() < 20 * self.density.dimension:
            return None
        points, entries, log_weights = bank.points, bank.entries, in_bank - math.log(len(in_bank))
        # The rest of the bank is too unlikely to matter, under any proposal: its weights can only shrink.
        kept = (in_bank > in_bank.max() - 30) | (in_bank >= in_bank.topk(20 * points.shape[1]).values[-1])
        for attempt in range(_ROUNDS + 1):
            ess = float(effective_size(log_weights))
            if ess >= self.ess and pareto_k(log_weights) <= LARGEST_PARETO_K:
                evidence = float(log_weights.logsumexp(0))
                return Posterior("adapted" if attempt else "shared", evidence, ess, entries, log_weights.softmax(0))
            if attempt == _ROUNDS or math.isnan(ess):
                break
            size = math.ceil(self.ess * max(3, 1.5**attempt))
            proposal = _proposal(points, log_weights)
            new = self._evaluate(proposal.sample((size,)))
            points, entries = torch.cat([bank.points[kept], new.points]), torch.cat([bank.entries[kept], new.entries])
            log_prior = torch.cat([bank.log_prior[kept], new.log_prior])
            # As one sample from the mixture of prior and proposal, the bank still covers what the proposal misses.
            mixture = torch.logaddexp(log_prior + math.log(len(in_bank)), proposal.log_prob(points) + math.log(size))
            log_weights = log_prior + torch.cat([in_bank[kept], log_likelihood(new.logs, counts)]) - mixture
        return None


def _proposal(points: Tensor, log_weights: Tensor) -> MultivariateStudentT:
    """Fitted to weights that are flattened until enough points count."""
    dimension = points.shape[1]
    for _ in range(60):
        if effective_size(log_weights) >= 5 * dimension + 5:
            break
        log_weights = 0.7 * log_weights
    weights = log_weights.softmax(0)
    centred = points - (mean := weights @ points)
    covariance = (centred.T * weights) @ centred
    covariance += torch.diag(1e-9 * covariance.diagonal() + 1e-18)
    return MultivariateStudentT(_DEGREES, mean, torch.linalg.cholesky(covariance), validate_args=False)
