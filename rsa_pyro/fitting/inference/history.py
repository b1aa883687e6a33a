"""What recent proposals have found out about the posterior, for fitting the next one."""

import math
from collections import deque
from dataclasses import dataclass

import torch
from torch import Tensor

from rsa_pyro.fitting.inference.draws import effective_size
from rsa_pyro.fitting.inference.mixture import Mixture

REMEMBERED = 4
MOST_POINTS = 128  # per dimension, that a proposal is fitted to


@dataclass
class Particles:
    points: Tensor
    log_prior: Tensor
    log_likelihood: Tensor

    def __getitem__(self, index: Tensor | slice) -> "Particles":
        return Particles(self.points[index], self.log_prior[index], self.log_likelihood[index])

    def __len__(self) -> int:
        return len(self.points)

    @classmethod
    def join(cls, parts: list["Particles"]) -> "Particles":
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def log_prob(self, power: float) -> Tensor:
        return self.log_prior + power * self.log_likelihood


def resample(weights: Tensor, size: int) -> Tensor:
    """The indices of a systematic sample."""
    marks = (torch.arange(size) + torch.rand(())) / size
    cumulative = weights.cumsum(0)
    return torch.searchsorted(cumulative, marks * cumulative[-1])


class History:
    """Every point that the last few proposals offered, whether or not it was accepted."""

    def __init__(self) -> None:
        self._batches: deque[tuple[Particles, Mixture]] = deque(maxlen=REMEMBERED)

    def add(self, offered: Particles, proposal: Mixture) -> None:
        self._batches.append((offered, proposal))

    def fit(self, power: float, particles: Particles, log_weights: Tensor) -> Mixture:
        """A proposal for the posterior at `power`, from the history and from weighted particles."""
        # Each sample counts by its effective size, and about half of the particles are copies.
        pool, weights = particles, log_weights.softmax(0) * effective_size(log_weights) / 2
        if self._batches:
            offered = Particles.join([batch for batch, _ in self._batches])
            # As one sample from the mixture of all the proposals, a point that one of them missed has a modest weight.
            each = [proposal.log_prob(offered.points) + math.log(len(batch)) for batch, proposal in self._batches]
            found = (offered.log_prob(power) - torch.stack(each).logsumexp(0)).softmax(0)
            if found.isfinite().all():
                # Truncated, so that no single point decides the fit.
                found = found.clamp(max=float(found.topk(int(len(found) ** 0.5) // 4).values[-1]))
                pool = Particles.join([pool, offered])
                weights = torch.cat([weights, found * found.sum() / found.square().sum()])
        most = max(MOST_POINTS * pool.points.shape[1], min(2 * int(weights.sum()), 8192))
        chosen, copies = resample(weights, most).unique_consecutive(return_counts=True)
        return Mixture(
            pool.points[chosen], pool[chosen].log_prob(power), copies / most, min(float(weights.sum()), most)
        )
