"""Random small models against nested loops in arbitrary precision, which share no code with the library."""

import copy
import itertools
import random
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
import torch

import rsa_pyro as rsa
from rsa_pyro.core import factored

ALPHAS = [0, 0.4, 1, 1, 1, 2.7, 100, 1000]
SEEDS = [*range(40), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(40, 700))]


def random_model(seed):
    rng, choose = np.random.default_rng(seed), random.Random(seed).choice
    model = SimpleNamespace(
        sizes={"s": choose([2, 3]), "v": 2, "u": choose([2, 3, 4]), "z": 2, "o": 2, "q": 2},
        latent=choose(["lifted", "literal", "chosen"]),
        question=choose([False, True]),
        belief=choose([False, False, True]),
        social=choose([False, False, True]),
        depth=choose([1, 1, 2, 3]),
    )
    sparsity = choose([0, 0.2, 0.5])

    def weights(names, zeros=sparsity / 2):
        shape = [model.sizes[name] for name in names]
        # Exact in single precision, so that both precisions compute the same model.
        values = rng.integers(1, 65, shape) / 64 * (rng.random(shape) >= zeros)
        values.flat[rng.integers(values.size)] = 1
        return values

    model.answers = rng.integers(0, [[[2]], [[4]]], (2, model.sizes["s"], 2))
    model.parameters = {
        "meaning": weights("uzs", sparsity).round(choose([0, 6])),
        "literal_prior": weights("zsv"),
        "prior": weights("sv"),
        "latent_prior": weights("z"),
        "question_prior": weights("q"),
        "utterance_prior": weights("u"),
        "sight": weights("so", sparsity),
        "cost": weights("u") - 0.25,
        "worth": weights("s") * 2 - 1,
        "honesty": np.array(choose([0.0, 0.25, 1.0])),
        "alpha": np.array([np.float32(choose(ALPHAS)) for _ in range(model.depth)], dtype=float),
    }
    return model


def by_library(model, p):
    s, v, u, z, o = (rsa.Variable(name, range(model.sizes[name])) for name in "svuzo")
    q = rsa.Question("q", {k: lambda s, v, k=k: model.answers[k, s, v] for k in range(2)}, s, v)
    literal_prior = rsa.tabulate(p["literal_prior"], z, s, v)
    meaning, latent_prior = rsa.tabulate(p["meaning"], u, z, s), rsa.prior(z, p["latent_prior"])
    if model.latent == "literal":
        L0 = rsa.LiteralListener(meaning, hears=u, prior=(literal_prior * latent_prior).normalize(s, v, z))
        L0 = L0.marginal(s, v)
    else:
        L0 = rsa.LiteralListener(meaning, hears=u, prior=literal_prior.normalize(s, v))
    prior = rsa.prior([s, v], p["prior"])
    first = {"cost": p["cost"], "prior": p["utterance_prior"]}
    higher = {"cost": p["cost"], "utterance_prior": p["utterance_prior"], "prior": prior}
    if model.belief:
        prior = (prior * rsa.tabulate(p["sight"], s, o)).normalize(s, v, o)
        first["belief"] = prior.given(o)
    if model.social:
        log = (q.project(L0) if model.question else L0).log()
        first["utility"] = p["honesty"] * log + (1 - p["honesty"]) * L0.expect(rsa.tabulate(p["worth"], s))
    elif model.question:
        first["question"] = q
    if model.question:
        prior = prior * rsa.prior(q, p["question_prior"])
    if model.latent == "lifted":
        prior = prior * latent_prior
    if model.latent == "chosen":
        first["prior"] = rsa.prior(u, p["utterance_prior"]) * latent_prior
    listener = rsa.Listener(rsa.Speaker(L0, alpha=p["alpha"][0], **first), prior=prior).marginal(s, v)
    for alpha in p["alpha"][1:]:
        listener = rsa.recurse(listener, 1, alpha=alpha, **higher)
    return listener.to_tensor(u, s, v)


def weighted_log(weight, x):
    return weight * mpmath.log(x) if weight else 0


