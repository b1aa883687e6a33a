import itertools

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
from scipy import special, stats

import rsa_pyro as rsa
from rsa_pyro.planning import reference_trials

RIVALS = {"pragmatic": rsa.suite.ReferenceGame(), "literal": rsa.suite.ReferenceGame(depth=0)}
DISPLAY = "blue circle|green square|blue square"
ONE_ITEM = pd.DataFrame({"item": ["a"]})


def bits(likelihoods):
    """From each model's probability of every possible result."""
    likelihoods = np.array(likelihoods)
    return stats.entropy(likelihoods.mean(0), base=2) - stats.entropy(likelihoods, base=2, axis=1).mean()


def coin(p):
    return lambda trials: rsa.observe("agree", p, trials, rsa.YesNo())


def unknown_coin(a, b):
    return lambda trials: rsa.observe("agree", pyro.sample("p", dist.Beta(a, b)), trials, rsa.YesNo())


def test_matches_enumeration_of_every_sequence_of_responses():
    candidates = pd.DataFrame({"role": ["speaker", "listener"], "objects": DISPLAY, "prompt": ["blue circle", "blue"]})
    ranking = rsa.design(RIVALS, candidates, by="objects", participants=3, fix={"alpha": 1, "lapse": 0})
    # The chances of "circle" for the blue circle, and of the blue circle for "blue".
    chances = [np.repeat([2 / 3, 2 / 5], 3), np.repeat([1 / 2, 1 / 2], 3)]
    sequences = np.array(list(itertools.product([True, False], repeat=6)))
    expected = bits([np.where(sequences, p, 1 - p).prod(1) for p in chances])
    assert ranking.table[["trials", "results"]].to_numpy().tolist() == [[6, "listed"]]
    assert ranking.table["bits"].item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("n", "results"), [(1, "listed"), (12, "listed"), (2000, "simulated")])
def test_averages_over_the_priors(n, results):
    shapes = [(2.0, 6.0), (3.0, 2.0), (2.0, 6.0)]
    row = rsa.design({str(at): unknown_coin(*s) for at, s in enumerate(shapes)}, ONE_ITEM, participants=n).table.iloc[0]
    expected = bits([stats.betabinom(n, *s).pmf(np.arange(n + 1)) for s in shapes])
    assert row["results"] == results
    assert 0 < row["bits_se"] < 0.03
    assert abs(row["bits"] - expected) < 4 * row["bits_se"]


def test_sliders_match_quadrature():
    item = rsa.Variable("item", ["same", "apart"])

    def slider(shift):
        mean = rsa.tabulate({"same": 0.5, "apart": 0.5 + shift}, item)
        return lambda trials: rsa.observe("rating", mean, trials, rsa.Slider(0.08))

    candidates = pd.DataFrame({"item": list(item)})
    table = rsa.design({"low": slider(-0.03), "high": slider(0.03)}, candidates, participants=4).table.set_index("item")
    # The mean of four ratings says all that they do.
    expected = bits([np.diff(stats.norm(mean, 0.04).cdf(np.linspace(0, 1, 2001))) for mean in (0.47, 0.53)])
    assert table["bits"]["same"] == 0
    assert abs(table["bits"]["apart"] - expected) < 4 * table["bits_se"]["apart"] < 0.08


def test_likert_ratings_match_enumeration():
    def rater(p):
        return lambda trials: rsa.observe("rating", p, trials, rsa.Likert(0.2, limits=(1, 3)))

    row = rsa.design({"low": rater(0.4), "high": rater(0.6)}, ONE_ITEM, participants=2).table.iloc[0]
    masses = [np.diff(stats.norm(p, 0.2).cdf([-np.inf, 0.25, 0.75, np.inf])) for p in (0.4, 0.6)]
    assert abs(row["bits"] - bits([np.outer(each, each).ravel() for each in masses])) < 4 * row["bits_se"] < 0.08


