import itertools

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import rsa_pyro as rsa
from rsa_pyro.cli import main
from rsa_pyro.suite import Hyperbole
from rsa_pyro.suite.hyperbole import halo_scores

# For each price: its round neighbour, its prior weight and its chance of affect. The items differ in size.
ITEMS = {
    "pizza": {10: (10, 9, 0.1), 12: (10, 8, 0.1), 30: (30, 3, 0.7), 29: (30, 3, 0.7), 200: (200, 0.2, 0.97)},
    "bicycle": {
        **{200: (200, 5, 0.1), 198: (200, 4, 0.1), 203: (200, 4, 0.1), 800: (800, 3, 0.55)},
        **{802: (800, 3, 0.55), 9000: (9000, 0.2, 0.95), 9001: (9000, 0.2, 0.95)},
    },
}
LISTED = pd.DataFrame(
    [(item, price, *values) for item, prices in ITEMS.items() for price, values in prices.items()],
    columns=["item", "price", "rounded", "rating", "affect"],
)
PRIORS = {"price_prior": LISTED[["item", "price", "rating"]], "affect_prior": LISTED[["item", "price", "affect"]]}
TRUTH = {"cost_ratio": 3, "exponent": 0.6, "concentration": 50, "lapse": 0.3, "noise": 0.15}


def judgement(model, item, said, at):
    """The equations in plain Python: the weight of each (price, affect), after the exponent."""
    prices = ITEMS[item]
    answers = {
        "price": lambda s, a: s,
        "rough price": lambda s, a: prices[s][0],
        "price and affect": lambda s, a: (s, a),
        "rough price and affect": lambda s, a: (prices[s][0], a),
        "affect": lambda s, a: a,
    }

    def feeling(s, a):
        chance = model.flat_affect or prices[s][2]
        return chance if a else 1 - chance

    def speaker(s, a, answer):
        weights = {
            u: sum(feeling(u, b) for b in (0, 1) if answer(u, b) == answer(s, a))
            / (1 if u == prices[u][0] or model.equal_cost else at["cost_ratio"])
            for u in prices
        }
        return weights[said] / sum(weights.values())

    weights = {}
    for s, a in itertools.product(prices, (0, 1)):
        likelihood = sum(weight * speaker(s, a, answers[goal]) for goal, weight in model.goals.items())
        weights[s, a] = ((1 if model.flat_prices else prices[s][1]) * feeling(s, a) * likelihood) ** at["exponent"]
    total = sum(weights.values())
    shares = np.array([weights[s, 0] + weights[s, 1] for s in prices]) / total
    # Where a price is impossible, the prior on affect stands.
    pairs = {
        s: [weights[s, a] if share else feeling(s, a) ** at["exponent"] for a in (0, 1)]
        for s, share in zip(prices, shares, strict=True)
    }
    return (1 - at["lapse"]) * shares + at["lapse"] / len(prices), {s: pair[1] / sum(pair) for s, pair in pairs.items()}


def simulate(people, rng):

    sliders, affects = [], []
    for trial, (item, said) in enumerate((item, said) for item, prices in ITEMS.items() for said in prices):
        shares, affect = judgement(Hyperbole(), item, said, TRUTH)
        for person in range(people):
            drawn = rng.dirichlet(TRUTH["concentration"] * shares)
            for price, share in zip(ITEMS[item], drawn, strict=True):
                sliders.append((f"p{person + 1}", trial + 1, item, said, price, share))
            paid = rng.choice([price for price in ITEMS[item] if price <= said + 3])
            affects.append((f"q{person + 1}", item, said, paid, rng.normal(affect[paid], TRUTH["noise"])))
    return {
        "interpretation": pd.DataFrame(
            sliders, columns=["participant", "trial", "item", "utterance", "price", "rating"]
        ),
        "affect": pd.DataFrame(affects, columns=["participant", "item", "utterance", "price", "affect"]).assign(
            affect=lambda rows: rows["affect"].clip(0, 1)
        ),
        **PRIORS,
    }


