"""Reference games at depth 1. Arrays end in (object, word), and constants are worked out in NumPy."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist


def speaker(meaning, alpha, cost=0.0):
    log_literal = -np.log(meaning.sum(-2, keepdims=True).clip(min=1))
    weights = meaning * jnp.exp(alpha * (log_literal - cost))
    return weights / weights.sum(-1, keepdims=True)


def costs(meaning, salience, costly, said, chosen):
    alpha, c = numpyro.sample("alpha", dist.Uniform(0, 10)), numpyro.sample("c", dist.Uniform(-0.4, 0.4))
    says = speaker(meaning, alpha, c * costly)
    listener = salience[:, None] * says / (salience @ says)
    for name, probs, counts in (("said", says, said), ("chosen", listener, chosen)):
        numpyro.factor(name, counts[counts > 0] @ jnp.log(probs[counts > 0]))


def listeners(meaning, chosen):
    alpha, lapse = numpyro.sample("alpha", dist.LogNormal(0.5, 1)), numpyro.sample("lapse", dist.Beta(1, 9))
    heard = chosen.any(1, keepdims=True)
    says = (speaker(meaning, alpha) * heard).sum(-1)
    listener = (1 - lapse) * says / says.sum(-1, keepdims=True) + lapse / says.shape[-1]
    numpyro.factor("chosen", (chosen.sum(-1) * jnp.log(listener)).sum())
