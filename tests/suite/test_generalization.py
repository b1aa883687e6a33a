import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from pyro import poutine
from scipy import stats
from scipy.special import expit, logsumexp

import rsa_pyro as rsa
from rsa_pyro.cli import main
from rsa_pyro.fitting.api import checked_run
from rsa_pyro.suite import Generalization, generalization
from rsa_pyro.suite.generalization.scales import binned_beta

# The closed forms below share no code with the model.
EDGES = np.array([0, 0.01, *np.arange(1, 20) / 20, 0.99, 1])
RATE_EDGES = np.arange(-5.5, 9.6, 0.5)


def middles(edges):
    return (edges[1:] + edges[:-1]) / 2


def beta(mean, concentration):
    return stats.beta(mean * concentration, (1 - mean) * concentration)


def binned(density, edges=EDGES):
    masses = np.diff(density.cdf(edges)) + 2.2e-16
    return masses / masses.sum()


def mixture(phi, mean, concentration):
    return phi * binned(beta(mean, concentration)) + (1 - phi) * binned(stats.beta(1, 100))


def rate_mixture(phis, means, sds):
    parts = [
        p * binned(stats.norm(m, s), RATE_EDGES) + (1 - p) * np.eye(30)[0]
        for p, m, s in zip(phis, means, sds, strict=True)
    ]
    return np.mean(parts, 0)


def endorsement(prior, alpha, edges=EDGES, theta=None):
    states = middles(edges)
    truth = (states - states[0]) / np.ptp(states) if theta is None else 1.0 * (states > theta)
    with np.errstate(divide="ignore"):
        return expit(alpha * (np.log(truth) - np.log(prior @ truth)))


def answers(rng, chance, n, **labels):
    yes = rng.binomial(n, chance)
    return [{**labels, "response": "yes", "count": yes}, {**labels, "response": "no", "count": n - yes}]


def prevalence_ratings(rng, name, phi, mean, concentration, n):
    present, absent = beta(mean, concentration).rvs(n, rng), rng.beta(1, 100, n)
    return pd.DataFrame({"property": name, "prevalence": np.where(rng.random(n) < phi, present, absent)})


def simulate_causals(rng, properties, alpha, levels, *, raters, judges, theta=None, lapse=0.0):
    priors, trials = [], []
    for name, parameters in properties.items():
        priors.append(prevalence_ratings(rng, name, *parameters, raters))
        chances = lapse / 2 + (1 - lapse) * endorsement(mixture(*parameters), alpha, theta=theta)
        for level in levels:
            trials += answers(rng, chances[np.digitize(level, EDGES) - 1], judges, property=name, prevalence=level)
    return {"trials": pd.DataFrame(trials), "priors": pd.concat(priors, ignore_index=True)}


def simulate_generics(rng, properties, sentences, alpha, *, others, raters, judges):
    priors = [prevalence_ratings(rng, name, *each, others).assign(category="etc") for name, each in properties.items()]
    trials = []
    for (category, name), own in sentences.items():
        priors.append(pd.DataFrame({"property": name, "category": category, "prevalence": beta(*own).rvs(raters, rng)}))
        chance = rng.choice(endorsement(mixture(*properties[name]), alpha), p=binned(beta(*own)))
        trials += answers(rng, chance, judges, category=category, property=name)
    return {"trials": pd.DataFrame(trials), "priors": pd.concat(priors, ignore_index=True)}


def simulate_habituals(rng, properties, alpha, rates, *, raters, judges):
    priors, trials = [], []
    for name, groups in properties.items():
        for group, (share, concentration, mean, sd) in groups.items():
            rated = {"share": beta(share, concentration).rvs(raters, rng), "rate": rng.lognormal(mean, sd, raters)}
            priors.append(pd.DataFrame({"property": name, "group": group, **rated}))
        share, concentration, mean, sd = np.transpose(list(groups.values()))
        chances = endorsement(
            rate_mixture(beta(share, concentration).rvs(random_state=rng), mean, sd), alpha, RATE_EDGES
        )
        for rate in rates:
            trials += answers(rng, chances[np.digitize(np.log(rate), RATE_EDGES) - 1], judges, property=name, rate=rate)
    return {"trials": pd.DataFrame(trials), "priors": pd.concat(priors, ignore_index=True)}