def log_likelihood(model, tables):
    total = 0
    for (_, item, said), rows in tables["interpretation"].groupby(["participant", "item", "utterance"]):
        smoothed = (rows["rating"] + model.smoothing) / (1 + model.smoothing * len(rows))
        total += stats.dirichlet.logpdf(smoothed, TRUTH["concentration"] * judgement(model, item, said, TRUTH)[0])
    for row in tables["affect"].itertuples():
        normal = stats.norm(judgement(model, row.item, row.utterance, TRUTH)[1][row.price], TRUTH["noise"])
        total += (normal.logcdf if row.affect == 0 else normal.logsf if row.affect == 1 else normal.logpdf)(row.affect)
    return total


@pytest.fixture(scope="module")
def tables():
    return simulate(2, np.random.default_rng(0))


@pytest.fixture(scope="module")
def fixed_fit(tables):
    return rsa.fit(Hyperbole(), tables, fix=TRUTH)


@pytest.mark.parametrize("variant", Hyperbole.variants)
def test_each_variant_matches_the_equations(tables, variant):
    model = Hyperbole.variant(variant)
    at = {
        name: value for name, value in TRUTH.items() if name != "cost_ratio" or variant not in ("literal", "equal-cost")
    }
    assert rsa.fit(model, tables, fix=at).log_evidence == pytest.approx(log_likelihood(model, tables))


def test_each_rater_s_sliders_are_normalised_before_averaging():
    ratings = pd.DataFrame(
        {
            "participant": [1, 1, 2, 2],
            "item": ["Tea", "tea ", "TEA", "tea"],
            "price": [10, 11] * 2,
            "rating": [90, 10, 1, 1],
        }
    )
    affect = pd.DataFrame({"item": "tea", "price": [10, 11], "affect": [0.2, 0.6], "count": [3, 1]})
    table = Hyperbole().agents(ratings, affect).prices.to_frame()
    assert table["probability"].tolist() == pytest.approx([0.7, 0.3])
    assert table["affect"].tolist() == pytest.approx([0.3, 0.3])


def test_a_column_can_say_which_numbers_are_round():
    listed = pd.DataFrame({"item": "wait", "price": [15, 17, 60], "rounded": [15, 15, 60], "rating": 1, "affect": 0.5})
    listener = Hyperbole.variant("no-affect").agents(listed, listed).listener(3)
    # After "15": 1 + 3/4 for the price 15, and 3/4 for 17.
    assert float(listener.prob(price=17, utterance=15, item="wait")) == pytest.approx(0.3)


def test_halo_score():
    means = {(10, 10): 0.5, (10, 12): 0.4, (12, 10): 0.2, (12, 12): 0.7, (29, 29): 0.9, (29, 30): 0.1}
    rows = [("pizza", said, round(said, -1), price, mean) for (said, price), mean in means.items()]
    scores = halo_scores(pd.DataFrame(rows, columns=["item", "utterance", "rounded", "price", "response"]))
    assert scores.to_dict() == pytest.approx({("pizza", 12): 0.4})


def test_halo_is_left_out_if_no_pair_of_numbers_was_said(tables):
    rounds = tables["interpretation"].query("utterance in (10, 800)")
    fit = rsa.fit(Hyperbole(), tables | {"interpretation": rounds}, fix=TRUTH)
    assert fit.check(statistics=Hyperbole().statistics()).simulated == {}


