import random
from unittest.mock import patch

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.nn import PyroModule, PyroParam

import rsa_pyro as rsa
from rsa_pyro.engine import UntraceableError, compiling
from rsa_pyro.learning import Experiment, Learner, LewisGame, Lexicon, TeacherGame, train, training
from rsa_pyro.learning.batches import Deck
from rsa_pyro.learning.step import Step

STATE, MESSAGE = rsa.Variable("state", range(3)), rsa.Variable("message", range(3))
SHORT = {"epoch_size": 64, "epochs": 3}


def pair(states=3, kind="pragmatic", **settings):
    return Experiment(setting="pair", states=states, **settings).game(kind)


def assert_same(first, second, **tolerance):
    torch.testing.assert_close(first.parameters, second.parameters, **tolerance)
    torch.testing.assert_close((first.reward, first.measures), (second.reward, second.measures), **tolerance)


def run_eagerly(monkeypatch):
    def refuse(*_):
        raise UntraceableError

    monkeypatch.setattr(training, "trace_loop", refuse)


def bandit():
    arm = pyro.sample("arm", dist.Categorical(logits=pyro.param("logits", torch.zeros(3))))
    return torch.tensor([0.1, 1.0, 0.3])[arm]


@pytest.mark.parametrize("game", [pair(), bandit])
def test_the_seed_alone_decides_the_result(game):
    def run(seed, workers):
        def measure(_):
            return {"noise": torch.rand(())}

        return train(game, runs=300, seed=seed, workers=workers, measure=measure if game is bandit else None, **SHORT)

    first = run(1, 1)
    assert_same(first, run(1, 3), atol=0, rtol=0)
    assert not np.array_equal(first.reward, run(2, 1).reward)
    assert all(len(value.flatten(0, -2).T.unique(dim=0)) == 300 for value in first.parameters.values())


def test_training_leaves_the_game_and_all_global_state_alone():
    game = pair()

    def everything():
        states = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()
        return states, torch.get_num_threads(), set(pyro.get_param_store()), game.speaker.lexicon.weight.tolist()

    before = everything()
    for each in (game, bandit):
        train(each, **SHORT)
    assert everything() == before


@pytest.mark.parametrize("estimator", ["reinforce", "baseline", "leave-one-out", "exact"])
def test_the_traced_path_agrees_with_the_eager_one(estimator, monkeypatch):
    traced = train(pair(), runs=5, estimator=estimator, lr=0.05, **SHORT)
    run_eagerly(monkeypatch)
    eager = train(pair(), runs=5, estimator=estimator, lr=0.05, **SHORT)
    assert (traced.path, eager.path) == ("traced", "eager")
    assert_same(traced, eager, atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "settings"),
    [
        (pair(10), {"optimizer": "sgd", "lr": 0.2}),
        (pair(20, "literal-pragmatic", messages=18, alpha=2.5), {"estimator": "baseline"}),
        (bandit, {}),
    ],
)
def test_the_compiled_path_agrees_with_the_eager_one(game, settings, monkeypatch):
    if not compiling.has_compiler():
        pytest.skip("needs a C++ compiler")
    settings = {"runs": 144, **SHORT, **settings}
    with patch.object(Step, "__call__", autospec=True, side_effect=Step.__call__) as eager_steps:
        compiled = train(game, compile=True, workers=2, **settings)
    assert (compiled.path, eager_steps.call_count) == ("compiled", 2)  # One to probe and one to trace.
    assert_same(compiled, train(game, compile=True, workers=1, **settings), atol=0, rtol=0)
    run_eagerly(monkeypatch)
    eager = train(game, **settings)
    # Rounding can tip a draw that lies on a boundary, and that run then goes its own way.
    for name, value in compiled.parameters.items():
        assert ((value - eager.parameters[name]).abs().flatten(0, -2).amax(0) < 1e-3).float().mean() > 0.97


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_each_stacked_run_moves_as_one_does_under_torchs_own_optimizer(optimizer):
    start = torch.tensor([[0.5, 0.02, 0.3], [0.1, 0.6, 0.4], [0.03, 0.2, 0.5]])
    game = TeacherGame(Learner(Lexicon(STATE, MESSAGE, mean=start, sd=0), depth=0), [1, 0, 0])
    result = train(game, runs=7, epochs=20, epoch_size=4, batch_size=4, estimator="exact", optimizer=optimizer, lr=0.01)
    lexicon = start.clone().requires_grad_()
    own = torch.optim.Adam([lexicon], 0.01, eps=1e-7) if optimizer == "adam" else torch.optim.SGD([lexicon], 0.01)
    for _ in range(20):
        own.zero_grad()
        (-lexicon[0, 0] / lexicon[:, 0].sum()).backward()
        own.step()
        lexicon.data.clamp_(min=0)
    assert lexicon[2, 0] == 0
    for run in (0, 6):
        torch.testing.assert_close(result.trained(run).listener.lexicon.weight, lexicon, atol=1e-5, rtol=0)


