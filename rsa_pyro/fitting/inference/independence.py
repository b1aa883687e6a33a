"""Independence Metropolis chains from a proposal fitted to SMC's particles.

Particles share ancestors, so R-hat and ESS say nothing about them. These are true Markov chains, yet their proposals do
not depend on their states and are evaluated in one batch. The same proposals give the evidence by importance sampling.
"""

import math

import torch
from torch import Tensor

from rsa_pyro.errors import ConvergenceError
from rsa_pyro.fitting.inference.density import Density
from rsa_pyro.fitting.inference.draws import LARGEST_PARETO_K, Draws, Progress, converge, effective_size, pareto_k
from rsa_pyro.fitting.inference.mixture import Mixture
from rsa_pyro.fitting.inference.smc import resample, temper

CHAINS = 4
GOOD_EFFICIENCY = 0.6  # effective share of the proposals, at which refitting would not repay
MOST_REFITS = 5
ATTEMPTS = 3


def smc(density: Density, ess: float, progress: Progress) -> Draws:
    pool = _Pool(*temper(density, progress))
    pilot = CHAINS * max(32 * density.dimension, 256)
    for attempt in range(ATTEMPTS):
        efficiency = 0.0
        for _ in range(MOST_REFITS):
            chains = _Chains(density, pool.fit(), pool.draw(CHAINS))
            chains.propose(pilot * 2**attempt)
            efficiency, before = float(effective_size(chains.log_weights)) / len(chains.log_weights), efficiency
            if efficiency > GOOD_EFFICIENCY or 0.1 < efficiency < 1.15 * before:
                break
            pool.add(chains.points, chains.log_weights)
        # Rejections repeat draws, so a chain is worth about half of its importance sample.
        first = math.ceil(max(ess, 400) * min(1.9 / efficiency**1.2, 12) / CHAINS)
        most = math.ceil(max(ess, 400) * 20 * 2**attempt / CHAINS)
        draws = converge(density, chains.extend, first=first, most=most, ess=ess, progress=progress)
        k = pareto_k(chains.log_weights)
        if draws.shortfall(ess) <= 1 and k <= LARGEST_PARETO_K:
            n = len(chains.log_weights)
            draws.log_evidence = float(chains.log_weights.logsumexp(0)) - math.log(n)
            draws.log_evidence_se = math.sqrt(max(1 / float(effective_size(chains.log_weights)) - 1 / n, 0))
            return draws
        pool.add(chains.points, chains.log_weights)
    if draws.shortfall(ess) > 1:
        raise draws.failure(ess, "SMC", 'Or try sampler="hmc".')
    raise ConvergenceError(
        f"SMC did not cover the tails of the posterior of {', '.join(density.shapes)} (Pareto k {k:.2f}), so there is "
        'no result. Give priors with lighter tails, or try sampler="hmc".'
    )


class _Pool:
    """Weighted samples of the posterior from several proposals, each counted by its effective size."""

    def __init__(self, points: Tensor, log_weights: Tensor) -> None:
        self.points, self.weights = points[:0], log_weights[:0]
        self.add(points, log_weights)

    def add(self, points: Tensor, log_weights: Tensor) -> None:
        if not log_weights.isfinite().any():
            return
        weights = log_weights.softmax(0).clamp(max=len(points) ** -0.5)  # truncated, so that no point decides the fit
        self.points = torch.cat([self.points, points])
        self.weights = torch.cat([self.weights, weights * weights.sum() / weights.square().sum()])

    def draw(self, n: int) -> Tensor:
        return self.points[torch.multinomial(self.weights, n, replacement=True)]

    def fit(self) -> Mixture:
        points, weights, most = self.points, self.weights / self.weights.sum(), 8192
        if len(points) > most:
            points, weights = points[resample(weights, most)], torch.full((most,), 1 / most)
        return Mixture(points, weights, min(float(self.weights.sum()), most))


class _Chains:
    def __init__(self, density: Density, proposal: Mixture, starts: Tensor) -> None:
        self.density, self.proposal = density, proposal
        self.points, self.log_weights = starts[:0], torch.zeros(0)  # of every proposal so far
        self._used = 0
        self._states, self._state_weights = starts, self._weigh(starts).tolist()

    def _weigh(self, points: Tensor) -> Tensor:
        return torch.cat([self.density.log_prob(part) - self.proposal.log_prob(part) for part in points.split(8192)])

    def propose(self, n: int) -> None:
        points = self.proposal.sample(n)
        self.points = torch.cat([self.points, points])
        self.log_weights = torch.cat([self.log_weights, self._weigh(points)])

    def extend(self, steps: int) -> Tensor:
        start, self._used = self._used, self._used + CHAINS * steps
        if self._used > len(self.points):
            self.propose(self._used - len(self.points))
        offered = self.log_weights[start : self._used]
        weights, bars = offered.tolist(), (offered - torch.rand(len(offered)).log()).tolist()
        visited = []
        for chain in range(CHAINS):
            state, weight = chain - CHAINS, self._state_weights[chain]
            for offer in range(chain, len(weights), CHAINS):
                if bars[offer] > weight:
                    state, weight = offer, weights[offer]
                visited.append(state)
            self._state_weights[chain] = weight
        points = torch.cat([self.points[start : self._used], self._states])[visited].view(CHAINS, steps, -1)
        self._states = points[:, -1]
        return points
