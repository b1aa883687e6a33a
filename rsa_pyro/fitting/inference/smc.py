"""Tempered sequential Monte Carlo: a population of particles is led from the prior to the posterior."""

from math import inf

import torch
from torch import Tensor

from rsa_pyro.errors import ConvergenceError
from rsa_pyro.fitting.inference.density import Density
from rsa_pyro.fitting.inference.draws import REMEDIES, effective_size
from rsa_pyro.fitting.inference.history import History, Particles, resample
from rsa_pyro.fitting.inference.mixture import Mixture
from rsa_pyro.progress import Progress

KEPT_SHARE = 0.4  # of the effective particles, from one temperature to the next
MOVED_SHARE = 0.45  # of the particles, before the next temperature
MOST_MOVES = 12
MOST_TEMPERATURES = 200


def possible_prior_draws(density: Density, size: int) -> Particles:
    """Prior draws under which the data are possible: at least a quarter of `size`, unless they are very rare."""
    found: list[Particles] = []
    for _ in range(100):
        points = density.prior_points(size)
        drawn = Particles(points, *density.evaluate(points))
        found.append(drawn[drawn.log_prob(1) > -inf])
        count = sum(map(len, found))
        if 4 * count >= size or (not count and len(found) * size > 20_000):
            break
    if not count:
        density.explain(points[0])
    return Particles.join(found)


def temper(density: Density, history: History, progress: Progress) -> tuple[Particles, Tensor]:
    """Points that roughly follow the posterior, and their log weights."""
    size = max(64 * density.dimension, 1024 if density.work < 10_000 else 384)
    particles, power = possible_prior_draws(density, size), 0.0
    for _ in range(MOST_TEMPERATURES):
        rise = _next_rise(particles.log_likelihood, 1 - power)
        log_weights = rise * particles.log_likelihood
        finished, power = rise == 1 - power, power + rise
        progress("Tempering", power**0.25, 1)
        if finished:
            return particles, log_weights
        proposal = history.fit(power, particles, log_weights)
        particles = _move(density, particles[resample(log_weights.softmax(0), size)], proposal, power, history)
    raise ConvergenceError(
        f"SMC did not reach the posterior of {', '.join(density.shapes)} in {MOST_TEMPERATURES} steps. {REMEDIES}"
    )


def _next_rise(log_likelihood: Tensor, most: float) -> float:
    """The largest rise in the likelihood's power that leaves enough effective particles."""
    rise, wanted = most, KEPT_SHARE * len(log_likelihood)
    for ratio in (1e-8, 0.1, 0.1**0.1):  # each pass searches down from just above what the last one found
        while effective_size(rise * ratio * log_likelihood) < wanted:
            rise *= ratio
    return rise


def _move(density: Density, particles: Particles, proposal: Mixture, power: float, history: History) -> Particles:
    """Metropolis moves: independent proposals, alternating with a random walk when few of those are accepted."""
    size, dimension = particles.points.shape
    moved, walk = torch.zeros(size), False
    for move in range(MOST_MOVES):
        if walk:
            lengths = 2.4 / dimension**0.5 * 10 ** (-1.5 * torch.rand(size, 1))
            points, correction = particles.points + lengths * proposal.steps(size), torch.zeros(())
        else:
            proposal = history.fit(power, particles, torch.zeros(size)) if move else proposal
            points = proposal.sample(size)
            old, new = proposal.log_prob(torch.cat([particles.points, points])).chunk(2)
            correction = old - new
        proposed = Particles(points, *density.evaluate(points))
        if not walk:
            history.add(proposed, proposal)
        accepted = torch.rand(size).log() < proposed.log_prob(power) - particles.log_prob(power) + correction
        particles = Particles(
            torch.where(accepted[:, None], points, particles.points),
            torch.where(accepted, proposed.log_prior, particles.log_prior),
            torch.where(accepted, proposed.log_likelihood, particles.log_likelihood),
        )
        moved = (moved + accepted / (dimension + 1 if walk else 1)).clamp(max=1)
        if moved.mean() >= MOVED_SHARE:
            break
        walk = not walk and int(accepted.sum()) < 0.15 * size
    return particles
