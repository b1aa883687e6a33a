"""The evidence from posterior draws, by Meng and Wong's bridge sampling."""

import math

import torch
from arviz_stats.base import array_stats
from torch import Tensor

from rsa_pyro.fitting.inference.density import Density
from rsa_pyro.fitting.inference.draws import Draws
from rsa_pyro.fitting.inference.metric import Metric
from rsa_pyro.fitting.inference.mixture import Mixture, student_log_prob, student_noise

LARGEST_ERROR = 0.25  # beyond this the two samples barely overlap, and the error estimate itself is unreliable
MOST_MIXTURE_DIMENSIONS = 12


class Elliptical:
    """A multivariate t with the shape of a metric, whose tails are the lighter the more dimensions it has."""

    def __init__(self, centre: Tensor, metric: Metric) -> None:
        self.centre, self.metric, self.degrees = centre, metric, torch.tensor(4.0 + len(centre))

    def sample(self, n: int) -> Tensor:
        return self.centre + self.metric.colour(student_noise(len(self.centre), self.degrees.expand(n)))

    def log_prob(self, points: Tensor) -> Tensor:
        distance = self.metric.whiten(points - self.centre).square().sum(1)
        return student_log_prob(distance, len(self.centre), self.degrees) - self.metric.log_determinant


def add_evidence(density: Density, draws: Draws) -> None:
    """Give `draws` their log evidence, or a note that it cannot be had. This also runs the model's checks on them."""
    chains, length, dimension = draws.points.shape
    # The proposal is fitted to other draws than those that it is compared with, or the estimate would be biased.
    fitted, held = (half[:, :: max(1, chains * length // 2400)] for half in draws.points.chunk(2, 1))
    fitted, held = fitted.flatten(0, 1), held.flatten(0, 1)
    proposal: Mixture | Elliptical
    if dimension <= MOST_MIXTURE_DIMENSIONS:
        proposal = Mixture(
            fitted, density.log_prob(fitted), torch.full((len(fitted),), 1 / len(fitted)), len(fitted) / 3
        )
    else:
        some = fitted[torch.randperm(len(fitted))[:384]]
        proposal = Elliptical(fitted.mean(0), Metric.fit(some, density.gradient(some)[1]))
    at_posterior, at_proposal = (density.log_prob(x) - proposal.log_prob(x) for x in (held, proposal.sample(len(held))))

    log_evidence = at_posterior.median()
    for _ in range(200):
        above, below = (at_proposal - log_evidence).sigmoid(), (log_evidence - at_posterior).sigmoid()
        change = (above.mean() / below.mean()).log()
        log_evidence = log_evidence + change
        if not change.abs() > 1e-6:
            break
    else:
        change = torch.tensor(math.nan)
    if change.isfinite():
        effective = float(array_stats.ess(below.view(chains, -1).numpy(), method="mean"))
        error = math.sqrt(above.var() / above.mean() ** 2 / len(above) + below.var() / below.mean() ** 2 / effective)
        if error <= LARGEST_ERROR:
            draws.log_evidence, draws.log_evidence_se = float(log_evidence), error
            return
    draws.notes.append(
        "There is no log evidence: the posterior is too far from normal for bridge sampling with this many draws. "
        "Compare models by cross-validation."
    )
