import random
import threading

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from rsa_pyro.engine.draws import watching_draws
from rsa_pyro.learning import train


def let_another_thread_draw():
    (thread := threading.Thread(target=random.random)).start()
    thread.join()


@pytest.mark.parametrize("draw", [random.random, lambda: random.choice("abc"), np.random.rand, None])
def test_only_a_calls_own_draws_count(draw):
    def call():
        let_another_thread_draw()
        if draw:
            draw()
        return torch.rand(3)

    with torch.random.fork_rng():
        expected = torch.rand(3), torch.rand(3)
    result, drew = watching_draws(call)
    assert drew == (draw is not None)
    torch.testing.assert_close((result, torch.rand(3)), expected)


def test_training_is_the_same_beside_a_thread_that_draws():
    def game():
        return pyro.sample("go", dist.Bernoulli(logits=pyro.param("logit", torch.zeros(()))))

    def disturbed():
        let_another_thread_draw()
        return game()

    alone, beside = (train(each, runs=2, epochs=2, epoch_size=16, batch_size=8) for each in (game, disturbed))
    assert beside.path == alone.path == "traced"
    assert torch.equal(beside.parameters["logit"], alone.parameters["logit"])
