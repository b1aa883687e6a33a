"""Soft reference and hyperbole, arranged as ours are: meanings once for each pair, and constants in NumPy."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.nn import log_softmax
from jax.scipy.special import gammaln, log_ndtr


def uniform(name, low, high):
    return numpyro.sample(name, dist.Uniform(low, high))


def soft_reference(kinds, signs, typicality, truth, pair_at, copies, costs, efforts, counts, offered, highest):
    """Pairs are gathered to (place, utterance, scene), with the target in the first place."""
    meaning = truth if len(truth) else 1.0
    for kind, sign in zip(kinds, signs, strict=True):
        meaning = meaning * (sign * uniform(f"fidelity_{kind}", 0.5, 1) + (sign != 1))
    if len(typicality):
        weight = uniform("truth_weight", 0, 1)
        meaning = uniform("sharpness", 0, 5) * ((1 - weight) * typicality + weight * meaning)
    totals = (jnp.exp(meaning)[pair_at] * copies[:, None]).sum(0)
    utility = uniform("alpha", 0, highest[0]) * (meaning[pair_at[0]] - jnp.log(totals))
    for name, effort in zip(costs, efforts, strict=True):
        utility = utility - uniform(f"cost_{name}", 0, highest[1]) * effort
    speaker = log_softmax(utility + np.where(offered, 0, -np.inf), axis=0)
    numpyro.factor("said", counts[counts > 0] @ speaker[counts > 0])


def hyperbole(prices, price_prior, expensive, trials, log_shares, rated, ratings):
    """Arrays are (goal, affect, item, price, utterance), or the last few of those. Responses come as sums."""
    affect_prior = np.stack([1 - expensive, expensive])
    exact, near = prices[:, None] == prices, prices[:, None] // 10 == prices // 10
    feels = affect_prior[:, :, None, :]
    success = np.stack(np.broadcast_arrays(exact, near, exact * feels, near * feels, feels))
    goal_prior = np.array([1, 1, 1, 1, 2]).reshape(-1, 1, 1, 1, 1)

    ratio = numpyro.sample("cost_ratio", dist.LogNormal(0, 1))
    exponent = numpyro.sample("exponent", dist.LogNormal(-0.5, 1))
    concentration = numpyro.sample("concentration", dist.LogNormal(2.5, 1.5))
    lapse, noise = numpyro.sample("lapse", dist.Beta(1, 3)), numpyro.sample("noise", dist.LogNormal(-1.5, 1))
    weights = success * jnp.where(prices % 10 == 0, 1, 1 / ratio)
    speaker = (goal_prior / weights.sum(-1, keepdims=True) * weights).sum(0)
    judged = jnp.exp(exponent * jnp.log(speaker * (price_prior * affect_prior)[..., None]))

    shares = judged.sum(0) / judged.sum((0, 2))[:, None]
    shapes = concentration * ((1 - lapse) * shares + lapse / len(prices))
    sliders = ((shapes - 1) * log_shares - trials[:, None] * gammaln(shapes)).sum()
    numpyro.factor("interpretation", sliders + trials.sum() * gammaln(concentration))

    mean = (judged[1] / judged.sum(0))[tuple(rated)]
    at_low, at_high, inside, first, second = ratings
    ends = at_low * log_ndtr(-mean / noise) + at_high * log_ndtr((mean - 1) / noise)
    squares = (second - 2 * first * mean + inside * mean**2) / noise**2
    numpyro.factor("affect", (ends - squares / 2 - inside * jnp.log(noise)).sum())
