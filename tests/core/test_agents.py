import math
import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rsa_pyro as rsa

state, word = rsa.Variable("state", ["one", "both"]), rsa.Variable("word", ["some", "all"])
SCALAR = rsa.tabulate({"some": {"one", "both"}, "all": {"both"}}, word, state)


def literal(meaning=SCALAR):
    return rsa.LiteralListener(meaning, hears=word, prior=state)


@pytest.mark.parametrize("depth", [0, 1, 5, 300])
def test_deep_recursion_follows_its_closed_form(depth):
    listener = rsa.recurse(literal(), depth, prior=state)
    assert float(listener.prob(state="both", word="some")) == pytest.approx(1 / (2 * depth + 2))
    assert listener.name == f"L{depth}"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("learnable", [False, True])
def test_deep_recursion_at_a_huge_alpha_stays_finite(dtype, learnable):
    meaning = torch.tensor([[1, 1], [0, 1]], dtype=dtype, requires_grad=learnable)
    alpha = torch.tensor(1000.0, requires_grad=True)
    listener = rsa.recurse(literal(rsa.Table(meaning, word, state)), 150, prior=state, alpha=alpha)
    assert listener.tensor.dtype == dtype
    assert listener.to_tensor(word).tolist() == [[1, 0], [0, 1]]
    listener.tensor[0, 0].backward()
    assert alpha.grad == 0 and (not learnable or meaning.grad.isfinite().all())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_word_too_weak_for_floating_point_still_has_a_listener(dtype):
    words = rsa.Variable("word", ["first", "second", "vague"])
    meaning = rsa.Table(torch.tensor([[1, 0], [0, 1], [0.5, 0.501]], dtype=dtype), words, state)
    speaker = rsa.Speaker(rsa.LiteralListener(meaning, hears=words, prior=state), alpha=2000)
    assert speaker.prob(word="vague", state="one") == 0
    ratio = (float(meaning.tensor[2, 1]) / 0.5) ** 2000
    heard = rsa.Listener(speaker, prior=state).prob(state="one", word="vague")
    assert float(heard) == pytest.approx(1 / (1 + ratio), rel=1e-3)


@pytest.mark.parametrize(("alpha", "tolerance"), [(0.5, 1e-8), (1, 2e-3), (3, 1e-8)])
def test_a_fixed_point_is_within_its_tolerance_of_the_limit(alpha, tolerance):
    def step(listener):
        return rsa.recurse(listener, 1, prior=state, alpha=alpha)

    limit = 0 if alpha >= 1 else float(rsa.recurse(literal(), 100, prior=state, alpha=alpha).tensor[0, 1])
    found = rsa.fixed_point(step, literal(), tolerance=tolerance)
    assert float(found.prob(state="both", word="some")) == pytest.approx(limit, abs=tolerance)


def test_a_fixed_point_that_is_not_reached_is_an_error():
    with pytest.raises(rsa.ConvergenceError, match="no fixed point in 20 levels"):
        rsa.fixed_point(lambda listener: rsa.recurse(listener, 1, prior=state), literal(), max_depth=20)


def test_recursion_may_start_from_a_literal_speaker():
    listener = rsa.Listener(rsa.LiteralSpeaker(SCALAR, says=word, prior=[1, 3]), prior=state)
    assert float(listener.prob(state="one", word="some")) == pytest.approx(0.8)


def test_kl_gives_the_speaker_of_expected_log():
    sight = rsa.Variable("sight", ["sure", "unsure"])
    belief = rsa.prior(state, {"sure": [0, 1], "unsure": [1, 3]}, given=sight)
    divergence = belief.kl(literal())
    assert float(divergence.at(sight="sure", word="some")) == pytest.approx(math.log(2))
    assert float(divergence.at(sight="unsure", word="all")) == math.inf
    by_kl, by_log = (rsa.Speaker(literal(), alpha=2, **how) for how in ({"utility": -divergence}, {"belief": belief}))
    assert_close(by_kl.to_tensor(word), by_log.to_tensor(word))