PROPERTIES = {"glow": (0.3, 0.4, 6.0), "hum": (0.9, 0.8, 9.0), "sting": (0.6, 0.55, 3.0)}
SENTENCES = {("blickets", "glow"): (0.3, 8.0), ("daxes", "glow"): (0.1, 5.0), ("daxes", "hum"): (0.7, 20.0)}
HABITS = {
    "fishes": {"old": (0.3, 8.0, 1.5, 1.0), "young": (0.2, 6.0, 0.5, 1.4)},
    "naps": {"old": (0.9, 10.0, 5.0, 0.8), "young": (0.7, 5.0, 3.5, 1.2)},
}


@pytest.fixture
def generics():
    return simulate_generics(np.random.default_rng(0), PROPERTIES, SENTENCES, 2.0, others=30, raters=8, judges=20)


@pytest.fixture
def causals():
    return simulate_causals(np.random.default_rng(0), PROPERTIES, 2.0, (0.2, 0.7), raters=40, judges=30)


@pytest.fixture
def habituals():
    return simulate_habituals(np.random.default_rng(0), HABITS, 3.0, (0.6, 12, 156), raters=10, judges=20)


def log_likelihoods(model, data, **values):
    run = checked_run(model, data)
    tensors = {
        name: torch.tensor(value) if isinstance(value, int) else torch.tensor(value, dtype=torch.float64)
        for name, value in values.items()
    }
    assert tensors.keys() == run.density.shapes.keys()
    trace = poutine.trace(poutine.condition(run.program, tensors)).get_trace()
    return {name: float(trace.nodes[name]["fn"].log_factor) for name in run.designs}


def scored(chance, rows):
    yes, no = (rows["count"][rows["response"] == answer].sum() for answer in ("yes", "no"))
    return stats.bernoulli.logpmf(1, chance) * yes + stats.bernoulli.logpmf(0, chance) * no


def prevalence_values():
    return dict(
        zip(
            ("phi", "prevalence_mean", "prevalence_concentration"), np.transpose(list(PROPERTIES.values())), strict=True
        )
    )


def test_agents_give_the_worked_numbers():
    listener = generalization.listener(generalization.prevalence_prior(0.3, 0.5, 4))
    speaker = generalization.speaker(listener, 2)
    said = [float(speaker.prob(utterance="generalization", prevalence=at)) for at in (0.005, 0.125, 0.275, 0.525)]
    assert said == pytest.approx([0, 0.374475, 0.751904, 0.918310], abs=1e-5)
    weights = mixture(0.3, 0.5, 4) * (middles(EDGES) - 0.005)
    assert listener.given(utterance="generalization").tensor.numpy() == pytest.approx(weights / weights.sum())


@pytest.mark.parametrize("most", [100, 5000])
def test_bins_match_the_incomplete_beta_function_at_any_concentration(most):
    rng = np.random.default_rng(1)
    mean, concentration = rng.beta(0.5, 0.5, 500), np.r_[rng.uniform(0, most, 400), [most] * 100]
    masses = binned_beta(torch.tensor(mean), torch.tensor(concentration)).tensor.numpy()
    assert masses == pytest.approx(np.diff(beta(mean, concentration).cdf(EDGES[:, None]), axis=0), abs=1e-6)


