"""Agents inside hand-written Pyro models."""

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import SVI, Predictive, Trace_ELBO, TraceEnum_ELBO, config_enumerate, infer_discrete
from pyro.infer.autoguide import AutoDelta
from torch.testing import assert_close

import rsa_pyro as rsa

# No word is true of the last state, so the speaker has a row with no option.
state = rsa.Variable("state", ["one", "both", "neither"])
word = rsa.Variable("word", ["some", "all"])
L0 = rsa.LiteralListener(rsa.tabulate({"some": {"one", "both"}, "all": {"both"}}, word, state), hears=word, prior=state)
prior = rsa.prior(state, [1, 2, 1])


@pytest.fixture(autouse=True)
def isolated():
    with pyro.get_param_store().scope(), torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def says_all(alpha):
    return 1 / (1 + 0.5**alpha)


def production(said=None):
    alpha = pyro.sample("alpha", dist.Uniform(0.0, 5.0))
    with pyro.plate("trials", 400):
        return rsa.Speaker(L0, alpha=alpha)("said", state="both", obs=said)


def test_nested_plates_with_a_parameter_for_each_participant():
    alpha = torch.tensor([[0.0], [1.0], [3.0]], dtype=torch.float64)

    def model():
        with pyro.plate("participants", 3, dim=-2), pyro.plate("trials", 4000, dim=-1):
            rsa.Speaker(L0, alpha=alpha)("said", state=["one", "both"] * 2000)

    trace = poutine.trace(model).get_trace()
    trace.compute_log_prob()
    said, log_prob = trace.nodes["said"]["value"], trace.nodes["said"]["log_prob"]
    assert (said[:, ::2] == 0).all() and (log_prob[:, ::2] == 0).all()
    assert_close(said[:, 1::2].double().mean(1, keepdim=True), says_all(alpha), atol=0.04, rtol=0)
    assert_close(log_prob[:, 1::2].exp(), torch.where(said[:, 1::2] == 1, says_all(alpha), 1 - says_all(alpha)))


@pytest.mark.parametrize("parallel", [False, True])
def test_predictive(parallel):
    alpha = torch.linspace(0, 4.9, 12)
    said = Predictive(production, {"alpha": alpha}, parallel=parallel)()["said"]
    assert_close(said.reshape(12, 400).float().mean(1), says_all(alpha), atol=0.09, rtol=0)


def test_svi_finds_the_maximum():
    guide = AutoDelta(production)
    svi = SVI(production, guide, pyro.optim.Adam({"lr": 0.05}), Trace_ELBO())
    said = torch.tensor([1] * 320 + [0] * 80)
    for _ in range(150):
        svi.step(said)
    assert float(guide.median()["alpha"]) == pytest.approx(2, abs=0.01)


@config_enumerate
def overheard(said, alpha):
    with pyro.plate("trials", len(said)):
        meant = prior("meant")
        rsa.Speaker(L0, alpha=alpha)("said", state=meant, obs=said)
    return meant


def test_enumeration_gives_the_exact_likelihood_and_gradient_through_a_dead_row():
    alpha = torch.tensor(1.5, dtype=torch.float64, requires_grad=True)
    loss = TraceEnum_ELBO(max_plate_nesting=1).differentiable_loss(overheard, lambda *_: None, ["some", "all"], alpha)
    expected = -((0.25 + 0.5 * (1 - says_all(alpha))) * 0.5 * says_all(alpha)).log()
    assert_close(loss, expected)
    assert_close(torch.autograd.grad(loss, alpha), torch.autograd.grad(expected, alpha))


def test_infer_discrete_is_the_pragmatic_listener():
    listener = rsa.Listener(rsa.Speaker(L0, alpha=1.5), prior=prior)
    likeliest = infer_discrete(overheard, first_available_dim=-2, temperature=0)(["some", "all"], 1.5)
    assert prior.labels(likeliest) == [listener.given(word=said).most_likely() for said in word]
    draws = infer_discrete(overheard, first_available_dim=-2)(["some"] * 4000, 1.5)
    assert_close(draws.bincount(minlength=3).double() / 4000, listener.given(word="some").tensor, atol=0.03, rtol=0)


def test_a_joint_choice_can_be_split_and_passed_on():
    joint = rsa.prior([word, state], {("some", "one"): 1, ("all", "both"): 1}, default=0)
    with pyro.plate("draws", 50):
        value = joint("pair")
        guess = rsa.recurse(L0, 1, prior=state, alpha=100)("guess", word=joint.split(value)["word"])
    assert L0.labels(guess) == [meant for _, meant in joint.labels(value)]


def test_samples_stay_within_their_context():
    display = rsa.Variable("display", ["small", "large"])
    thing = rsa.Variable("thing", {"small": ["x"], "large": ["y", "z", "x"]}, within=display)
    flat, shown = rsa.uniform(thing), ["small", "large"] * 100
    labels = flat.labels(flat("picked", display=shown), display=shown)
    assert set(labels[::2]) == {"x"} and set(labels[1::2]) == {"x", "y", "z"}
    trace = poutine.trace(lambda: flat("picked", display=["small", "large"], obs=["x", "x"])).get_trace()
    assert float(trace.log_prob_sum().exp()) == pytest.approx(1 / 3)
