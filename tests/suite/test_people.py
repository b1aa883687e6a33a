"""Recovering individuals, lexica and learners from simulated people."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import rsa_pyro as rsa
from rsa_pyro.fitting.api import checked_run
from rsa_pyro.fitting.inference.booleans import fit_guides
from rsa_pyro.fitting.inference.density import isolated
from rsa_pyro.suite import InferredLexicon, ReferenceGame, WordLearning

from .simulators import implicature_trials, learning_trials, lexicon_conditions, lexicon_trials


def assert_calibrated(draws, truth):
    """The truths' ranks among their draws are uniform, and 95% intervals cover as often as they should."""
    ranks = (draws < truth).mean(0)
    assert stats.kstest(ranks, "uniform").pvalue > 0.001
    assert stats.binomtest(int((abs(ranks - 0.5) < 0.475).sum()), len(ranks), 0.95).pvalue > 0.001


def test_participants_kinds_are_recovered_with_calibrated_probabilities():
    rng = np.random.default_rng(0)
    pragmatic = rng.random(300) < 0.6
    fit = rsa.fit(ReferenceGame(mixture=True), implicature_trials(pragmatic * 1, [2.0] * 300, 0.1, 12, rng), ess=400)
    believed, summary = fit.latent()["1"].to_numpy(), fit.summary()
    assert ((believed > 0.5) == pragmatic).mean() > 0.8
    for part in (believed < 0.2, abs(believed - 0.5) <= 0.3, believed > 0.8):
        sd = np.sqrt((believed * (1 - believed))[part].sum() + (part.sum() * summary.loc["share[1]", "sd"]) ** 2)
        assert pragmatic[part].sum() == pytest.approx(believed[part].sum(), abs=3 * sd)
    truth = pd.Series({"alpha": 2, "lapse": 0.1, "share[1]": 0.6})
    assert ((summary["mean"] - truth).abs() < 3 * summary["sd"])[truth.index].all()


def test_a_mixture_without_participants_mixes_trial_by_trial():
    trials = pd.DataFrame({"role": ["listener"], "objects": "hat|hat scarf", "prompt": "hat", "response": "hat"})
    fit = rsa.fit(ReferenceGame(mixture=True), trials, fix={"alpha": 1, "lapse": 0, "share": [0.2, 0.8]})
    assert fit.log_evidence == pytest.approx(np.log(0.2 * 0.5 + 0.8 * 0.75))


def test_a_parameter_that_varies_by_nothing_is_the_pooled_one():
    trials = implicature_trials([1] * 3, [1.0] * 3, 0.1, 10, np.random.default_rng(0))
    fixed = {"alpha": 1.5, "lapse": 0.1}
    still = fixed | {"alpha_sd": 0, "alpha_z": 1}
    varied = rsa.fit(ReferenceGame(), trials, fix=still, vary={"alpha": "participant"})
    assert varied.log_evidence == pytest.approx(rsa.fit(ReferenceGame(), trials, fix=fixed).log_evidence)
    assert list(varied.posterior["participant"]) == ["p000", "p001", "p002"]
    with pytest.raises(rsa.InputError, match="Did you mean 'participant'"):
        rsa.fit(ReferenceGame(), trials, vary={"alpha": "participnt"})


def test_a_mixture_predicts_for_someone_new():
    trials = implicature_trials([1] * 2, [1.0] * 2, 0, 4, np.random.default_rng(0))
    fit = rsa.fit(ReferenceGame(mixture=True), trials, fix={"alpha": 1, "lapse": 0, "share": [0.2, 0.8]})
    new = pd.DataFrame({"role": ["listener"], "objects": "hat|hat scarf", "prompt": "hat"})
    assert fit.predict(new)["predicted"].iloc[0] == pytest.approx(0.2 * 0.5 + 0.8 * 0.75)


