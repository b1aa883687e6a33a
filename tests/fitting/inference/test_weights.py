import math

import numpy as np
import pytest
import torch

from rsa_pyro.fitting.inference.draws import pareto_k


@pytest.mark.parametrize(
    ("levels", "k"),
    [
        ({12: 1, 0: 16_383}, math.inf),
        ({12: 5, 1: 8_000, 0: 8_379}, math.inf),
        ({12 + n: 1 for n in range(12)} | {0: 16_372}, math.inf),
        ({9: 220, 4: 100, 0: 16_064}, 0),
        ({9: 96, 0: 904}, 0),
    ],
)
def test_tied_weights_are_judged_by_how_many_draws_carry_them(levels, k):
    assert pareto_k(torch.tensor(np.repeat(list(levels), list(levels.values())), dtype=torch.float64)) == k
