"""Large products are kept as factors. That must change nothing but the time and memory taken."""

import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from torch.utils._python_dispatch import TorchDispatchMode

import rsa_pyro as rsa
from rsa_pyro.engine.batching import Batched

state, theta = rsa.Variable("state", range(120)), rsa.Variable("theta", range(121))
word, item = rsa.Variable("word", ["tall", "silence"]), rsa.Variable("item", range(80))
TRUE = np.stack([np.arange(120)[:, None] >= np.arange(121), np.ones((120, 121), bool)])
PRIORS = np.exp(-(((np.arange(120) - np.linspace(20, 100, 80)[:, None]) / 30) ** 2)).astype(np.float32).astype(float)
PRIORS[::3, 100:] = 0


def listener(alpha, priors):
    prior = rsa.prior(state, priors, given=item)
    L0 = rsa.LiteralListener(rsa.tabulate(TRUE, word, state, theta).to(priors.dtype), hears=word, prior=prior)
    S1 = rsa.Speaker(L0, alpha=alpha, cost=rsa.tabulate([1, 0], word).to(priors.dtype))
    return rsa.Listener(S1, prior=prior * rsa.uniform(theta).to(priors.dtype))


def by_logarithms(alpha):
    """As (word, state, theta, item)."""

    def normalised(logs, *axes):
        total = logs
        for axis in axes:  # One long running sum would be less exact than what it checks.
            total = logsumexp(total, axis, keepdims=True)
        return np.where(np.isneginf(logs), -np.inf, logs - total)

    with np.errstate(all="ignore"):
        prior = np.log(PRIORS.T)[:, None]
        L0 = normalised(np.log(TRUE * 1.0)[..., None] + prior, 1)
        S1 = normalised(np.where(np.isneginf(L0), -np.inf, alpha * (L0 - np.reshape([1, 0], (2, 1, 1, 1)))), 0)
        return np.exp(normalised(S1 + prior, 1, 2))


class Widest(TorchDispatchMode):
    entries = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.is_floating_point():
            self.entries = max(self.entries, result.numel())
        return result


@pytest.mark.parametrize("alpha", [0, 2, 9, 60, 1000])
def test_a_large_model_is_right_whether_or_not_floats_can_hold_its_factors(alpha):
    expected = by_logarithms(alpha)
    for dtype in (torch.float32, torch.float64):
        L1, error = listener(alpha, torch.tensor(PRIORS, dtype=dtype)), 100 * torch.finfo(dtype).eps * max(alpha, 1)
        joint = L1.to_tensor(word, state, theta, item).numpy()
        np.testing.assert_allclose(joint, expected, rtol=0, atol=error * expected.max())
        assert not joint[~TRUE].any()
        np.testing.assert_allclose(L1.marginal(state).to_tensor(word, state), expected.sum(2), rtol=0, atol=error)
        heard = L1.given(word="tall").marginal(theta).to_tensor(theta)
        np.testing.assert_allclose(heard, expected[0].sum(0), rtol=0, atol=error)


def test_queries_never_build_the_joint_table():
    with Widest() as widest:
        L1 = listener(2.0, torch.tensor(PRIORS))
        L1.marginal(state).to_tensor(word)
        L1.given(word="tall").marginal(theta).to_tensor(item)
        L1.given(state=110).marginal(theta).to_tensor(item)
        mean = L1.mean(state).to_tensor(word, item)
    np.testing.assert_allclose(mean, np.einsum("wsti,s->wi", by_logarithms(2), np.arange(120)), rtol=1e-12)
    assert widest.entries <= TRUE.size * len(item) // 2


def test_a_gradient_passes_through_a_large_model():
    def answer(alpha):
        return listener(alpha, torch.tensor(PRIORS)).marginal(state).tensor[..., 0].square().sum()

    alpha = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(answer(alpha), alpha)
    assert float(slope) == pytest.approx(float(answer(2.00001) - answer(1.99999)) / 2e-5, rel=1e-6)


def test_a_recorded_large_model_follows_alpha_out_of_the_range_of_floats():
    priors = torch.tensor(PRIORS)
    quick = rsa.jit(lambda alpha: listener(alpha, priors).marginal(state))
    for alpha in (2.0, 3.0, 1000.0):
        torch.testing.assert_close(quick(alpha).tensor, listener(alpha, priors).marginal(state).tensor)


def test_a_large_model_is_played_for_many_alphas_at_once():
    def answer(inputs):
        return {"states": listener(inputs["alpha"], torch.tensor(PRIORS)).marginal(state).tensor}

    alphas, batched = torch.tensor([2.0, 500.0, 0.5], dtype=torch.float64), Batched(answer)
    expected = torch.stack([answer({"alpha": alpha})["states"] for alpha in alphas])
    torch.testing.assert_close(batched({"alpha": alphas})["states"], expected)
    assert len(batched.players) == 2


def test_factors_do_not_pile_up_with_depth(monkeypatch):
    def deep():
        prior = rsa.prior(state, torch.tensor(PRIORS), given=item)
        literal = rsa.LiteralListener(rsa.tabulate(TRUE, word, state, theta), hears=word, prior=prior)
        return rsa.recurse(literal, 12, prior=prior, alpha=0.5)

    kept = deep()
    assert len(kept.numbers._factors) <= 12
    monkeypatch.setattr("rsa_pyro.core.factored._FEWEST_ENTRIES", 2**60)
    torch.testing.assert_close(kept.tensor, deep().tensor, rtol=1e-9, atol=0)