@pytest.mark.parametrize(("model", "column"), [(ReferenceGame(), "Subject"), (InferredLexicon(), "participant")])
def test_a_saved_fit_keeps_the_column_that_a_parameter_varies_by(model, column, tmp_path):
    trials = lexicon_trials(SCALE, 2, 0.1, 1, np.random.default_rng(0))
    if isinstance(model, ReferenceGame):
        trials = pd.read_csv(model.example().data)
    trials = trials.assign(**{column: np.arange(len(trials)) % 2}, email="a@example.org")
    fix = {"alpha": 1, "lapse": 0.1, "alpha_sd": 1, "alpha_z": [-1, 1]} | (
        {"entry": 0.5} if column == "participant" else {}
    )
    rsa.fit(model, trials, fix=fix, vary={"alpha": column.lower()}).save(tmp_path / "fit.nc")
    stored = rsa.load(tmp_path / "fit.nc", model).tables["trials"]
    assert column in stored
    assert "email" not in stored


@pytest.mark.slow
def test_participants_own_alphas_are_recovered_with_calibrated_intervals():
    rng = np.random.default_rng(0)
    alphas = 1.5 * np.exp(0.6 * rng.standard_normal(120))
    trials = implicature_trials([1] * 120, alphas, 0.1, 60, rng)
    fit = rsa.fit(ReferenceGame(), trials, vary={"alpha": "participant"}, ess=400)
    draws = fit.posterior["alpha_each"].to_numpy().reshape(-1, 120)
    assert_calibrated(draws, alphas)
    assert np.corrcoef(np.log(draws).mean(0), np.log(alphas))[0, 1] > 0.6
    summary = fit.summary().loc[["alpha", "alpha_sd"]]
    assert ((summary["mean"] - [1.5, 0.6]).abs() < 3 * summary["sd"]).all()


def enumerated(trials, shape, alpha, lapse):
    """Each entry's posterior probability and the log evidence, over every Boolean lexicon."""
    lexica = np.array(list(itertools.product([0.0, 1.0], repeat=shape[0] * shape[1]))).reshape(-1, *shape)
    shares = np.concatenate([shares for _, _, shares in lexicon_conditions(lexica, alpha, lapse)], 1)
    log_joint = np.log(shares) @ trials["count"].to_numpy() - np.log(len(lexica))
    return np.tensordot(special.softmax(log_joint), lexica, 1), special.logsumexp(log_joint)


SCALE = np.array([[1.0, 1, 0], [0, 1, 1], [0, 0, 1]])


@pytest.mark.parametrize(("each", "lapse"), [(1, 0.5), pytest.param(3, 0.3, marks=pytest.mark.slow)])
def test_a_boolean_lexicon_matches_enumeration(each, lapse):
    trials = lexicon_trials(SCALE, 2, lapse, each, np.random.default_rng(0))
    exact, log_evidence = enumerated(trials, (3, 3), 2, lapse)
    fit = rsa.fit(InferredLexicon("boolean"), trials, fix={"alpha": 2, "lapse": lapse})
    np.testing.assert_allclose(fit.posterior["entry"].mean(["chain", "draw"]), exact, atol=4 * 0.5 / 1000**0.5)
    assert fit.log_evidence == pytest.approx(log_evidence, abs=4 * fit.log_evidence_se)


@pytest.mark.slow
def test_leave_one_out_of_a_boolean_lexicon_matches_enumeration():
    trials = lexicon_trials(SCALE, 2, 0.3, 3, np.random.default_rng(0))
    trials, whole = trials.reset_index(drop=True), enumerated(trials, (3, 3), 2, 0.3)[1]
    exact = sum(
        count * (whole - enumerated(trials.assign(count=trials["count"] - (trials.index == row)), (3, 3), 2, 0.3)[1])
        for row, count in trials["count"].items()
    )
    score = rsa.fit(InferredLexicon("boolean"), trials, fix={"alpha": 2, "lapse": 0.3}).loo()
    assert score.elpd == pytest.approx(exact, abs=0.5)