@pytest.mark.parametrize("source", [dist.Categorical(torch.tensor([0.5, 0, 0.3, 0.1, 0.1])), dist.Normal(0, 1)])
def test_every_epoch_deals_each_runs_own_examples_in_a_new_order(source):
    deck, generator = Deck(source, 3, 200, 8), np.random.default_rng(0)
    first, second = (deck.deal(generator).flatten(0, 1) for _ in range(2))
    assert first.sort(0).values.T.tolist() == second.sort(0).values.T.tolist() == deck.examples.sort(1).values.tolist()
    assert (first != second).float().mean() > 0.4


def test_measures_belong_to_the_end_of_their_epoch(monkeypatch):
    monkeypatch.setattr(training, "_MEASURED_AT_ONCE", 100)

    def run(epochs):
        return train(pair(), runs=3, epochs=epochs, epoch_size=64, measure=lambda game: {"index": game.me_index()})

    longest = run(5).measures["index"]
    for epochs in (1, 4, 5):
        np.testing.assert_allclose(longest[epochs - 1], run(epochs).trained().me_index(), atol=1e-6)


class Aim(PyroModule):
    """A continuous action, a constrained parameter, a plain torch module and a vector as the example."""

    examples = dist.Normal(torch.zeros(2), 1).to_event(1)

    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(2, 1)
        self.spread = PyroParam(torch.tensor(0.7), dist.constraints.positive)

    def forward(self, point):
        shot = pyro.sample("shot", dist.Normal(self.net(point)[0], self.spread))
        return (shot - point[0] + point[1]).abs() < 0.5


def coins():
    chance = pyro.param("chance", torch.tensor(0.5), constraint=dist.constraints.unit_interval)
    with pyro.plate("coins", 3):
        return pyro.sample("heads", dist.Bernoulli(chance)).mean()


class OneRound(PyroModule):
    def __init__(self):
        super().__init__()
        self.both = Learner(Lexicon(STATE, MESSAGE))

    def forward(self):
        state = pyro.sample("state", dist.Categorical(torch.ones(3)))
        return self.both.listener()("guess", message=self.both.speaker()("message", state=state)) == state


@pytest.mark.parametrize(
    ("make", "estimator"),
    [
        (lambda: bandit, "reinforce"),
        (lambda: bandit, "exact"),
        (lambda: coins, "baseline"),
        (Aim, "leave-one-out"),
        (OneRound, "reinforce"),
        (OneRound, "exact"),
    ],
)
def test_a_users_own_game_is_learned_on_the_fast_path(make, estimator):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        result = train(make(), runs=3, epochs=25, epoch_size=320, lr=0.03, estimator=estimator)
    assert result.path == "traced"
    assert result.reward[0].max() < 0.9 < result.reward[-1].min()
    if "chance" in result.parameters:
        assert ((result.parameters["chance"] > 0.9) & (result.parameters["chance"] < 1)).all()


def branching():
    return 1 if pyro.sample("go", dist.Bernoulli(logits=pyro.param("logit", torch.zeros(())))) else 0


def outside_randomness():
    return pyro.sample("go", dist.Bernoulli(logits=pyro.param("logit", torch.zeros(())))) * (random.random() + 0.5)


