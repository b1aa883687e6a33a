"""Tables of Boolean parameters, such as a lexicon, which have too many joint values to sum out.

Factorised guides are fitted by score-function gradients. They cannot see how entries depend on each other, so they
only propose: Metropolis chains that also flip single entries turn their proposals into draws from the posterior.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.distributions import Bernoulli, Normal

from rsa_pyro.errors import ModelError
from rsa_pyro.fitting.inference.density import Density
from rsa_pyro.fitting.inference.draws import LARGEST_PARETO_K, Draws, diagnose, effective_size, pareto_k
from rsa_pyro.learning.estimators import Rounds, surrogate_reward
from rsa_pyro.progress import Progress

GUIDES, PARTICLES, STEPS = 8, 32, 240
CHAINS, WARM_UP, FIRST_SWEEPS, MOST_SWEEPS = 32, 40, 128, 4096
EVIDENCE_DRAWS = 16_384


@dataclass
class Guides:
    """Independent entries and normal continuous parameters. Each tensor is shaped (guide, coordinate)."""

    logits: Tensor
    mean: Tensor
    log_sd: Tensor

    def sample(self, n: int) -> Tensor:
        """States, which are the entries and then the unconstrained point, shaped (n, guide, coordinate)."""
        return torch.cat([Bernoulli(logits=self.logits).sample((n,)), self._normal().sample((n,))], -1)

    def log_prob(self, states: Tensor) -> Tensor:
        entries, point = states.tensor_split([self.logits.shape[1]], -1)
        return Bernoulli(logits=self.logits).log_prob(entries).sum(-1) + self._normal().log_prob(point).sum(-1)

    def _normal(self) -> Normal:
        return Normal(self.mean, self.log_sd.exp(), validate_args=False)

    def widened(self) -> "Guides":
        """A proposal must reach whatever the posterior allows."""
        limit = math.log(2 * self.logits.shape[1] + 8)
        return Guides(self.logits.clamp(-limit, limit), self.mean, self.log_sd + math.log(1.5))

    def propose(self, n: int) -> Tensor:
        """States from the equal mixture of the guides."""
        return self.sample(n)[torch.arange(n), torch.randint(GUIDES, (n,))]

    def mixture_log_prob(self, states: Tensor) -> Tensor:
        return self.log_prob(states[:, None]).logsumexp(1) - math.log(GUIDES)


def _entries(density: Density, states: Tensor) -> dict[str, Tensor]:
    sizes = [density.shapes[name].numel() for name in density.booleans]
    parts = states[:, : sum(sizes)].split(sizes, 1)
    return {name: part.reshape(-1, *density.shapes[name]) for name, part in zip(density.booleans, parts, strict=True)}


def _log_joint(density: Density, states: Tensor) -> Tensor:
    return density.log_joint(states[:, states.shape[1] - density.dimension :], _entries(density, states))


def fit_guides(density: Density, progress: Progress) -> Guides:
    """Ascend the evidence lower bound from several starts, since a lexicon can have several rival readings."""
    size = sum(density.shapes[name].numel() for name in density.booleans)
    points = density.prior_points(256)
    log_sd = points.std(0).log() if density.dimension else points[0]
    guides = Guides(torch.randn(GUIDES, size) / 2, points[:GUIDES].clone(), (log_sd - 1).repeat(GUIDES, 1))
    learned = [guides.logits, guides.mean, guides.log_sd]
    mean_squares = [torch.zeros_like(tensor) for tensor in learned]
    for step in range(STEPS):
        states = guides.sample(PARTICLES)
        log_joint = _log_joint(density, states.flatten(0, 1)).view(PARTICLES, GUIDES)
        if not log_joint.isfinite().any():
            raise ModelError(f"The data are impossible under most values of {density.booleans[0]!r}. Add a lapse.")
        # The model comes in gradually, so that an entry is not settled before the others have had their say.
        weight = 0.01 ** max(0, 1 - 2 * step / STEPS)
        log_joint = log_joint.clamp(min=log_joint[log_joint.isfinite()].min() - 10)
        with torch.enable_grad():
            tracked = [tensor.detach().requires_grad_() for tensor in learned]
            score = Guides(*tracked).log_prob(states)
            bound = surrogate_reward(Rounds(weight * log_joint - score.detach(), score), "leave-one-out")
            gradients = torch.autograd.grad(bound.sum(), tracked)
        rate = 0.3 * min(1, 3 * (1 - step / STEPS))
        for tensor, gradient, mean_square, share in zip(learned, gradients, mean_squares, (1, 0.2, 0.2), strict=True):
            mean_square.lerp_(gradient**2, max(0.1, 1 / (step + 1)))
            tensor += share * rate * gradient / (mean_square.sqrt() + 1e-3)
        guides.logits.clamp_(-8, 8)
        progress("Fitting the guide", step + 1, STEPS)
    return guides


class _Chains:
    def __init__(self, density: Density, guides: Guides) -> None:
        self.density, self.proposal = density, guides.widened()
        self.states = self.proposal.sample(CHAINS // GUIDES).flatten(0, 1)
        self.log_joint = _log_joint(density, self.states)
        self.size, self.step = guides.logits.shape[1], guides.log_sd.median(0).values.exp()

    def _move(self, proposed: Tensor, correction: Tensor | float = 0.0) -> None:
        log_joint = _log_joint(self.density, proposed)
        accepted = torch.rand(CHAINS).log() < log_joint - self.log_joint + correction
        self.states = torch.where(accepted[:, None], proposed, self.states)
        self.log_joint = torch.where(accepted, log_joint, self.log_joint)

    def _jitter(self) -> Tensor:
        noise = self.step * torch.randn(CHAINS, len(self.step)) * (1.5 * torch.randn(CHAINS, 1)).exp()
        return torch.nn.functional.pad(noise, (self.size, 0))

    def sweep(self) -> Tensor:
        for _ in range(2):
            proposed, log_prob = self.proposal.propose(CHAINS), self.proposal.mixture_log_prob
            self._move(proposed, log_prob(self.states) - log_prob(proposed))
            if len(self.step):
                self._move(self.states + self._jitter())
        for move in range(self.size // 2 + 1):
            # Every other move flips two entries, which lets one word take another's place.
            chosen = torch.randint(self.size, (CHAINS, 1 + move % 2))
            self._move(self.states.scatter(1, chosen, 1 - self.states.gather(1, chosen)))
        return self.states


def score_function(density: Density, ess: float, progress: Progress) -> Draws:
    chains = _Chains(density, fit_guides(density, progress))
    for _ in range(WARM_UP):
        chains.sweep()
    visited: list[Tensor] = []
    while True:
        visited += [chains.sweep() for _ in range(len(visited) or FIRST_SWEEPS)]
        states = torch.stack(visited[:: len(visited) // (2 * FIRST_SWEEPS) or 1], 1)
        draws = diagnose(density, states[..., chains.size :].contiguous())
        draws.add(_entries(density, states.flatten(0, 1)))
        shortfall = draws.shortfall(ess)
        progress("Sampling", min(1 / max(shortfall, 1e-9), 1) * ess, ess)
        if shortfall <= 1:
            break
        if len(visited) >= MOST_SWEEPS or (len(visited) > FIRST_SWEEPS and len(visited) * shortfall > 4 * MOST_SWEEPS):
            raise draws.failure(ess, "The score-function sampler", "Graded entries mix more easily than Boolean ones.")

    proposed = chains.proposal.propose(EVIDENCE_DRAWS)
    log_weights = _log_joint(density, proposed) - chains.proposal.mixture_log_prob(proposed)
    if (effective := float(effective_size(log_weights))) >= 200 and pareto_k(log_weights) <= LARGEST_PARETO_K:
        draws.log_evidence = float(log_weights.logsumexp(0)) - math.log(EVIDENCE_DRAWS)
        draws.log_evidence_se = math.sqrt(max(1 / effective - 1 / EVIDENCE_DRAWS, 0))
    return draws