def test_a_plain_utility_of_minus_infinity_counts_only_where_it_is_believed():
    utility = rsa.tabulate([[0, 0], [-math.inf, 1]], word, state)
    speaker = rsa.Speaker(literal(), utility=utility, belief=rsa.prior(state, [0, 1]))
    assert float(speaker.prob(word="all")) == pytest.approx(math.e / (1 + math.e))


def test_subtracting_log_zero_leaves_a_false_word_impossible():
    L1 = rsa.recurse(literal(), 1, prior=state)
    assert rsa.Speaker(L1, utility=L1.log() - literal().log()).prob(word="all", state="one") == 0


def test_an_infinite_cost_rules_a_word_out_even_at_alpha_zero():
    assert rsa.Speaker(literal(), alpha=0, cost={"all": math.inf}).prob(word="some", state="both") == 1


def test_a_joint_with_a_speechless_state_sums_to_one_in_any_order():
    manner = rsa.Variable("manner", ["lax", "strict"])
    meaning = rsa.tabulate({"lax": SCALAR, "strict": SCALAR * rsa.tabulate({"both"}, state)}, manner)
    speaker, states, manners = rsa.Speaker(literal(meaning)), rsa.prior(state, [1, 1]), rsa.uniform(manner)
    for joint in (states * speaker * manners, states * manners * speaker, manners * (speaker * states)):
        assert float(joint.tensor.sum()) == pytest.approx(1)
        assert float(joint.prob(manner="lax")) == pytest.approx(2 / 3)


def test_alpha_may_vary_with_a_variable():
    person = rsa.Variable("person", ["Ann", "Bo"])
    speaker = rsa.Speaker(literal(), alpha=rsa.tabulate({"Ann": 0, "Bo": 2}, person))
    assert speaker.at(word="all", state="both").tensor.tolist() == pytest.approx([0.5, 0.8])


def test_a_speaker_about_one_state_is_that_row():
    for options in ({}, {"utility": literal().log() / 2}):
        whole, row = (rsa.Speaker(literal(), alpha=3, about=about, **options) for about in (None, {"state": "both"}))
        assert_close(row.tensor, whole.given(state="both").tensor)


@pytest.mark.parametrize("alpha", [0, 1, 2, 5, 31])
@pytest.mark.parametrize("seed", range(4))
def test_alpha_as_a_number_and_as_a_tensor_agree(alpha, seed):
    words, states = rsa.Variable("word", range(4)), rsa.Variable("state", range(3))
    values, keep, direction = torch.rand(3, 4, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    values = (values**20 * (keep > 0.45)).requires_grad_()
    L0 = rsa.LiteralListener(rsa.Table(values, words, states), hears=words, prior=states)
    results = [rsa.recurse(L0, 1, prior=states, alpha=a).tensor for a in (alpha, torch.tensor(float(alpha)))]
    assert_close(*results)
    gradients = [torch.autograd.grad((r * direction).sum(), values, retain_graph=True)[0] for r in results]
    assert_close(*(gradient * values for gradient in gradients))
    assert_close(*(gradient[values == 0] for gradient in gradients))


def test_queries_by_label():
    size, colour = rsa.Variable("size", [1, 2.5]), rsa.Variable("colour", [{"red", "blue"}, ("a", 1)])
    joint = rsa.prior([size, colour], [[1, 4], [3, 2]])
    assert joint.most_likely() == (1, ("a", 1))
    assert joint.given(colour={"blue", "red"}).most_likely() == 2.5
    assert float(joint.given(colour="(a, 1)").mean()) == pytest.approx(1.5)
    assert float(joint.prob(size=0.1 * 25)) == pytest.approx(0.5)
    assert float(joint.marginal(size).entropy()) == pytest.approx(math.log(2))


def test_an_agent_survives_pickling_and_a_change_of_precision():
    listener = rsa.recurse(literal(), 1, prior=state, alpha=2)
    assert_close(pickle.loads(pickle.dumps(listener)).tensor, listener.tensor)
    assert_close(rsa.Speaker(listener.to(torch.float32)).tensor, rsa.Speaker(listener).tensor.float())


def test_second_derivatives_match_finite_differences():
    def probability(meaning, alpha):
        return rsa.recurse(literal(rsa.Table(meaning, word, state)), 2, prior=state, alpha=alpha).tensor

    inputs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in ([[0.9, 0.7], [0.1, 1]], 1.7)]
    assert torch.autograd.gradgradcheck(probability, inputs)