@pytest.mark.parametrize("game", [branching, outside_randomness])
def test_a_game_with_python_in_the_way_is_looped_reproducibly(game):
    with pytest.warns(UserWarning, match="one round at a time"):
        first, second = (train(game, runs=2, epochs=4, epoch_size=16, batch_size=8, lr=0.3) for _ in range(2))
    assert first.path == "looped"
    assert (first.parameters["logit"] > 1).all()
    assert_same(first, second, atol=0, rtol=0)


@pytest.mark.parametrize("estimator", ["reinforce", "exact"])
def test_a_round_with_no_option_earns_nothing(estimator):
    game = TeacherGame(Learner(Lexicon(STATE, MESSAGE, mean=[[0, 1, 0], [0, 1, 0], [0, 0, 1]], sd=0)), [1, 0, 0])
    result = train(game, estimator=estimator, **SHORT)
    assert not result.reward.any()
    assert result.trained(0).listener.lexicon.weight.tolist() == game.listener.lexicon.weight.tolist()


def test_a_positive_lexicon_learns_at_an_alpha_below_one():
    game = TeacherGame(Learner(Lexicon(STATE, MESSAGE, positive=True), alpha=0.5))
    result = train(game, runs=4, epochs=10, lr=0.05)
    assert result.reward[-1].min() > 0.95
    assert (result.trained().listener.lexicon.table.tensor > 0).all()


def test_a_withheld_state_that_no_message_fits_is_never_guessed():
    speaks, listens = [[1, 0, 0], [0, 1, 1], [1, 1, 1]], [[1, 0, 0], [0, 1, 1], [0, 0, 0]]
    game = LewisGame(*(Learner(Lexicon(STATE, MESSAGE, mean=m, sd=0)) for m in (speaks, listens)), [1, 1, 0])
    assert [float(game.me_index(depth).detach()) for depth in (0, 1)] == pytest.approx([-0.5, -0.5])


def test_the_me_index_of_a_listener_counts_every_unused_message():
    lexicon = Lexicon(STATE, rsa.Variable("word", range(4)), mean=[[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 1, 1]], sd=0)
    game = TeacherGame(Learner(lexicon, depth=0), [1, 1, 0])
    assert float(game.me_index().detach()) == pytest.approx((0.75 - 1 / 3) / (2 / 3))


@pytest.mark.parametrize(
    ("call", "error", "reason"),
    [
        (lambda: train(pair(), estimator="vimco"), rsa.InputError, "estimator cannot be"),
        (lambda: train(pair(), optimizer="adan"), rsa.InputError, "Did you mean 'adam'"),
        (lambda: train(pair(), lr=float("nan")), rsa.InputError, "lr must be"),
        (lambda: train(pair(), runs=0), rsa.InputError, "runs must be"),
        (lambda: train(pair(), epoch_size=10), rsa.InputError, "Lower batch_size"),
        (lambda: train(pair(), batch_size=1, estimator="leave-one-out"), rsa.InputError, "2 rounds"),
        (lambda: train(pair(), examples=[0, 1]), rsa.InputError, "must be a distribution"),
        (lambda: train(pair(), runs=10**12), rsa.TooLargeError, "memory"),
        (lambda: train(lambda: 1), rsa.ModelError, "nothing to learn"),
        (lambda: train(lambda: bandit() and None), rsa.ModelError, "must return its reward"),
        (lambda: train(lambda: bandit().expand(2)), rsa.ModelError, "one reward a round"),
        (
            lambda: train(lambda: pyro.module("net", torch.nn.Linear(1, 1))),
            rsa.ModelError,
            "Make the game a PyroModule",
        ),
        (lambda: train(Aim(), estimator="exact"), rsa.ModelError, "cannot enumerate the action 'shot'"),
        (lambda: train(coins, estimator="exact"), rsa.ModelError, "cannot enumerate the action 'heads'"),
        (lambda: train(lambda: bandit() / 0, **SHORT), rsa.ConvergenceError, "infinite or NaN"),
        (lambda: Learner(Lexicon(STATE, MESSAGE), alpha=0.5), rsa.InputError, "positive lexicon"),
        (lambda: Lexicon(STATE, MESSAGE, mean=[1, 2]), rsa.InputError, "matrix"),
    ],
)
def test_mistakes_are_refused_with_the_reason(call, error, reason):
    with pytest.raises(error, match=reason):
        call()
