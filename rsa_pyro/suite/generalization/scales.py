"""The two scales that a generalization can be about, and the families of priors over them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor

import rsa_pyro as rsa
from rsa_pyro.core.axes import Axes
from rsa_pyro.core.table import align, as_table
from rsa_pyro.suite.generalization import quick_bins

ABSENT_SHAPES = (1.0, 100.0)
"""The Beta distribution of prevalence in categories that lack a property."""
# As in the authors' programs, each bin keeps this much, so that no referent is impossible however narrow a density is.
_LEAST_MASS = 2.2e-16


@dataclass(frozen=True)
class Scale:
    """Bins, whose midpoints are the values of `state`."""

    name: str
    edges: tuple[float, ...]
    thresholds: tuple[float, float]
    """The range of the uniform prior on a fixed threshold."""

    @cached_property
    def midpoints(self) -> np.ndarray:
        return np.convolve(self.edges, [0.5, 0.5], "valid").round(9)

    @cached_property
    def state(self) -> rsa.Variable:
        return rsa.Variable(self.name, self.midpoints)

    def positions(self, values: Any) -> np.ndarray:
        """The bin that holds each value. An edge belongs to the bin above it."""
        return np.searchsorted(self.edges[1:-1], np.round(values, 9), side="right")

    def distribution(self, masses: rsa.Table) -> rsa.Conditional:
        """Masses that are known to sum to 1."""
        return rsa.Conditional(masses, (self.state,), "P", normalized=True)


PREVALENCE = Scale("prevalence", (0, 0.01, *(step / 20 for step in range(1, 20)), 0.99, 1), (0, 1))
LOG_RATE = Scale("log_rate", tuple(step / 2 for step in range(-11, 20)), (-5, 9))


def beta(mean: Tensor, concentration: Tensor) -> dist.Beta:
    return dist.Beta(mean * concentration, (1 - mean) * concentration)


def binned_beta(mean: Any, concentration: Any) -> rsa.Conditional:
    """The Beta distribution of a prevalence, by bin."""
    variables, (mean, concentration) = _aligned(mean, concentration)
    is_quick = (mean > 0) & (mean < 1) & (concentration > 0) & (concentration <= quick_bins.MOST_CONCENTRATION)
    if is_quick.all():
        masses = quick_bins.beta(mean * concentration, (1 - mean) * concentration, PREVALENCE.edges)
        return PREVALENCE.distribution(rsa.Table(masses + _LEAST_MASS, PREVALENCE.state, *variables))
    tables = (rsa.Table(part, *variables) for part in (mean, concentration))
    return PREVALENCE.distribution(
        rsa.discretize(PREVALENCE.state, beta, *tables, edges=PREVALENCE.edges) + _LEAST_MASS
    )


def prevalence_prior(phi: Any, mean: Any, concentration: Any) -> rsa.Conditional:
    """A share `phi` of categories have the property, with a Beta prevalence. In the rest it is all but absent."""
    absent = rsa.discretize(PREVALENCE.state, dist.Beta, *ABSENT_SHAPES, edges=PREVALENCE.edges).plain() + _LEAST_MASS
    phi = _share(phi)
    return PREVALENCE.distribution(binned_beta(mean, concentration) * phi + absent * (1 - phi))


def rate_prior(phi: Any, mean: Any, sd: Any, *, pooled: rsa.Variable | None = None) -> rsa.Conditional:
    """A share `phi` of people do it, at a normal log yearly rate. The rest never do. `pooled` is averaged over."""
    phi, sd, state = _share(phi), as_table(sd), LOG_RATE.state
    sd.require(sd.tensor > 0, lambda at: f"The sd of the log rate{at} is not positive. Keep it above 0.")
    variables, parameters = _aligned(mean, sd)
    masses = rsa.Table(quick_bins.normal(*parameters, LOG_RATE.edges) + _LEAST_MASS, state, *variables)
    groups = () if pooled is None else (pooled,)
    phi = phi if pooled is None else phi * rsa.uniform(pooled)
    doers = (masses * (phi / masses.sum(state))).sum(*groups)
    never = (1 - phi.sum(*groups)).apply(torch.relu)
    return LOG_RATE.distribution(doers + (state <= LOG_RATE.midpoints[0]) * never)


def _share(phi: Any) -> rsa.Table:
    table = as_table(phi)
    table.require((table.tensor >= 0) & (table.tensor <= 1), lambda at: f"phi{at} is not in [0, 1]. Keep it there.")
    return table


def _aligned(first: Any, second: Any) -> tuple[Axes, tuple[Tensor, Tensor]]:
    variables, parts = align(*(as_table(each).to(torch.float64) for each in (first, second)))
    return variables, torch.broadcast_tensors(*(part.value() for part in parts))
