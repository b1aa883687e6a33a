"""A pragmatic pair learning by REINFORCE and Adam, written for speed in JAX.

Runs lie on the last axis, an epoch is one `lax.scan`, and the loss scores counts, so logarithms are never taken. NumPy
shuffles and draws the random numbers, several times faster than XLA does on a CPU. Each case is timed with every way
of indexing and of sharing runs among threads, and the fastest is reported.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

CORES = os.process_cpu_count() if hasattr(os, "process_cpu_count") else os.cpu_count()
jax.config.update("jax_num_cpu_devices", CORES)
ALPHA, EXAMPLES, BATCH, STEPS, RATE = 5, 1000, 32, 31, 0.001


def normalise(weights, axis):
    total = weights.sum(axis, keepdims=True)
    return weights * (1 / jnp.where(total > 0, total, 1))


def policies(lexica):
    """S1 as (state, message, run) and L1 as (message, state, run)."""
    speaker, imagined = (normalise(normalise(lexicon, 0) ** ALPHA, 1) for lexicon in lexica)
    return speaker, normalise(imagined, 0).swapaxes(0, 1)


def draw(policy, given, uniform, one_hot):
    size = len(policy)
    if size <= 10:
        sums = [policy[:, 0]]
        for column in range(1, size):
            sums.append(sums[-1] + policy[:, column])
        cumulative = jnp.stack(sums, 1)
    else:
        cumulative = jax.lax.associative_scan(jnp.add, policy, axis=1)
    if one_hot:
        rows = cumulative[0]
        for row in range(1, size):
            rows = jnp.where(given[:, None] == row, cumulative[row], rows)
        return sum((rows[:, k] <= uniform * rows[:, -1]).astype(jnp.int32) for k in range(size - 1))
    runs = jnp.arange(given.shape[-1])

    def at(column):
        return cumulative.at[given, column, runs].get(mode="promise_in_bounds", wrap_negative_indices=False)

    target, choice = uniform * at(size - 1), jnp.zeros_like(given)
    for bit in reversed(range((size - 1).bit_length())):
        further = jnp.minimum(choice + 2**bit, size)
        choice = jnp.where(at(further - 1) <= target, further, choice)
    return jnp.minimum(choice, size - 1)


def step(one_hot, carry, batch):
    lexica, means, squares, count = carry
    state, uniforms = batch
    (speaker, listener), pull_back = jax.vjp(policies, lexica)
    message = draw(speaker, state, uniforms[0], one_hot)
    reward = (draw(listener, message, uniforms[1], one_hot) == state).astype(jnp.float32)
    # A rewarded guess equals the state, so one table of counts serves both agents.
    wins = jnp.zeros_like(speaker).at[state, message, jnp.arange(state.shape[-1])]
    wins = wins.add(reward / -BATCH, mode="promise_in_bounds", wrap_negative_indices=False)
    scores = [jnp.where(w != 0, w / p, 0) for w, p in [(wins, speaker), (wins.swapaxes(0, 1), listener)]]
    (gradients,) = pull_back(tuple(scores))
    count += 1
    means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
    squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradients)
    rate, unbias = RATE / (1 - 0.9**count), 1 / (1 - 0.999**count)
    lexica = jax.tree.map(
        lambda b, m, v: jnp.maximum(b - rate * m / (jnp.sqrt(v * unbias) + 1e-7), 0), lexica, means, squares
    )
    return (lexica, means, squares, count), reward.mean(0)


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def epoch(one_hot, carry, states, uniforms):
    batches = states[:, : STEPS * BATCH].T.reshape(STEPS, BATCH, -1).astype(jnp.int32)
    carry, rewards = jax.lax.scan(partial(step, one_hot), carry, (batches, (uniforms >> 8) * 2.0**-24))
    return carry, rewards.mean(0)


def train_block(size, runs, epochs, one_hot, block):
    rng = np.random.Generator(np.random.SFC64([0, block]))

    def bits(*shape):
        return rng.bit_generator.random_raw(np.prod(shape) // 2).view(np.uint32).reshape(shape)

    states = rng.integers(size - 1, size=(runs, EXAMPLES), dtype=np.uint32)
    lexica = tuple(rng.normal(0.5, 0.01, (size, size, runs)).astype(np.float32) for _ in range(2))
    carry = (lexica, *(jax.tree.map(np.zeros_like, lexica) for _ in range(2)), np.float32(0))
    carry = jax.device_put(carry, jax.devices()[block % CORES])
    low = np.uint32(2 ** size.bit_length() - 1)
    for _ in range(epochs):
        shuffled = np.sort(bits(runs, EXAMPLES) & ~low | states) & low
        carry, reward = epoch(one_hot, carry, shuffled, bits(STEPS, 2, BATCH, runs))
    return np.asarray(reward)


def train(size, runs, epochs, one_hot, blocks):
    with ThreadPoolExecutor(CORES) as pool:
        rewards = pool.map(partial(train_block, size, -(-runs // blocks), epochs, one_hot), range(blocks))
        return float(np.concatenate(list(rewards)).mean())


def measure(states, runs, epochs):
    """Seconds for the fastest variant, with compilation left out, and the last epoch's mean reward."""

    def timed(epochs, variant):
        start = time.perf_counter()
        reward = train(states, runs, epochs, *variant)
        return {"seconds": time.perf_counter() - start, "reward": reward, "variant": variant}

    widths = (128, 32) if states <= 10 else (16, 1)
    splits = {min(runs, CORES * -(-runs // (width * CORES))) for width in widths}
    variants = [(one_hot, blocks) for one_hot in {False, states <= 10} for blocks in splits]
    for variant in variants:
        timed(1, variant)
    best = min(variants, key=lambda variant: timed(max(1, epochs // 4), variant)["seconds"])
    return min((timed(epochs, best) for _ in range(3)), key=lambda result: result["seconds"])


if __name__ == "__main__":
    print(json.dumps([measure(**case) for case in json.load(sys.stdin)]))
