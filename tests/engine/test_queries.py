import pytest
import torch
from pyro.distributions import Beta
from torch.testing import assert_close

import rsa_pyro as rsa

state, word = rsa.Variable("state", [0.25, 0.75]), rsa.Variable("word", ["some", "all"])
meaning = rsa.tabulate({"some": True, "all": {0.75}}, word, state)


def listener(alpha, shape=2.0, depth=1):
    prior = rsa.discretize(state, Beta, shape, 3.0, edges=[0, 0.5, 1])
    return rsa.recurse(rsa.LiteralListener(meaning, hears=word, prior=prior), depth, prior=prior, alpha=alpha)


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_outer_recording_or_transform_sees_the_model(compile):
    def chance(alpha, agent=listener):
        return agent(alpha).tensor

    inner = rsa.jit(listener, compile=compile)
    inner(1.0)
    outer, alphas = rsa.jit(lambda alpha: chance(alpha, inner)), torch.tensor([1.0, 4.0, 8.0], dtype=torch.float64)
    expected = torch.stack([chance(alpha) for alpha in alphas])
    assert_close(torch.stack([outer(alpha) for alpha in alphas]), expected)
    assert_close(torch.vmap(lambda alpha: chance(alpha, inner))(alphas), expected)


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_later_calls_give_the_same_agent_without_running_the_model(compile):
    calls = []
    quick = rsa.jit(lambda *args: calls.append(args) or listener(*args), compile=compile)
    for arguments in [(2.0, 1.0), (0.0, 0.3), (1.0, 40.0), (2000.0, 2.0)]:
        answer, expected = quick(*arguments), listener(*arguments)
        assert_close(answer.tensor, expected.tensor)
        assert_close(rsa.Speaker(answer).log().tensor, rsa.Speaker(expected).log().tensor)
        assert answer.heading == "L1(state | word)"
    assert len(calls) == 1
    with pytest.raises(rsa.ModelError, match="S1: alpha"):
        quick(-1.0, 1.0)


def test_integers_names_and_shapes_get_recordings_of_their_own():
    quick = rsa.jit(listener)
    for args, named in [
        ((2.0,), {"depth": 1}),
        ((2.0,), {"depth": 2}),
        ((2.0,), {"shape": 5.0}),
        ((), {"shape": 5.0, "alpha": 3.0}),
        ((), {"alpha": 5.0, "shape": 3.0}),
        ((torch.tensor([1.0, 4.0]),), {}),
        ((3,), {}),
    ]:
        assert_close(quick(*args, **named).tensor, listener(*args, **named).tensor)


def test_another_branch_gets_its_own_answer():
    quick = rsa.jit(lambda alpha: {"answer": (listener(alpha),)} if alpha > 1 else meaning)
    assert quick(2.0)["answer"][0].name == "L1"
    assert quick(0.5) is meaning
    assert_close(quick(3.0)["answer"][0].tensor, listener(3.0).tensor)


def test_gradients_are_never_lost():
    quick, alpha = rsa.jit(listener), torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    quick(1.0)
    assert_close(*(torch.autograd.grad(model(alpha).tensor[0, 0], alpha) for model in (quick, listener)))
    with torch.no_grad(), pytest.raises(rsa.ModelError, match=r"learnable tensor.*argument"):
        rsa.jit(lambda shape: listener(alpha, shape))(2.0)


def test_what_cannot_be_recorded_is_refused():
    with pytest.raises(rsa.ModelError, match="not a list"):
        rsa.jit(listener)([1.0])
    with pytest.raises(rsa.ModelError, match="not a float"):
        rsa.jit(lambda alpha: float(listener(alpha).prob(state=0.25, word="some")))(1.0)