@pytest.mark.slow
def test_bets_with_a_row_for_each_option_and_choices_match_enumeration():
    side = rsa.Variable("side", ["left", "right"])

    def bettor(p):
        def model(trials):
            bets = rsa.Bets(5.0, total=10)
            rsa.observe("bet", rsa.prior(side, [p, 1 - p]), trials[trials["task"] == "bet"], bets)
            rsa.observe("agree", p, trials[trials["task"] == "ask"], rsa.YesNo())

        return model

    candidates = pd.DataFrame({"item": "a", "task": ["bet", "bet", "ask"], "side": ["right", "left", ""]})
    models = {"one": bettor(0.3), "two": bettor(0.6)}
    each = [[stats.betabinom(10, 5 * p, 5 - 5 * p).pmf(range(11)), [p, 1 - p]] for p in (0.3, 0.6)]
    row = rsa.design(models, candidates, by="item", participants=1).table.iloc[0]
    assert abs(row["bits"] - bits([np.outer(*own).ravel() for own in each])) < 4 * row["bits_se"] < 0.08
    assert rsa.design(models, candidates, participants=1).table["task"].tolist() == ["bet", "ask"]


def test_a_display_on_which_the_models_agree_gives_zero():
    candidates = reference_trials("blue|green", "circle|square")
    found = rsa.design(RIVALS, candidates, by="Objects").table.set_index("objects")["bits"]
    assert found["blue circle|blue circle|green square"] == found["blue circle|blue circle|blue circle"] == 0
    assert 0.3 < found["blue circle|blue square|green square"] < 1
    assert found.is_monotonic_decreasing


def test_pilot_data_serve_as_candidates_and_keep_their_salience():
    ranking = rsa.design(RIVALS, rsa.suite.ReferenceGame.example().data)
    best = ranking.best(2)
    assert len(ranking.table) == 5
    assert best.query("role == 'salience'")["count"].astype(int).tolist() == [71, 139, 30]
    assert set(best.query("role != 'salience'")["prompt"]) == set(ranking.table["prompt"][:2])
    assert rsa.simulate(RIVALS["pragmatic"], best, participants=7).trials["count"].sum() == 240 + 14


def test_sample_size_matches_the_binomial():
    size = rsa.sample_size({"low": coin(0.4), "high": coin(0.6)}, ONE_ITEM, data_sets=500)

    def chance(n):
        yes = np.arange(n + 1)
        return stats.binom(n, 0.6).pmf(yes)[(2 * yes - n) * special.logit(0.6) >= np.log(10)].sum()

    for row in size.table.itertuples():
        assert stats.binomtest(round(row.chance * 500), 500, chance(row.participants)).pvalue > 1e-4
    assert size.trials == size.participants
    assert 0.76 < chance(size.participants) < 0.9


def test_says_when_no_sample_size_is_enough():
    size = rsa.sample_size({"one": coin(0.5), "two": coin(0.51)}, ONE_ITEM, most=20, data_sets=20)
    assert size.participants is None
    assert "Even 20 participants" in str(size)


@pytest.mark.slow
def test_the_best_displays_need_fewer_trials_than_random_ones():
    candidates = reference_trials("blue|green", "circle|square").query("role == 'listener'")
    candidates = candidates.sample(frac=1, random_state=0)
    settings = {"fix": {"alpha": 2}}
    best = rsa.design(RIVALS, candidates, **settings).best(6)
    needed = [
        rsa.sample_size(RIVALS, design, data_sets=60, most=128, **settings).trials or 6 * 128
        for design in (best, *(candidates[6 * at : 6 * at + 6] for at in range(3)))
    ]
    assert needed[0] < min(needed[1:])


def test_bad_requests_are_named():
    candidates = reference_trials("blue|green", "circle|square", objects=2)
    with pytest.raises(rsa.InputError, match="two or more rival"):
        rsa.design(RIVALS["literal"], candidates)
    with pytest.raises(rsa.InputError, match="Did you mean 'objects'"):
        rsa.design(RIVALS, candidates, by="object")
    with pytest.raises(rsa.InputError, match="different single words"):
        reference_trials("blue|light blue", "circle|square")
    with pytest.raises(rsa.TooLargeError):
        reference_trials("a|b|c|d|e", "f|g|h|i|j", objects=10)


def test_refuses_when_the_prior_draws_are_too_coarse():
    item = rsa.Variable("item", range(8))

    def separate(trials):
        rsa.observe("agree", rsa.parameter("p", dist.Beta(1.0, 1.0), item), trials, rsa.YesNo())

    candidates = pd.DataFrame({"item": range(8), "block": "one"})
    with pytest.raises(rsa.InputError, match="fewer participants"):
        rsa.design({"separate": separate, "fair": coin(0.5)}, candidates, by="block", participants=100)
