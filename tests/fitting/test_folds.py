"""Rivals are cross-validated in the same folds."""

import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch

import rsa_pyro as rsa


def coin(trials):
    side = pyro.sample("side", dist.Categorical(torch.ones(3)))
    rsa.observe("answer", rsa.tabulate(0.2 + 0.3 * side.double()), trials, rsa.YesNo())


def trials_of(participants):
    rows = [(name, answer, n) for at, name in enumerate(participants) for answer, n in ((1, at + 1), (0, 12 - at))]
    return pd.DataFrame(rows, columns=["participant", "response", "count"])


@pytest.mark.parametrize(
    "spellings",
    [
        ([f"{n:02}" for n in range(1, 13)], range(1, 13)),
        (list("aBcDeFgHiJkL"), list("abcdefghijkl")),
    ],
)
def test_folds_do_not_depend_on_how_labels_are_spelled(spellings):
    fits = {name: rsa.fit(coin, trials_of(names)) for name, names in zip("ab", spellings, strict=True)}
    fits["a"].cross_validate(folds=3)
    table = rsa.compare(fits, by="participant").table
    assert table[["elpd_diff", "elpd_diff_se"]].abs().max(axis=None) == pytest.approx(0, abs=1e-9)


def test_rivals_that_group_the_trials_differently_are_refused():
    fits = {"text": rsa.fit(coin, trials_of(["01", "1", "2"])), "numbers": rsa.fit(coin, trials_of([1, 1, 2]))}
    fits["text"].cross_validate(folds=2)
    with pytest.raises(rsa.InputError, match=r"3 groups.*2 groups.*spell each participant"):
        rsa.compare(fits, by="participant")
