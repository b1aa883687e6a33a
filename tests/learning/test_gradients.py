"""Estimators against the expected reward written out by hand, and that against finite differences."""

import pytest
import torch

import rsa_pyro as rsa
from rsa_pyro.learning import Learner, LewisGame, Lexicon, play, surrogate_reward, train
from rsa_pyro.learning.experiment import gradient_steps

STATE, MESSAGE = rsa.Variable("state", range(3)), rsa.Variable("message", range(4))
FREQUENCIES = torch.tensor([0.7, 0.3, 0.0], dtype=torch.float64)
SPEAKS = torch.tensor([[0.9, 0.3, 0.2, 0.4], [0.2, 0.8, 0.3, 0.5], [0.3, 0.2, 0.7, 0.4]], dtype=torch.float64)
LISTENS = torch.tensor([[0.8, 0.3, 0.4, 0.5], [0.3, 0.9, 0.2, 0.6], [0.2, 0.4, 0.6, 0.3]], dtype=torch.float64)


def share(weights, axis):
    total = weights.sum(axis, keepdim=True)
    return weights / torch.where(total > 0, total, 1)


def agents(lexicon, depth, alpha):
    speaker, listener = share(lexicon, 1), share(lexicon, 0)
    for _ in range(depth):
        speaker = share(listener**alpha, 1)
        listener = share(speaker, 0)
    return speaker, listener


def expected_reward(speaks, listens, depths, alpha):
    return FREQUENCIES @ (agents(speaks, depths[0], alpha)[0] * agents(listens, depths[1], alpha)[1]).sum(1)


def finite_differences(speaks, listens, depths, alpha):
    """Forward differences, which also hold at an entry of 0."""
    both, step = torch.stack([speaks, listens]), 1e-8
    nudges = torch.eye(both.numel(), dtype=both.dtype).view(-1, *both.shape) * step
    after = torch.stack([expected_reward(*(both + nudge), depths, alpha) for nudge in nudges])
    return ((after - expected_reward(*both, depths, alpha)) / step).view(both.shape)


def game_with(speaks, listens, depths, alpha):
    learners = [
        Learner(Lexicon(STATE, MESSAGE, mean=start, sd=0), depth=depth, alpha=alpha)
        for start, depth in zip((speaks, listens), depths, strict=True)
    ]
    return LewisGame(*learners, FREQUENCIES)


def gradients(game, estimator, runs, epochs):
    """Each run's mean gradient, from the way that SGD moves it in steps too small to change that gradient."""
    rate, game = 1e-7, game.double()
    training = train(
        game, runs=runs, epochs=epochs, epoch_size=8, batch_size=8, estimator=estimator, optimizer="sgd", lr=rate
    )
    moves = [training.parameters[name] - start.detach()[..., None] for name, start in game.named_parameters()]
    return torch.stack(moves[::-1]) / rate / epochs


@pytest.mark.parametrize("estimator", ["reinforce", "baseline", "leave-one-out", "exact"])
@pytest.mark.parametrize(("depths", "alpha"), [((0, 0), 5), ((1, 1), 3), ((2, 0), 1.5)])
def test_each_estimators_mean_is_the_enumerated_gradient(estimator, depths, alpha):
    estimates = gradients(game_with(SPEAKS, LISTENS, depths, alpha), estimator, runs=4096, epochs=3)
    truth = finite_differences(SPEAKS, LISTENS, depths, alpha)
    error = estimates.std(-1) / 4096**0.5
    assert ((estimates.mean(-1) - truth).abs() <= 4.5 * error + 1e-5).all()
    assert error.max() < 0.05 * truth.abs().max()


@pytest.mark.parametrize("depths", [(0, 0), (1, 1)])
def test_baselines_cut_variance_at_the_start_of_learning(depths):
    game, states = game_with(0.5, 0.5, depths, 5), torch.zeros(32, 2000, dtype=torch.int64)
    lexica = {name: p.detach()[..., None].repeat(1, 1, 2000).requires_grad_() for name, p in game.named_parameters()}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        rounds = play(lambda: torch.func.functional_call(game, lexica, states), states.shape)
    baseline = game.successes()[0].detach()

    def variance(estimator):
        objective = surrogate_reward(rounds, estimator, baseline).sum()
        return torch.stack(torch.autograd.grad(objective, list(lexica.values()), retain_graph=True)).var(-1).sum()

    assert max(variance("baseline"), variance("leave-one-out")) < 0.9 * variance("reinforce")


def test_the_trainers_running_baseline_ignores_a_constant_bonus():
    class WithBonus(LewisGame):
        def forward(self, state):
            return super().forward(state) + 10.0

    plain = game_with(SPEAKS, LISTENS, (1, 1), 2)
    game = WithBonus(plain.speaker, plain.listener, FREQUENCIES)
    spread = {name: gradients(game, name, runs=64, epochs=200).var(-1).sum() for name in ("reinforce", "baseline")}
    assert spread["baseline"] < 0.1 * spread["reinforce"]


@pytest.mark.parametrize(("depths", "alpha"), [((0, 0), 5), ((1, 1), 5), ((1, 1), 1), ((1, 2), 2.5), ((2, 2), 2)])
def test_the_gradient_at_an_exact_zero_is_the_one_sided_one(depths, alpha):
    speaks, listens = SPEAKS.clone(), LISTENS.clone()
    speaks[0, 1] = speaks[2, 0] = listens[1, 0] = listens[2, 3] = 0
    game = game_with(speaks, listens, depths, alpha).double()
    reward = FREQUENCIES @ play(lambda: game(torch.arange(3)), (3,), exact=True).reward
    found = torch.stack(torch.autograd.grad(reward, [game.speaker.lexicon.weight, game.listener.lexicon.weight]))
    truth = finite_differences(speaks, listens, depths, alpha)
    torch.testing.assert_close(found, truth, atol=1e-5, rtol=1e-4)
    assert truth[torch.stack([speaks, listens]) == 0].abs().max() > 0.01


def test_a_sampled_gradient_reaches_a_pragmatic_entry_at_zero():
    listens = LISTENS.clone()
    listens[2, 1] = 0
    truth = finite_differences(SPEAKS, listens, (1, 1), 2)[1, 2, 1]
    game = game_with(SPEAKS, listens, (1, 1), 2)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        states = game.examples.sample((400_000,))
        surrogate_reward(play(lambda: game(states), states.shape), "leave-one-out").backward()
    assert abs(truth) > 0.005
    assert float(game.listener.lexicon.weight.grad[2, 1]) == pytest.approx(float(truth), rel=0.1)


@pytest.mark.parametrize("alpha", [31, 100])
def test_a_large_alpha_keeps_weak_words_in_single_precision(alpha):
    weak = torch.tensor([[1, 1, 0.001, 0.001], [0.001, 1.01, 1, 0.001], [0.001, 0, 0.001, 1]])
    learner = Learner(Lexicon(STATE, MESSAGE, mean=weak, sd=0), alpha=alpha)
    truth = agents(weak.double(), 1, alpha)[1]
    torch.testing.assert_close(learner.listener().to_tensor(STATE, MESSAGE).double(), truth, atol=1e-4, rtol=1e-3)


def test_only_a_pragmatic_step_reaches_messages_that_were_not_heard():
    steps = gradient_steps().set_index(["kind", "state", "message"])["gradient"]
    assert steps["literal"].unstack().to_numpy().round(3).tolist()[0] == pytest.approx([4 / 3, 0, 0], abs=1e-3)
    assert steps["pragmatic", 1, 2] < 0 < steps["pragmatic", 2, 2]