@pytest.mark.parametrize("theta", [None, 0.002, 0.3, 0.99])
def test_generics_likelihood_matches_the_closed_form(generics, theta):
    generics["priors"].loc[[0, 1, 2], "prevalence"] = 0, 1, 0.0001
    means, concentrations = np.transpose(list(SENTENCES.values()))
    values = {**prevalence_values(), "referent_mean": means, "referent_concentration": concentrations, "alpha": 2.0}
    lapse = 0 if theta is None else 0.2
    if theta is not None:
        values |= {"lapse": lapse, "lowest_true_bin": int(np.searchsorted(middles(EDGES), theta))}
    got = log_likelihoods(Generalization("uncertain" if theta is None else "fixed"), generics, **values)

    expected = dict.fromkeys(["prevalence ratings", "referent ratings", "endorsement"], 0.0)
    ratings = generics["priors"].assign(x=lambda rows: rows["prevalence"].clip(0.01, 0.99))
    for name, (phi, *shape) in PROPERTIES.items():
        x = ratings["x"][ratings["property"] == name]
        expected["prevalence ratings"] += np.log(
            phi * beta(*shape).pdf(x) + (1 - phi) * stats.beta.pdf(x, 1, 100)
        ).sum()
    for (category, name), own in SENTENCES.items():
        match = f"category == '{category}' and property == '{name}'"
        expected["referent ratings"] += beta(*own).logpdf(ratings.query(match)["x"]).sum()
        chances = lapse / 2 + (1 - lapse) * endorsement(mixture(*PROPERTIES[name]), 2.0, theta=theta)
        expected["endorsement"] += logsumexp(scored(chances, generics["trials"].query(match)), b=binned(beta(*own)))
    assert got == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("theta", [None, 1.0])
def test_habituals_likelihood_matches_the_closed_form(habituals, theta):
    habituals["priors"].loc[[0, 1, 2], ["share", "rate"]] = [[0, 0], [1, 52], [1e-6, 0.2]]
    grid = np.array([list(groups.values()) for groups in HABITS.values()]).transpose(2, 0, 1)
    phi, lapse = np.array([[0.4, 0.1], [0.8, 0.95]]), 0 if theta is None else 0.1
    values = dict(zip(("share_mean", "share_concentration", "rate_mean", "rate_sd"), grid, strict=True))
    if theta is not None:
        values |= {"lapse": lapse, "lowest_true_bin": int(np.searchsorted(middles(RATE_EDGES), theta))}
    model = Generalization("uncertain" if theta is None else "fixed")
    got = log_likelihoods(model, habituals, **values, phi=phi, alpha=3.0)

    expected = dict.fromkeys(["share ratings", "rate ratings", "endorsement"], 0.0)
    for (name, group), rows in habituals["priors"].groupby(["property", "group"]):
        share, concentration, mean, sd = HABITS[name][group]
        expected["share ratings"] += (
            beta(share, concentration).logpdf(rows["share"].replace({0: 1e-4, 1: 0.9999})).sum()
        )
        expected["rate ratings"] += stats.norm.logpdf(np.log(rows["rate"].replace(0, np.exp(-5))), mean, sd).sum()
    for (name, rate), rows in habituals["trials"].groupby(["property", "rate"]):
        at = list(HABITS).index(name)
        chances = endorsement(rate_mixture(phi[at], grid[2, at], grid[3, at]), 3.0, RATE_EDGES, theta)
        nearest = abs(middles(RATE_EDGES) - np.log(rate)).argmin()
        expected["endorsement"] += scored(lapse / 2 + (1 - lapse) * chances[nearest], rows)
    assert got == pytest.approx(expected, abs=1e-8)


def test_a_fixed_threshold_is_summed_out_over_its_whole_range(causals):
    fix = {name: list(value) for name, value in prevalence_values().items()} | {"alpha": 2.0, "lapse": 0.2}
    fit = rsa.fit(Generalization("fixed"), causals, fix=fix)
    ratings = rsa.fit(
        Generalization(), {"priors": causals["priors"]}, fix={name: fix[name] for name in prevalence_values()}
    )
    thetas = np.arange(0.0025, 0.995, 0.005)
    heights = np.zeros(len(thetas))
    for (name, level), rows in causals["trials"].groupby(["property", "prevalence"]):
        at, prior = {0.2: 5, 0.7: 15}[level], mixture(*PROPERTIES[name])
        heights += scored(np.array([0.1 + 0.8 * endorsement(prior, 2.0, theta=theta)[at] for theta in thetas]), rows)
    assert fit.log_evidence - ratings.log_evidence == pytest.approx(logsumexp(heights) - np.log(len(thetas)), abs=1e-3)
    assert float(fit.posterior["theta"].mean()) == pytest.approx(np.average(thetas, weights=np.exp(heights)), abs=0.02)


