"""Independence Metropolis chains from a proposal fitted to SMC's particles.

Particles share ancestors, so R-hat and ESS say nothing about them. These are true Markov chains, yet their proposals do
not depend on their states and are evaluated in one batch. The same proposals give the evidence by importance sampling.
"""

import math

import torch
from torch import Tensor

from rsa_pyro.errors import ConvergenceError
from rsa_pyro.fitting.inference.density import Density
from rsa_pyro.fitting.inference.draws import LARGEST_PARETO_K, Draws, converge, effective_size, pareto_k
from rsa_pyro.fitting.inference.history import History, Particles, resample
from rsa_pyro.fitting.inference.mixture import Mixture
from rsa_pyro.fitting.inference.smc import temper
from rsa_pyro.progress import Progress

CHAINS = 4
GOOD_EFFICIENCY = 0.6  # effective share of the proposals, at which refitting would not repay
MOST_REFITS = 5
ATTEMPTS = 4


class NotCovered(ConvergenceError):
    """No proposal covered the posterior. `points` are what SMC had found of it, for another sampler to start from."""

    points: Tensor


def smc(density: Density, ess: float, progress: Progress) -> Draws:
    history = History()
    particles, log_weights = temper(density, history, progress)
    pilot = CHAINS * max(32 * density.dimension, 256)
    for attempt in range(ATTEMPTS):
        efficiency = 0.0
        for _ in range(MOST_REFITS):
            starts = particles.points[torch.multinomial(log_weights.softmax(0), CHAINS, replacement=True)]
            chains = _Chains(density, history.fit(1, particles, log_weights), starts)
            chains.propose(pilot * 2 ** (attempt // 2))
            efficiency, before = float(effective_size(chains.log_weights)) / len(chains.log_weights), efficiency
            if efficiency > GOOD_EFFICIENCY or 0.3 < efficiency < 1.15 * before:
                break
            history.add(chains.offered, chains.proposal)
        # Rejections repeat draws, so a chain is worth about half of its importance sample.
        first = math.ceil(max(ess, 400) * min(1.9 / efficiency**1.2, 12) / CHAINS)
        most = first * 2 ** (attempt + 1)
        draws = converge(density, chains.extend, first=first, most=most, ess=ess, progress=progress)
        k = pareto_k(chains.log_weights)
        if draws.shortfall(ess) <= 1 and k <= LARGEST_PARETO_K:
            n = len(chains.log_weights)
            draws.log_evidence = float(chains.log_weights.logsumexp(0)) - math.log(n)
            draws.log_evidence_se = math.sqrt(max(1 / float(effective_size(chains.log_weights)) - 1 / n, 0))
            return draws
        history.add(chains.offered, chains.proposal)
    error = NotCovered(
        f"SMC did not cover the tails of the posterior of {', '.join(density.shapes)} (Pareto k {k:.2f}), so there is "
        'no result. Give priors with lighter tails, or try sampler="hmc".'
    )
    if draws.shortfall(ess) > 1:
        error = NotCovered(*draws.failure(ess, "SMC", 'Or try sampler="hmc".').args)
    error.points = particles.points[resample(log_weights.softmax(0), len(particles))]
    raise error


class _Chains:
    def __init__(self, density: Density, proposal: Mixture, starts: Tensor) -> None:
        self.density, self.proposal = density, proposal
        self.offered, self.log_weights = Particles(starts[:0], torch.zeros(0), torch.zeros(0)), torch.zeros(0)
        self._used = 0
        self._states, self._state_weights = starts, (density.log_prob(starts) - proposal.log_prob(starts)).tolist()

    def propose(self, n: int) -> None:
        points = self.proposal.sample(n)
        new = Particles(points, *self.density.evaluate(points))
        self.offered = Particles.join([self.offered, new])
        self.log_weights = torch.cat([self.log_weights, new.log_prob(1) - self.proposal.log_prob(points)])

    def extend(self, steps: int) -> Tensor:
        start, self._used = self._used, self._used + CHAINS * steps
        if self._used > len(self.offered):
            self.propose(self._used - len(self.offered))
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
        points = torch.cat([self.offered.points[start : self._used], self._states])[visited].view(CHAINS, steps, -1)
        self._states = points[:, -1]
        return points
