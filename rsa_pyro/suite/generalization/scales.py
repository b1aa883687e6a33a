"""The two scales that a generalization can be about, and the families of priors over them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyro.distributions as dist
from torch import Tensor

import rsa_pyro as rsa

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

    def binned(self, density: Any, *parameters: Any) -> rsa.Conditional:
        masses = rsa.discretize(self.state, density, *parameters, edges=self.edges)
        return self.distribution(masses.plain() + _LEAST_MASS)

    def distribution(self, masses: rsa.Table) -> rsa.Conditional:
        """Masses that are known to sum to 1."""
        return rsa.Conditional(masses, (self.state,), "P", normalized=True)


PREVALENCE = Scale("prevalence", (0, 0.01, *(step / 20 for step in range(1, 20)), 0.99, 1), (0, 1))
LOG_RATE = Scale("log_rate", tuple(step / 2 for step in range(-11, 20)), (-5, 9))


def beta(mean: Tensor, concentration: Tensor) -> dist.Beta:
    return dist.Beta(mean * concentration, (1 - mean) * concentration)


def prevalence_prior(phi: Any, mean: Any, concentration: Any) -> rsa.Conditional:
    """A share `phi` of categories have the property, with a Beta prevalence. In the rest it is all but absent."""
    present, absent = PREVALENCE.binned(beta, mean, concentration), PREVALENCE.binned(dist.Beta, *ABSENT_SHAPES)
    return PREVALENCE.distribution(present * phi + absent * (1 - phi))


def rate_prior(phi: Any, mean: Any, sd: Any, *, pooled: rsa.Variable | None = None) -> rsa.Conditional:
    """A share `phi` of people do it, at a normal log yearly rate. The rest never do. `pooled` is averaged over."""
    never = LOG_RATE.state <= LOG_RATE.midpoints[0]
    masses = LOG_RATE.binned(dist.Normal, mean, sd) * phi
    if pooled is not None:
        masses, phi = (rsa.uniform(pooled).expect(table) for table in (masses, phi))
    return LOG_RATE.distribution(masses + never * (1 - phi))