def test_regression_uses_the_mean_rating_and_the_cue(generics):
    trials = generics["trials"].assign(cue=[0.9, 0.9, 0.1, 0.1, 0.4, 0.4])
    values = {**prevalence_values(), "referent_mean": [0.5] * 3, "referent_concentration": [4.0] * 3}
    model = Generalization("regression", cue=True)
    got = log_likelihoods(model, generics | {"trials": trials}, **values, intercept=-1.0, slope=3.0, cue_slope=0.5)
    means = generics["priors"].groupby(["category", "property"])["prevalence"].mean()
    groups = trials.groupby(["category", "property"])
    expected = sum(scored(expit(-1 + 3 * means[key] + 0.5 * rows["cue"].iloc[0]), rows) for key, rows in groups)
    assert got["endorsement"] == pytest.approx(expected)


def test_spelling_order_and_percentages_do_not_matter(generics):
    def height(model, data):
        density = checked_run(model, data).density
        return float(density.log_prob(torch.linspace(-1, 1, density.dimension, dtype=torch.float64)[None]))

    priors = generics["priors"].assign(prevalence=lambda rows: rows["prevalence"] * 100).sample(frac=1, random_state=0)
    priors.loc[priors.index[::2], ["category", "property"]] = priors[::2][["category", "property"]].map(str.upper)
    other = {"priors": priors, "trials": generics["trials"].assign(category=lambda rows: rows["category"].str.title())}
    assert height(Generalization(percent=True), other) == pytest.approx(height(Generalization(), generics))


@pytest.mark.parametrize(
    ("kind", "table", "change", "message"),
    [
        ("generics", "priors", lambda t: t.assign(prevalence=t["prevalence"] * 100), "percent=true"),
        ("generics", "priors", lambda t: t.drop(columns="category"), "no column 'category'"),
        ("generics", "priors", lambda t: t.assign(rate=1), "either the column 'prevalence'"),
        (
            "generics",
            "priors",
            lambda t: t.assign(count=1 * (t["property"] != "sting")),
            "count.*'sting'|'sting'.*count",
        ),
        ("generics", "trials", lambda t: t.replace("blickets", "wugs"), "'wugs' has no rating"),
        ("generics", "trials", lambda t: t.replace("hum", "hums"), "Did you mean 'hum'"),
        ("generics", "trials", lambda t: t.drop(columns="category"), "'category' or 'prevalence'"),
        ("causals", "trials", lambda t: t.replace(0.2, 0.0), "lapse=true"),
        ("causals", "trials", lambda t: t.replace(0.2, np.nan), "states no prevalence"),
        ("habituals", "trials", lambda t: t.replace(156, 1e6), "beyond the scale"),
        ("habituals", "priors", lambda t: t.assign(rate=-t["rate"]), "is negative"),
        ("habituals", "priors", lambda t: t[:30], "'naps' for the group 'young'"),
    ],
)
def test_faults_in_the_tables_are_named(request, kind, table, change, message):
    data = request.getfixturevalue(kind)
    with pytest.raises(rsa.InputError, match=message):
        checked_run(Generalization(), data | {table: change(data[table])})


@pytest.mark.parametrize("kind", ["generics", "habituals", "causals"])
def test_examples_say_that_they_are_simulated(kind):
    example = Generalization.example(kind)
    assert example.description.startswith("Simulated")
    assert "endorsement" in checked_run(Generalization(), example.data).designs


