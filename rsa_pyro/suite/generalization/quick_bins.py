"""The mass of each bin, quickly. `discretize` keeps the digits of the farthest tail, which a floor would discard."""

import math
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from scipy.special import log_expit, logit
from torch import Tensor

MOST_CONCENTRATION = 100.0
"""Up to here, the fixed nodes of `beta` give every mass to within 1e-6."""
_SERIES_TERMS = 10


def normal(mean: Tensor, sd: Tensor, edges: tuple[float, ...]) -> Tensor:
    """Shaped (bin, *parameter shape)."""
    slope = 1 / (sd * math.sqrt(2))
    ends = mean.new_tensor(edges).reshape(-1, *[1] * mean.ndim)
    return torch.addcmul(-mean * slope, ends, slope).erf().diff(dim=0) / 2


def beta(a: Tensor, b: Tensor, edges: tuple[float, ...]) -> Tensor:
    """Shaped (bin, *parameter shape). The outer bins are [0, 0.01] and [0.99, 1], where the density may diverge."""
    shapes = torch.stack([a, b])
    flat = shapes.reshape(2, -1)
    total = flat.sum(0, keepdim=True)
    log_norm = total.lgamma() - flat.lgamma().sum(0, keepdim=True)
    logs, weights = (flat.new_tensor(part) for part in nodes(edges))
    inner = weights @ (logs @ torch.cat([flat, log_norm])).exp()
    # The hypergeometric series of the incomplete beta function. Mirrored, the upper end has its shapes exchanged.
    end, k = edges[1], torch.arange(_SERIES_TERMS).to(flat)[:, None, None]
    series = 1 + ((end * (total + k)).log() - (flat + (k + 1)).log()).cumsum(0).exp().sum(0)
    ends = (flat * logit(end) + (total * math.log1p(-end) + log_norm)).exp() * series / flat
    return torch.cat([ends[:1], inner, ends[1:]]).reshape(-1, *shapes.shape[1:])


@cache
def nodes(edges: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes in log odds, as (log x, log(1 − x), 1), and each inner bin's weights for them."""
    log_odds, weights, bins = [], [], []
    for position, (low, high) in enumerate(pairwise(logit(edges[1:-1]))):
        points, shares = np.polynomial.legendre.leggauss(round(3.4 + 3 * (high - low)))
        log_odds += list(low + (high - low) * (points + 1) / 2)
        weights += list(shares * (high - low) / 2)
        bins += [position] * len(points)
    logs = np.stack([log_expit(log_odds), log_expit(np.negative(log_odds)), np.ones(len(log_odds))], 1)
    return logs, np.eye(len(edges) - 3)[bins].T * weights