def test_a_saved_fit_predicts_both_kinds_of_trial_and_names_nobody(fixed_fit, tmp_path):
    fixed_fit.save(tmp_path / "fit.nc")
    fit = rsa.load(tmp_path / "fit.nc", Hyperbole())
    assert not any("participant" in table for table in fit.tables.values())
    shares, affect = judgement(Hyperbole(), "pizza", 200, TRUTH)
    said = pd.DataFrame({"item": ["pizza"], "utterance": 200})
    prices = fit.predict(said).astype({"option": int}).set_index("option")["predicted"]
    assert prices[list(ITEMS["pizza"])].to_numpy() == pytest.approx(shares * 1.05 - 0.01)
    (feeling,) = fit.predict({"affect": said.assign(price=12)}).itertuples()
    assert feeling.price == 12
    assert feeling.predicted == pytest.approx(stats.norm(affect[12], 0.15).expect(lambda x: np.clip(x, 0, 1)), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("interpretation", lambda rows: rows.replace("pizza", "piza"), "Did you mean 'pizza'"),
        ("interpretation", lambda rows: rows.assign(utterance=800), "is not an option in this trial"),
        ("interpretation", lambda rows: rows.iloc[1:], "lacks a row for some price"),
        ("affect", lambda rows: rows.assign(affect=70), "is not between 0 and 1"),
        ("affect_prior", lambda rows: rows.assign(affect=70), "is not between 0 and 1"),
        ("affect_prior", lambda rows: rows.iloc[2:], "has no rating for pizza at 1"),
        ("price_prior", lambda rows: rows.replace(12, 15), "Add a column 'rounded'"),
        ("price_prior", lambda rows: rows.replace(12, 62), "Add a column 'rounded'"),
        ("price_prior", lambda rows: rows.assign(rating=-1), "is negative"),
        ("price_prior", lambda rows: rows.assign(rating=0), "every price rated 0"),
    ],
)
def test_mistakes_are_named(tables, name, change, message):
    with pytest.raises(rsa.InputError, match=message):
        rsa.fit(Hyperbole(), tables | {name: change(tables[name])})


def test_options_are_checked():
    with pytest.raises(rsa.InputError, match="Did you mean 'affect'"):
        Hyperbole(goals={"afect": 1})
    with pytest.raises(rsa.InputError, match="needs responses"):
        rsa.fit(Hyperbole(), PRIORS)


@pytest.mark.slow
def test_recovers_its_parameters_and_the_halo():
    # The simulated sliders have no zeros, and so need no smoothing.
    model = Hyperbole(smoothing=1e-12)
    tables = simulate(60, np.random.default_rng(1))
    fit = rsa.fit(model, tables)
    summary = fit.summary()
    for name, value in TRUTH.items():
        assert abs(summary.loc[name, "mean"] - value) < 3.5 * summary.loc[name, "sd"] < value, name
    assert 0.01 < fit.check(statistics=model.statistics()).statistics["p"].item() < 0.99
    lesion = rsa.fit(Hyperbole.variant("equal-cost", smoothing=1e-12), tables)
    assert lesion.check(statistics=model.statistics()).statistics["p"].item() < 0.01


@pytest.mark.slow
def test_the_example_fits_from_the_command_line(tmp_path):
    out = tmp_path / "fits"
    done = CliRunner().invoke(main, ["fit", "hyperbole", "--variant", "full,literal", "--out", str(out)])
    assert done.exit_code == 0, done.output
    assert pd.read_csv(out / "comparison.csv")["model"].tolist() == ["full", "literal"]
    assert "mean halo score" in (out / "full" / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_published_analysis_holds(real_data, run_analysis, tmp_path):
    run_analysis("hyperbole", "--out", tmp_path)
    assert set(pd.read_csv(tmp_path / "results.csv")["verdict"].dropna()) == {"ok"}


def test_a_saved_fit_predicts_trials_that_name_their_participant(tmp_path):
    tables = {name: path for name, path in Hyperbole.example().data.items() if name != "affect"}
    fit = rsa.fit(Hyperbole(), tables, fix={"cost_ratio": 3, "exponent": 0.6, "concentration": 50, "lapse": 0.3})
    fit.save(tmp_path / "fit.nc")
    new = pd.DataFrame({"participant": ["new"], "item": "pizza", "utterance": 10})
    predicted = rsa.load(tmp_path / "fit.nc", Hyperbole()).predict(new)
    assert predicted["predicted"].tolist() == pytest.approx(fit.predict(new)["predicted"].tolist())