def test_rivals_compare_by_sentence_and_predict_without_the_responses(generics):
    means, concentrations = np.transpose(list(SENTENCES.values()))
    known = {**prevalence_values(), "referent_mean": means, "referent_concentration": concentrations}
    fix = {name: list(value) for name, value in known.items()}
    fits = {
        name: rsa.fit(Generalization.variant(name), generics, fix=fix, ess=300)
        for name in Generalization.variants_for(generics)
    }
    assert rsa.compare(fits).method == "leave-one-out"
    assert {fit.loo().size for fit in fits.values()} == {len(generics["priors"]) + 3 * 8 + 3}

    fit = rsa.fit(Generalization(), generics, fix=fix | {"alpha": 2.0})
    chances = {key: endorsement(mixture(*PROPERTIES[key[1]]), 2.0) for key in SENTENCES}
    predicted = [binned(beta(*own)) @ chances[key] for key, own in SENTENCES.items()]
    weights = [
        binned(beta(*SENTENCES[key])) * np.exp(scored(chances[key], rows))
        for key, rows in generics["trials"].groupby(["category", "property"])
    ]
    assert list(fit.check().cells.query("site == 'endorsement'")["predicted"]) == pytest.approx(predicted, abs=1e-5)
    conditioned = [np.average(chance, weights=own) for chance, own in zip(chances.values(), weights, strict=True)]
    assert list(fit.conditioned()["conditioned"]) == pytest.approx(conditioned, abs=1e-5)

    new = pd.DataFrame({"category": ["Daxes", "feps"], "property": ["hum", "sting"], "prevalence": [None, 0.42]})
    stated = endorsement(mixture(*PROPERTIES["sting"]), 2.0)
    assert list(fit.predict(new)["predicted"]) == pytest.approx([predicted[2], stated[9]], abs=1e-5)
    assert list(generalization.beliefs(fit).query("property == 'sting'")["endorsement"]) == pytest.approx(
        stated, abs=1e-5
    )


def test_a_sentence_that_nobody_judged_can_be_predicted(generics):
    generics["trials"].loc[4:, "count"] = 0
    means, concentrations = np.transpose(list(SENTENCES.values()))
    known = {**prevalence_values(), "referent_mean": means, "referent_concentration": concentrations}
    fit = rsa.fit(Generalization(), generics, fix={name: list(value) for name, value in known.items()} | {"alpha": 2})
    expected = binned(beta(0.7, 20)) @ endorsement(mixture(*PROPERTIES["hum"]), 2)
    new = pd.DataFrame({"category": ["daxes"], "property": ["hum"]})
    assert fit.predict(new)["predicted"].item() == pytest.approx(expected, abs=1e-5)
    assert any("1 of the 3 rated properties, such as 'sting'" in note for note in fit.notes)


def test_cross_validation_by_sentence_keeps_the_ratings(causals):
    fix = {name: list(value) for name, value in prevalence_values().items()} | {"alpha": 2.0}
    held_out = rsa.fit(Generalization(), causals, fix=fix).cross_validate("sentence")
    expected = sum(
        scored(endorsement(mixture(*PROPERTIES[name]), 2.0)[{0.2: 5, 0.7: 15}[level]], rows)
        for (name, level), rows in causals["trials"].groupby(["property", "prevalence"])
    )
    assert (held_out.size, held_out.elpd) == (3, pytest.approx(expected, abs=1e-3))


def assert_recovered(fit, **truths):
    for name, truth in truths.items():
        draws = fit.posterior[name].stack(sample=("chain", "draw"))
        assert (abs(draws.mean("sample") - truth) < 3.5 * draws.std("sample")).all(), name


@pytest.mark.slow
@pytest.mark.parametrize("cut", [False, True])
def test_causals_recover_their_parameters(cut):
    data = simulate_causals(np.random.default_rng(2), PROPERTIES, 3.0, (0.1, 0.3, 0.6, 0.9), raters=500, judges=200)
    fit = rsa.fit(Generalization(cut=cut, margin=1e-9), data, ess=400)
    assert_recovered(fit, alpha=3.0, **prevalence_values())
    assert fit.posterior["alpha"].std() < 0.25


