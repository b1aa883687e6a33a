"""Stochastic variational inference with a Gaussian guide, checked and corrected by importance sampling."""

import math

import numpy as np
import torch

from rsa_pyro.errors import ConvergenceError
from rsa_pyro.fitting.inference.bridge import Elliptical
from rsa_pyro.fitting.inference.density import Density
from rsa_pyro.fitting.inference.draws import LARGEST_PARETO_K, Draws, diagnose, effective_size, pareto_k
from rsa_pyro.fitting.inference.history import resample
from rsa_pyro.fitting.inference.hmc import starting_points
from rsa_pyro.fitting.inference.metric import Metric
from rsa_pyro.progress import Progress

STEPS, PARTICLES = 400, 32
MOST_DENSE_DIMENSIONS = 150
MOST_DRAWS_PER_EFFECTIVE = 50


def svi(density: Density, ess: float, progress: Progress) -> Draws:
    guide = _fit_guide(density, progress)
    points, log_weights = torch.zeros(0, density.dimension), torch.zeros(0)
    while len(points) < MOST_DRAWS_PER_EFFECTIVE * ess:
        more = guide.sample(max(len(points) // 2, math.ceil(2 * ess), 2000))
        points = torch.cat([points, more])
        log_weights = torch.cat([log_weights, density.log_prob(more) - guide.log_prob(more)])
        if effective_size(log_weights) >= 2 * ess:
            break
    size = 4 * math.ceil(ess)
    k, effective = pareto_k(log_weights), 1 / (1 / float(effective_size(log_weights)) + 1 / size)
    if not (k <= LARGEST_PARETO_K and effective >= ess):
        raise ConvergenceError(
            f"SVI's Gaussian guide is too far from the posterior of {', '.join(density.shapes)} (Pareto k {k:.2f}, "
            f'ESS {effective:.0f} of {ess:g}), so there is no result. Use sampler="auto".'
        )
    chosen = resample(log_weights.softmax(0), size)[torch.randperm(size)]
    draws = diagnose(density, points[chosen].view(4, -1, density.dimension))
    for table in (draws.ess_bulk, draws.ess_tail):  # shuffled copies look independent, and are not
        table.update({name: np.asarray(np.minimum(value, effective)) for name, value in table.items()})
    draws.notes.append(
        f"These draws are approximate. They come from a Gaussian guide, reweighted (Pareto k {k:.2f}), and would miss "
        "a second mode. They are not chains, so R-hat says nothing about them."
    )
    return draws


def _fit_guide(density: Density, progress: Progress) -> Elliptical:
    """Natural-gradient ascent on the evidence lower bound, which needs no learning rate suited to the model's scale."""
    dimension = density.dimension
    dense = dimension <= MOST_DENSE_DIMENSIONS
    starts = starting_points(density, PARTICLES)
    mean, scale = starts[density.log_prob(starts).argmax()], torch.full((dimension,), 0.1)
    factor = torch.eye(dimension if dense else 0)
    for step in range(STEPS):
        noise = torch.randn(PARTICLES, dimension)
        noise = torch.cat([noise, -noise])
        gradient = (
            density.gradient(mean + scale * (noise @ factor.T if dense else noise))[1].nan_to_num(0, 0, 0) * scale
        )
        pull = (gradient @ factor if dense else gradient) + noise  # zero everywhere once the guide is exact
        rate = 0.3 * min(1, 2 * (1 - step / STEPS)) ** 2
        shift = pull.mean(0)
        if dense:
            moment = pull.T @ noise / len(noise)
            values, vectors = torch.linalg.eigh((moment + moment.T) / 2)
            damping = 1 + rate * values.abs()
            shift = factor @ vectors @ (rate * (shift @ vectors) / damping).clamp(-3, 3)
            factor = factor @ (vectors * (rate / 2 * values / damping).exp()) @ vectors.T
            mean = mean + scale * shift
        else:
            values = (pull * noise).mean(0)
            damping = 1 + rate * values.abs()
            mean = mean + scale * (rate * shift / damping).clamp(-3, 3)
            scale = scale * (rate / 2 * values / damping).exp()
        progress("Fitting the guide", step + 1, STEPS)
    if not dense:
        return Elliptical(mean, Metric.diagonal(scale))
    directions, stretch, _ = torch.linalg.svd(factor)
    return Elliptical(mean, Metric(scale, directions, stretch))