def by_enumeration(model, p):
    """The last listener's probabilities, and those of every distribution on the way."""
    on_the_way = []

    def normalised(weights):
        total = sum(weights.values())
        result = {key: weight / total if total else weight for key, weight in weights.items()}
        on_the_way.extend(result.values())
        return result

    words, latents = range(model.sizes["u"]), range(2)
    states = list(itertools.product(range(model.sizes["s"]), range(2)))
    questions, sights = (range(2) if used else [None] for used in (model.question, model.belief))

    def literal(u, z):
        if model.latent == "literal":
            mass = p["latent_prior"][:, None, None] * p["literal_prior"] * p["meaning"][u][:, :, None]
            return normalised({x: sum(mass[z][x] for z in latents) for x in states})
        return normalised({x: p["literal_prior"][z][x] * p["meaning"][u, z, x[0]] for x in states})

    L0 = {(u, z): literal(u, z) for u in words for z in latents}

    def utility(u, z, x, q):
        alike = [y for y in states if (y == x if q is None else model.answers[q][y] == model.answers[q][x])]
        honesty = p["honesty"][()] if model.social else 1
        worth = sum(L0[u, z][y] * p["worth"][y[0]] for y in states)
        return weighted_log(honesty, sum(L0[u, z][y] for y in alike)) + (1 - honesty) * worth

    def appeal(u, value, alpha):
        return 0 if value == -mpmath.inf else p["utterance_prior"][u] * mpmath.exp(alpha * (value - p["cost"][u]))

    joint = {u: dict.fromkeys(states, 0) for u in words}
    for x, q, o in itertools.product(states, questions, sights):
        belief = {x: 1} if o is None else normalised({y: p["prior"][y] * p["sight"][y[0], o] for y in states})
        appeals = {
            (u, z): appeal(u, sum(b * utility(u, z, y, q) for y, b in belief.items() if b), p["alpha"][0])
            for u in words
            for z in latents
        }
        if model.latent == "chosen":
            choice = normalised({(u, z): weight * p["latent_prior"][z] for (u, z), weight in appeals.items()})
        else:
            speakers = [normalised({u: appeals[u, z] for u in words}) for z in latents]
            choice = {(u, z): speakers[z][u] * p["latent_prior"][z] for u, z in appeals}
        chance = (
            p["prior"][x] * (1 if q is None else p["question_prior"][q]) * (1 if o is None else p["sight"][x[0], o])
        )
        for (u, _), probability in choice.items():
            joint[u][x] += chance * probability
    listener = {u: normalised(joint[u]) for u in words}
    for alpha in p["alpha"][1:]:
        speaker = {x: normalised({u: appeal(u, mpmath.log(listener[u][x]), alpha) for u in words}) for x in states}
        listener = {u: normalised({x: p["prior"][x] * speaker[x][u] for x in states}) for u in words}
    return np.array([[listener[u][x] for x in states] for u in words]).reshape(len(words), -1, 2), np.array(on_the_way)


def exact(parameters):
    return {name: np.array(np.frompyfunc(mpmath.mpf, 1, 1)(value)) for name, value in parameters.items()}


def tensors(model, dtype=torch.float64, **options):
    return {name: torch.tensor(value, dtype=dtype, **options) for name, value in model.parameters.items()}


def amplification(model):
    """Each level multiplies the rounding error of the one below by its α."""
    return np.prod(np.maximum(model.parameters["alpha"], 1))


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(90):
        yield


@pytest.fixture(autouse=True)
def factors_for_every_third_seed(seed, monkeypatch):
    """Only large products are kept as factors otherwise, and they are too slow to enumerate."""
    if seed % 3 == 0:
        monkeypatch.setattr(factored, "_is_large", lambda *_: True)
        monkeypatch.setattr(factored, "_PIECE", 8)


@pytest.mark.parametrize("seed", SEEDS)
def test_values_and_gradients(seed):
    model = random_model(seed)
    reference, inner = by_enumeration(model, exact(model.parameters))
    expected, gain = reference.astype(float), amplification(model)
    for dtype, learnable in itertools.product([torch.float32, torch.float64], [False, True]):
        p = tensors(model, dtype, requires_grad=learnable)
        result = by_library(model, p)
        error = 30 * torch.finfo(dtype).eps * gain
        np.testing.assert_allclose(result.detach(), expected, rtol=0, atol=error)
        assert result.isfinite().all() and (result[torch.tensor(reference == 0)] == 0).all()
        if learnable:
            direction = np.random.default_rng(seed).normal(size=expected.shape)
            loss = (result * torch.tensor(direction)).sum()
            gradients = torch.autograd.grad(loss, p, materialize_grads=True)
            assert all(gradient.isfinite().all() for gradient in gradients.values())

    def slope(name, index, step):
        nudged = copy.deepcopy(exact(model.parameters))
        nudged[name][index] += step
        moved, moved_inner = by_enumeration(model, nudged)
        jumps = abs(moved_inner - inner).max() > 1e-6
        return np.nan if jumps else float(((moved - reference) * direction).sum() / step)

    entries = [(name, index) for name, value in model.parameters.items() for index in np.ndindex(value.shape)]
    zeros = [(name, index) for name, index in entries if model.parameters[name][index] == 0]
    pick = random.Random(seed).sample
    for name, index in pick(entries, 3) + pick(zeros, min(3, len(zeros))):
        coarse, fine = (slope(name, index, mpmath.mpf(10) ** -digits) for digits in (30, 60))
        if abs(coarse - fine) < 1e-9:  # Otherwise some agent jumps there, or the slope is infinite.
            assert float(gradients[name][index]) == pytest.approx(fine, abs=1e-11 * gain, rel=1e-11 * gain), name


@pytest.mark.parametrize("seed", range(15))
def test_batches_and_vmap_agree_with_a_loop(seed):
    model = random_model(seed)
    single = tensors(model)
    generator = torch.Generator().manual_seed(seed)
    many = {
        name: value * (0.5 + torch.rand(3, *value.shape, generator=generator) / 2) for name, value in single.items()
    }
    many["alpha"] = many["alpha"].clamp(max=10)
    looped = torch.stack(
        [by_library(model, {name: value[row] for name, value in many.items()}) for row in range(3)], -1
    )
    torch.testing.assert_close(by_library(model, many | {"alpha": many["alpha"].T}), looped)
    torch.testing.assert_close(torch.vmap(lambda p: by_library(model, p), out_dims=-1)(many), looped)

    crossed = by_library(model, single | {"cost": many["cost"][:, None], "prior": many["prior"][:2]})
    one = by_library(model, single | {"cost": many["cost"][2], "prior": many["prior"][1]})
    torch.testing.assert_close(crossed[..., 2, 1], one)