@pytest.mark.slow
def test_a_fixed_threshold_is_recovered_and_preferred():
    rng, levels = np.random.default_rng(3), (0.1, 0.3, 0.4, 0.6, 0.9)
    data = simulate_causals(rng, PROPERTIES, 3.0, levels, raters=300, judges=200, theta=0.37, lapse=0.15)
    fits = {
        name: rsa.fit(Generalization(name, margin=1e-9), data, ess=400) for name in Generalization.variants_for(data)
    }
    assert_recovered(fits["fixed"], alpha=3.0, lapse=0.15, theta=0.37)
    assert fits["fixed"].posterior["theta"].std() < 0.05
    assert rsa.compare(fits).table.index[0] == "fixed"


@pytest.mark.slow
def test_generics_recover_their_parameters():
    rng = np.random.default_rng(4)
    sentences = {(f"kind {k}", name): (0.1 + 0.18 * k, 30.0) for name in PROPERTIES for k in range(4)}
    # Many other categories, since the sentences' own ratings are not drawn from the mixture.
    data = simulate_generics(rng, PROPERTIES, sentences, 1.7, others=2000, raters=12, judges=150)
    data["priors"]["prevalence"] = data["priors"]["prevalence"].map("{:.2g}".format).astype(float).clip(upper=0.995)
    fit = rsa.fit(Generalization(margin=1e-9), data, ess=300)
    assert_recovered(fit, alpha=1.7, phi=prevalence_values()["phi"], referent_mean=[g for g, _ in sentences.values()])
    assert fit.posterior["alpha"].std() < 0.3


@pytest.mark.slow
def test_habituals_recover_their_parameters():
    data = simulate_habituals(np.random.default_rng(5), HABITS, 5.0, (0.1, 0.5, 2, 12, 100), raters=80, judges=300)
    fit = rsa.fit(Generalization(), data, ess=300)
    grid = np.array([list(groups.values()) for groups in HABITS.values()]).transpose(2, 0, 1)
    assert_recovered(
        fit, alpha=5.0, share_mean=grid[0], share_concentration=grid[1], rate_mean=grid[2], rate_sd=grid[3]
    )
    assert fit.posterior["alpha"].std() < 0.6
    assert any("overstates" in note for note in fit.notes)


@pytest.mark.slow
def test_the_command_line_fits_compares_and_predicts(tmp_path, causals):
    causals["new"] = pd.DataFrame({"property": ["Glow", "glow"], "prevalence": [0.05, 0.95]})
    paths = {name: str(tmp_path / f"{name}.csv") for name in causals}
    for name, frame in causals.items():
        frame.to_csv(paths[name], sep=";", decimal=",", index=False)
    fit = ["fit", "generalization", paths["trials"], "--table", f"priors={paths['priors']}", "--ess", "200"]
    for command in (
        [*fit, "--variant", "uncertain,regression", "--out", str(tmp_path / "fits")],
        ["predict", str(tmp_path / "fits" / "uncertain"), paths["new"], "--out", str(tmp_path / "predicted")],
    ):
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert pd.read_csv(tmp_path / "fits" / "comparison.csv")["model"][0] == "uncertain"
    rare, common = pd.read_csv(tmp_path / "predicted" / "predictions.csv")["predicted"]
    assert rare < 0.5 < 0.9 < common


@pytest.mark.slow
def test_the_published_causals_and_generics(real_data, run_analysis, tmp_path):
    run_analysis("generalization", "--only", "causals", "--ess", "1000", "--out", tmp_path / "causals")

    data = rsa.datasets.tessler2019()
    fit = rsa.fit(Generalization(), {"trials": data.generics, "priors": data.generics_priors}, ess=300)
    squared_correlations = fit.conditioned()[["observed", "predicted", "conditioned"]].corr()["observed"] ** 2
    assert float(fit.posterior["alpha"].mean()) == pytest.approx(2.41, abs=0.1)
    assert squared_correlations["predicted"] == pytest.approx(0.934, abs=0.01)
    assert squared_correlations["conditioned"] >= 0.995
