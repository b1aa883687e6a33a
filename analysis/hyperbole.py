"""Kao, Wu, Bergen & Goodman (2014): hyperbole and pragmatic halo.

First the paper's own two grid searches and tests, then the lesions, and then Bayesian fits to single trials, which the
paper does not have. The references for lesions and likelihoods come from an independent implementation.
"""

from typing import Any

import numpy as np
import pandas as pd
import torch
from acceptance import Study, run
from scipy.stats import f_oneway

import rsa_pyro as rsa
from rsa_pyro import datasets
from rsa_pyro.suite import Hyperbole
from rsa_pyro.suite.hyperbole import Agents, halo_scores

KETTLE = "electric kettle"
COST_RATIOS, EXPONENTS = torch.arange(11, 41).double() / 10, torch.arange(10, 61).double() / 100
GOOD_R = 0.9675
SECOND_FIT = 3.4, 0.25
# At the second fit: price r, affect r (None where undefined) and mean halo. Then the maximum log likelihood.
LESIONS = {
    "full": (0.968, 0.775, 0.034, 26903.7),
    "literal": (0.590, None, 0.000, 24520.3),
    "no-affect": (0.729, None, 0.102, 25015.7),
    "no-approximation": (0.873, 0.782, 0.051, 26296.3),
    "flat-prices": (0.783, 0.775, 0.036, 25405.2),
    "flat-affect": (0.965, None, 0.033, 26823.0),
    "equal-cost": (0.970, 0.775, -0.002, 26903.5),
}
CELL = ["item", "utterance", "price"]


def near(amounts: pd.Series) -> pd.Series:
    return amounts // 10 * 10


class People:
    """The mean responses that the paper fits, and a model's predictions for the same cells."""

    def __init__(self) -> None:
        self.data = data = datasets.kao2014()
        self.priors = {"price_prior": data.price_prior, "affect_prior": data.affect_prior}
        self.prices = data.interpretation.groupby(CELL)["rating"].mean()
        self.affect_trials = data.affect.assign(
            utterance=near(data.affect["utterance"]), price=near(data.affect["price"])
        )
        self.affect = self.affect_trials.groupby(CELL)["affect"].mean()
        self.cells = self.prices.index.to_frame(index=False).assign(rounded=lambda cells: near(cells["utterance"]))

    def price_ratings(self, agents: Agents, cost_ratio: Any, exponent: Any) -> np.ndarray:
        """Shaped (cell, *batch)."""
        return agents.price_ratings(agents.listener(cost_ratio), exponent).to_tensor(*CELL).flatten(0, 2).numpy()

    def by_round_cell(self, table: rsa.Table) -> pd.Series:
        """The plain mean over the round and sharp versions of the utterance and the price."""
        cells = self.cells.assign(value=table.to_tensor(*CELL).flatten().numpy())
        return cells.groupby(["item", "rounded", near(cells["price"])])["value"].mean()[self.affect.index]

    def halo(self, ratings: Any) -> pd.Series:
        return halo_scores(self.cells.assign(response=np.asarray(ratings)))


def priors(study: Study, agents: Agents) -> None:
    table = agents.prices.to_frame().set_index(["item", "price"])
    for price, value in ((50, 0.4205), (51, 0.3865), (10000, 0.0083)):
        study.close_to(f"Kettle, P(price = {price})", table.loc[(KETTLE, price), "probability"], value, 0.0001)
    for price, value in ((50, 0.0393), (500, 0.3779), (1000, 0.6281)):
        study.close_to(f"Laptop, P(affect | {price})", table.loc[("laptop", price), "affect"], value, 0.0001)
    heard = agents.listener(SECOND_FIT[0]).given(item=KETTLE, utterance=10000)
    for name, label, value in (("price", 50, 0.2579), ("price", 10000, 0.1462), ("affect", 1, 0.9452)):
        study.close_to(f"L1 for a kettle at 10000, P({name} = {label})", heard.prob(**{name: label}), value, 0.0005)


def grid_searches(study: Study, people: People, agents: Agents) -> None:
    ratings = people.price_ratings(agents, COST_RATIOS[:, None], EXPONENTS).reshape(len(people.prices), -1)
    grid = pd.DataFrame(torch.cartesian_prod(COST_RATIOS, EXPONENTS).numpy(), columns=["cost_ratio", "exponent"])
    grid["r"] = pd.DataFrame(ratings).corrwith(people.prices.reset_index(drop=True))
    good, observed = grid[grid["r"] >= GOOD_R], people.halo(people.prices)
    good = good.assign(halo_error=[((people.halo(ratings[:, at]) - observed) ** 2).mean() for at in good.index])
    fits = {
        "First": (grid.loc[grid["r"].idxmax()], 1.3, 0.36, 0.9740),
        "Second": (good.loc[good["halo_error"].idxmin()], *SECOND_FIT, 0.9677),
    }
    for name, (best, ratio, exponent, r) in fits.items():
        study.close_to(f"{name} fit, cost ratio", best["cost_ratio"], ratio, 0.1)
        study.close_to(f"{name} fit, exponent", best["exponent"], exponent, 0.01)
        study.close_to(f"{name} fit, r", best["r"], r, 0.0005)
    study.close_to(f"Least cost ratio that reaches r = {GOOD_R}", good["cost_ratio"].min(), 1.1, 0.1)
    study.close_to(f"Greatest cost ratio that reaches r = {GOOD_R}", good["cost_ratio"].max(), 3.7, 0.1)


