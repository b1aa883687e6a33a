"""Generics and habituals in NumPyro, with sufficient statistics and the speaker in closed form."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.nn import log_sigmoid, logsumexp
from jax.scipy.special import betaln, ndtr

FLOOR = 2.2e-16


def _uniform(name, low, high, size):
    return numpyro.sample(name, dist.Uniform(low, high).expand([size]).to_event(1))


def _shapes(name, size):
    mean, concentration = _uniform(f"{name}_mean", 0, 1, size), _uniform(f"{name}_concentration", 0, 100, size)
    return mean * concentration, (1 - mean) * concentration


def _score_beta(name, a, b, statistics):
    n, logs, log_rests = statistics
    numpyro.factor(name, ((a - 1) * logs + (b - 1) * log_rests - n * betaln(a, b)).sum())


def _binned(a, b, logs, weights):
    log_norm, shapes, k = -betaln(a, b), jnp.stack([a, b]), np.arange(10)[:, None, None]
    inner = weights @ jnp.exp(logs @ jnp.stack([a, b, log_norm]))
    series = 1 + jnp.cumprod(0.01 * (a + b + k) / (shapes + k + 1), 0).sum(0)
    ends = jnp.exp(shapes * np.log(0.01) + shapes[::-1] * np.log(0.99) + log_norm) * series / shapes
    return jnp.concatenate([ends[:1], inner, ends[1:]]) + FLOOR


def _endorsements(log_odds, yes, asked):
    return asked * log_sigmoid(log_odds) - (asked - yes) * log_odds


def generics(rated, ratings, raters, referents, own, yes, asked, states, logs, weights):
    size = rated.max() + 1
    phi, (a, b) = _uniform("phi", 0, 1, size), _shapes("prevalence", size)
    present = (
        (jnp.log(phi) - betaln(a, b))[rated] + (a[rated] - 1) * np.log(ratings) + (b[rated] - 1) * np.log1p(-ratings)
    )
    absent = jnp.log1p(-phi)[rated] + np.log(100) + 99 * np.log1p(-ratings)
    numpyro.factor("ratings", raters @ jnp.logaddexp(present, absent))
    referent = _shapes("referent", len(own))
    _score_beta("referents", *referent, referents)

    alpha = numpyro.sample("alpha", dist.Uniform(0, 10))
    truth = (states - states[0]) / np.ptp(states)
    prior = phi * _binned(a, b, logs, weights) + (1 - phi) * _binned(jnp.ones(1), jnp.full(1, 100.0), logs, weights)
    log_odds = alpha * (np.log(truth[1:, None]) - jnp.log(truth @ prior)[own])
    joint = jnp.log(_binned(*referent, logs, weights)[1:]) + _endorsements(log_odds, yes, asked)
    numpyro.factor("endorsement", logsumexp(joint, 0).sum())


def habituals(shares, rates, own, bins, yes, asked, edges):
    n, first, second = rates
    a, b = _shapes("share", len(n))
    _score_beta("shares", a, b, shares)
    mean, sd = _uniform("rate_mean", -5, 10, len(n)), _uniform("rate_sd", 0, 10, len(n))
    numpyro.factor("rates", (-(second - 2 * mean * first + n * mean**2) / (2 * sd**2) - n * jnp.log(sd)).sum())
    phi = numpyro.sample("phi", dist.Beta(a, b).to_event(1))

    alpha = numpyro.sample("alpha", dist.Uniform(0, 10))
    truth = np.linspace(0, 1, len(edges) - 1)
    masses = jnp.diff(ndtr((edges[:, None] - mean) / sd), axis=0) + FLOOR
    true = (phi * (truth @ masses) / masses.sum(0)).reshape(-1, 2).mean(1)
    numpyro.factor("endorsement", _endorsements(alpha * (np.log(truth[bins]) - jnp.log(true)[own]), yes, asked).sum())