def test_the_guide_alone_finds_a_clear_lexicon():
    trials = lexicon_trials(SCALE, 2, 0.1, 20, np.random.default_rng(0))
    density = checked_run(InferredLexicon("boolean"), trials, fix={"alpha": 2, "lapse": 0.1}).density
    with isolated(0):
        guessed = fit_guides(density, lambda *_: None).logits.sigmoid().median(0).values.view(3, 3)
    np.testing.assert_allclose(guessed, enumerated(trials, (3, 3), 2, 0.1)[0], atol=0.05)
    np.testing.assert_array_equal(guessed.round(), SCALE)


@pytest.mark.slow
def test_graded_entries_are_recovered_with_calibrated_intervals():
    rng, draws, truths = np.random.default_rng(0), [], []
    for _ in range(5):
        truths.append(rng.random((3, 3)))
        fit = rsa.fit(
            InferredLexicon(), lexicon_trials(truths[-1], 2, 0.1, 30, rng), fix={"alpha": 2, "lapse": 0.1}, ess=400
        )
        draws.append(fit.posterior["entry"].to_numpy().reshape(-1, 3, 3)[-400:])
    draws, truths = np.stack(draws, 1), np.array(truths)
    # Entries of one word rise and fall together, so only their ratios are nearly independent checks.
    assert_calibrated((draws[..., 1:] / draws[..., :-1]).reshape(400, -1), (truths[..., 1:] / truths[..., :-1]).ravel())
    assert np.corrcoef(draws.mean(0).ravel(), truths.ravel())[0, 1] > 0.7


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_learners_follow_the_finite_difference_gradient(depth):
    trials, exact = learning_trials(3, 6, depth, 0.4, 3, 0.05, np.random.default_rng(depth))
    fix = {"rate": 0.4, "lapse": 0.05} | ({"alpha": 3} if depth else {})
    shuffled = trials.sample(frac=1, random_state=0)
    assert rsa.fit(WordLearning(depth), shuffled, fix=fix).log_evidence == pytest.approx(exact, abs=1e-6)


def test_a_learner_does_not_weigh_words_that_only_others_hear():
    trials, _ = learning_trials(3, 6, 1, 0.4, 3, 0.05, np.random.default_rng(0))
    renamed = trials.assign(word=trials["word"] + trials["participant"]).iloc[:-2]
    fix = {"rate": 0.4, "lapse": 0.05, "alpha": 3}
    apart = sum(rsa.fit(WordLearning(), own, fix=fix).log_evidence for _, own in renamed.groupby("participant"))
    assert rsa.fit(WordLearning(), renamed, fix=fix).log_evidence == pytest.approx(apart)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "truth"), [("pragmatic", {"rate": 0.4, "alpha": 3}), ("literal", {"rate": 1.5})])
def test_the_kind_of_learner_is_recovered(kind, truth):
    trials, _ = learning_trials(80, 10, int(kind == "pragmatic"), truth["rate"], 3, 0.05, np.random.default_rng(0))
    fits = {name: rsa.fit(WordLearning.variant(name), trials, ess=400) for name in WordLearning.variants}
    assert max(fits, key=lambda name: fits[name].log_evidence) == kind
    summary = fits[kind].summary().loc[list(truth)]
    assert ((summary["mean"] - pd.Series(truth)).abs() < 3 * summary["sd"]).all()


@pytest.mark.slow
def test_franke_and_degens_trials_keep_their_likelihood_when_relabelled(real_data, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "analysis")
    from individual_differences import franke_and_degen_trials, relabelled

    for trials in franke_and_degen_trials().values():
        fix = {"alpha": 2, "lapse": 0.1, "share": [0.2, 0.5, 0.3]}
        given, simpler = (
            rsa.fit(ReferenceGame(2, mixture=True), each, fix=fix) for each in (trials, relabelled(trials))
        )
        assert simpler.log_evidence == pytest.approx(given.log_evidence)