def tests_on_people(study: Study, people: People) -> None:
    cells = people.prices.reset_index()
    cells = cells[near(cells["utterance"]) == near(cells["price"])]
    signed = cells["rating"].where(cells["utterance"] == cells["price"], -cells["rating"])
    bias = signed.groupby([cells["item"], cells["utterance"]]).sum()
    is_round = bias.index.get_level_values("utterance") % 10 == 0
    study.close_to(
        "People's exactness, sharp against round, F", f_oneway(bias[is_round], bias[~is_round])[0], 18.94, 0.01
    )
    study.close_to("People's mean halo", people.halo(people.prices).mean(), 0.034, 0.001)
    trials = people.affect_trials.assign(exaggerated=lambda rows: rows["utterance"] > rows["price"])
    means = trials.groupby(["exaggerated", "item", "price"])["affect"].mean()
    study.close_to(
        "People's affect, hyperbolic against literal, F", f_oneway(means[True], means[False])[0], 12.57, 0.01
    )


def lesions(study: Study, people: People) -> None:
    tables = people.priors | {"interpretation": people.data.interpretation}
    for name, (price_r, affect_r, halo, height) in LESIONS.items():
        model = Hyperbole.variant(name)
        agents = model.agents(**people.priors)
        ratings, listener = people.price_ratings(agents, *SECOND_FIT), agents.listener(SECOND_FIT[0])
        study.close_to(f"{name}, price r", np.corrcoef(ratings, people.prices)[0, 1], price_r, 0.001)
        affect = people.by_round_cell(agents.affect_ratings(listener, SECOND_FIT[1]))
        if name == "flat-affect":
            # Every cell is 0.1^λ / (0.1^λ + 0.9^λ). The reference's r of 0.223 correlates rounding errors.
            study.close_to(f"{name}, affect r is undefined: range of the predictions", np.ptp(affect), 0, 1e-12)
        elif affect_r is None:
            possible = people.by_round_cell(listener.marginal("price", "affect").given("price").possible())
            study.holds(f"{name}, affect r is undefined: exaggeration is impossible", (possible == 0).sum() == 30)
        else:
            study.close_to(f"{name}, affect r", np.corrcoef(affect, people.affect)[0, 1], affect_r, 0.001)
        study.close_to(f"{name}, mean halo", people.halo(ratings).mean(), halo, 0.001)
        best = rsa.maximize(model, tables, starts=4)
        study.close_to(f"{name}, maximum log likelihood", best.log_likelihood, height, 1)
        if name == "full":
            for parameter, value in {
                "cost_ratio": 1.07,
                "exponent": 0.51,
                "concentration": 10.9,
                "lapse": 0.345,
            }.items():
                study.close_to(f"Maximum likelihood {parameter}", best.values[parameter], value, 0.03 * value)


def posteriors(study: Study, people: People) -> None:
    tables = people.priors | {"interpretation": people.data.interpretation, "affect": people.data.affect}
    fits = {name: rsa.fit(Hyperbole.variant(name), tables, progress=study.progress) for name in LESIONS}
    summaries = pd.concat({name: fit.summary() for name, fit in fits.items()}, names=["variant"])
    study.at_least("Posteriors, smallest ESS", summaries["ess_bulk"].min(), 400)
    study.at_most("Posteriors, largest R-hat", summaries["r_hat"].max(), 1.01)
    study.table("summaries", summaries)
    comparison = rsa.compare(fits)
    study.table("comparison", comparison.table)
    study.figure("comparison", comparison.plot())

    model, fit = Hyperbole(), fits["full"]
    check = fit.check(statistics=model.statistics())
    halo = check.statistics.iloc[0]
    study.report("Posterior predictive mean halo, against people's", halo["predicted"], halo["observed"])
    study.report("Posterior predictive p of the mean halo", halo["p"])
    figures = {"posterior": fit.plot(), "people": check.plot(), "halo": check.plot_statistics()}
    figures |= {
        name: each for name, (each, _) in zip(("priors", "readings", "affect"), model.figures(fit), strict=True)
    }
    for name, figure in figures.items():
        study.figure(name, figure)


def analyse(study: Study) -> None:
    people = People()
    agents = Hyperbole().agents(**people.priors)
    priors(study, agents)
    grid_searches(study, people, agents)
    tests_on_people(study, people)
    lesions(study, people)
    posteriors(study, people)


if __name__ == "__main__":
    run(analyse, __doc__)