@pytest.mark.parametrize("least", [0, 0.1])
def test_a_large_product_agrees_with_its_slices(least):
    x, theta, item = rsa.Variable("x", range(60)), rsa.Variable("theta", range(50)), rsa.Variable("item", range(50))
    meaning = rsa.tabulate({"some": True, "all": x >= theta}, word)
    weights = (torch.arange(3000).reshape(50, 60) % 7 + least).double().requires_grad_()

    def answer(prior):
        speaker = rsa.Speaker(rsa.LiteralListener(meaning, hears=word, prior=prior), alpha=3, cost={"all": 1})
        return rsa.Listener(speaker, prior=prior * rsa.uniform(theta)).given(word="all").mean(x)

    ours, expected = (
        answer(rsa.prior(x, weights, given=item)).at(item=7).tensor,
        answer(rsa.prior(x, weights[7])).tensor,
    )
    assert_close(ours, expected)
    assert_close(torch.autograd.grad(ours, weights), torch.autograd.grad(expected, weights))


def crowded_model(thing, word, weight, variant):
    """Its arithmetic leaves negative numbers and 0 / 0 in any padding."""
    size = rsa.tabulate(lambda thing: len(thing), thing)
    false = rsa.tabulate(lambda word, thing: word not in thing, word, thing)
    meaning = weight * (1 - false) * (size - 0.5) / size
    prior = thing if variant == "flat" else rsa.prior(thing, (weight * size).exp())
    L0 = rsa.LiteralListener(meaning, hears=word, prior=prior)
    question = rsa.Question("question", {"which": lambda thing: thing, "initial": lambda thing: thing[0]}, thing)
    options = {
        "flat": {"cost": lambda word: ord(word) / 50},
        "question": {"question": question, "prior": lambda word: ord(word) - 96},
        "value": {"utility": L0.expect(size) - size},
    }[variant]
    speaker = rsa.Speaker(L0, alpha=weight, **options)
    lifted = prior * rsa.uniform(question) if variant == "question" else prior
    return rsa.recurse(rsa.Listener(speaker, prior=lifted).marginal(thing), 1, prior=prior, alpha=2)


@pytest.mark.parametrize("variant", ["flat", "question", "value"])
@pytest.mark.parametrize("seed", range(4))
def test_contexts_of_unequal_size_agree_with_one_model_for_each(seed, variant):
    rng = np.random.default_rng(seed)
    things = {n: rng.choice(["a", "ab", "bc", "abc", "d", "cd"], n, replace=False).tolist() for n in (1, 5, 3)}
    words = {n: rng.choice(list("abcde"), k, replace=False).tolist() for n, k in zip(things, (5, 3, 4), strict=True)}
    context = rsa.Variable("context", things)
    weight = torch.tensor(0.8, dtype=torch.float64, requires_grad=True)
    together = crowded_model(
        rsa.Variable("thing", things, within=context), rsa.Variable("word", words, within=context), weight, variant
    )
    assert set(together.sum("thing").to_frame()["value"].round(12)) <= {0, 1}
    for n in things:
        alone = crowded_model(rsa.Variable("thing", things[n]), rsa.Variable("word", words[n]), weight, variant)
        ours, expected = together.at(context=n).to_tensor("word"), alone.to_tensor("word")
        assert_close(ours, expected)
        assert_close(*(torch.autograd.grad(t.square().sum(), weight, retain_graph=True) for t in (ours, expected)))


def test_identical_objects_pool_their_probability():
    display = rsa.Variable("display", [("a", "a", "ab"), ("a", "b")])
    thing = rsa.Variable("thing", lambda display: display, within=display)
    words = rsa.Variable("word", ["a", "b"])
    L0 = rsa.LiteralListener(rsa.tabulate(lambda word, thing: word in thing, words, thing), hears=words, prior=thing)
    L1 = rsa.recurse(L0, 1, prior=thing)
    assert float(L1.prob(thing="a", word="a", display=("a", "a", "ab"))) == pytest.approx(2 / (2 + 0.25))
