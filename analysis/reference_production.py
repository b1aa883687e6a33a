"""Degen, Hawkins, Graf, Kreiss & Goodman (2020): three experiments on referring expressions, with soft-reference.

The references for posteriors and evidence come from an independent fit by importance sampling. Where the paper prints
another number, it is shown too; docs/soft-reference.md says why they differ.
"""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from acceptance import Study, run

import rsa_pyro as rsa
from rsa_pyro import datasets
from rsa_pyro.plots.soft_reference import plot_redundancy, plot_response_types
from rsa_pyro.suite import SoftReference

PUBLISHED = {
    1: {"alpha": 31.4, "fidelity_color": 0.88, "fidelity_size": 0.79, "cost_color": 0.03, "cost_size": 0.02},
    2: {"alpha": 13.74, "sharpness": 1.34, "truth_weight": 0.69, "fidelity_color": 0.86, "fidelity_item": 0.998},
    3: {"alpha": 19.8, "sharpness": 0.57, "truth_weight": 0.004, "cost_length": 2.69, "cost_rarity": 0.02},
}
LOG_LIKELIHOODS = {1: -869.1418, 2: -1164.6185, 3: -1257.5877}
CORRELATIONS = {1: 0.988, 2: 0.938, 3: 0.858}
# The mean and sd of each parameter, in the order of PUBLISHED.
POSTERIORS = {
    1: [(33.14, 1.56), (0.883, 0.013), (0.785, 0.012), (0.108, 0.101), (0.094, 0.086)],
    2: [(15.88, 2.52), (1.144, 0.264), (0.718, 0.034), (0.869, 0.017), (0.990, 0.009)],
    3: [(18.95, 0.93), (0.595, 0.043), (0.011, 0.010), (2.690, 0.152), (0.068, 0.064)],
}
PLAIN_POSTERIOR = [(11.21, 0.55), (0.918, 0.018), (0.874, 0.011), (1.53, 0.12), (3.72, 0.27)]
# The reference and the published log evidence.
TYPICALITY_EVIDENCE = {
    "none": {"typicality": (-1338.1, -1352.2), "fidelity": (-1208.0, -1223.0), "mixed": (-1177.2, -1188.4)},
    "words": {"typicality": (-1308.0, -1350.3), "fidelity": (-1218.3, -1272.6), "mixed": (-1182.2, -1238.5)},
    "corpus": {"typicality": (-1346.9, -1390.3), "fidelity": (-1218.9, -1295.1), "mixed": (-1184.7, -1251.4)},
}


@dataclass(frozen=True)
class Experiment:
    """The paper's main model of one experiment, with its data and the upper ends of its uniform priors."""

    number: int
    model: SoftReference
    tables: dict[str, pd.DataFrame]
    most_alpha: float
    most_cost: float

    def priors(self) -> dict[str, str]:
        if self.model.cost == "words":
            costs = self.tables["features"]["kind"].unique()
        else:
            costs = ["length", "rarity"] if self.model.cost == "corpus" else []
        highest = {"alpha": self.most_alpha} | {f"cost_{name}": self.most_cost for name in costs}
        return {name: f"Uniform(0, {bound})" for name, bound in highest.items()}

    def but(self, **options: Any) -> "Experiment":
        return replace(self, model=replace(self.model, **options))

    def fit(self, study: Study) -> rsa.Fit:
        return rsa.fit(self.model, self.tables, priors=self.priors(), progress=study.progress)


def experiments() -> list[Experiment]:
    data = datasets.degen2020()
    foods = data.typicality_norms["object"].str.split(expand=True).set_axis(["color", "item"], axis="columns")
    pins = pd.DataFrame({"size": ["size", "othersize"], "color": ["color", "othercolor"]})
    pin_features, food_features = (each.melt(var_name="kind", value_name="feature") for each in (pins, foods))
    # The paper pools the two conditions in which the basic-level noun is enough.
    nominal = data.nominal.assign(condition=data.nominal["condition"].replace(["basic22", "basic23"], "basic2"))
    typicality = {"trials": data.typicality, "norms": data.typicality_norms, "costs": data.typicality_costs}
    nouns = {"trials": nominal, "norms": data.nominal_norms, "costs": data.nominal_costs}
    return [
        Experiment(1, SoftReference(cost="words"), {"trials": data.colour_size, "features": pin_features}, 40, 40),
        Experiment(2, SoftReference(cost="none"), typicality | {"features": food_features}, 20, 5),
        Experiment(3, SoftReference(cost="corpus"), nouns, 20, 5),
    ]


def response_types(experiment: Experiment, fit: rsa.Fit) -> pd.DataFrame:
    """The cells of each condition and target, for the three kinds of utterance that people used."""
    check = fit.check(by=["condition", "target"])
    cells = check.labels.join(check.cells[["trials", "observed", "predicted"]])
    if experiment.number == 3:
        labels = datasets.degen2020().nominal_labels
        return cells.merge(labels.rename(columns={"object": "target", "level": "type"}))
    kinds = experiment.tables["features"].set_index("feature")["kind"].to_dict()
    is_true = [set(row.utterance.split()) <= set(row.target.split()) for row in cells.itertuples()]
    return cells[is_true].assign(type=lambda own: [" + ".join(map(kinds.get, u.split())) for u in own["utterance"]])


def correlation(cells: pd.DataFrame) -> float:
    return cells["observed"].corr(cells["predicted"])


def at_published(study: Study, experiment: Experiment) -> None:
    number = experiment.number
    fit = rsa.fit(experiment.model, experiment.tables, fix=PUBLISHED[number])
    # With no free parameter, the evidence is the likelihood.
    study.close_to(f"Exp {number}, log likelihood at published", fit.log_evidence, LOG_LIKELIHOODS[number], 0.001)
    cells = response_types(experiment, fit)
    study.close_to(f"Exp {number}, r at published", correlation(cells), CORRELATIONS[number], 0.002)
    if number == 1:
        both = cells[cells["utterance"] == "size color"].set_index("condition")["predicted"]
        for condition, share in (("size31", 0.6407), ("color31", 0.1039)):
            study.close_to(f"Exp 1, P(size and colour) in {condition}", both[condition], share, 0.0002)
    if number == 3:
        pooled = cells.groupby(["condition", "type"])[["observed", "predicted"]].mean()
        study.close_to("Exp 3, r at published, averaged over targets", correlation(pooled), 0.950, 0.002)


def posterior(study: Study, label: str, fit: rsa.Fit, references: dict[str, tuple[float, float]]) -> None:
    summary = fit.summary()
    study.at_least(f"{label}, smallest ESS", summary["ess_bulk"].min(), 400)
    study.at_most(f"{label}, largest R-hat", summary["r_hat"].max(), 1.01)
    for name, (mean, sd) in references.items():
        study.close_to(f"{label}, mean of {name}", summary.loc[name, "mean"], mean, sd / 4)
        study.close_to(f"{label}, sd of {name}", summary.loc[name, "sd"], sd, sd / 4)
    stem = label.lower().replace(" ", "_")
    study.table(f"{stem}_summary", summary)
    study.figure(f"{stem}_posterior", fit.plot())


def headline(study: Study, experiment: Experiment) -> rsa.Fit:
    number, fit = experiment.number, experiment.fit(study)
    at_published(study, experiment)
    posterior(study, f"Exp {number}", fit, dict(zip(PUBLISHED[number], POSTERIORS[number], strict=True)))
    study.report(
        f"Exp {number}, mean of alpha against the published mode",
        fit.draws()["alpha"].mean(),
        PUBLISHED[number]["alpha"],
    )
    cells = response_types(experiment, fit)
    study.report(f"Exp {number}, r of the posterior predictive", correlation(cells))
    study.figure(f"exp_{number}_people", plot_response_types(cells))
    before = fit.check(by=["condition", "target"], prior=True).plot()
    study.figure(f"exp_{number}_prior_predictive", before, "Predicted from the priors alone")
    return fit


def evidence(study: Study, label: str, fits: dict[str, rsa.Fit], references: dict[str, float]) -> None:
    for name, reference in references.items():
        study.close_to(f"{label}, log evidence, {name}", fits[name].log_evidence, reference, 0.5)
    comparison, stem = rsa.compare(fits), label.lower().replace(" ", "_")
    study.table(f"{stem}_comparison", comparison.table)
    study.figure(f"{stem}_comparison", comparison.plot())


def colour_and_size(study: Study, experiment: Experiment) -> None:
    plain = experiment.but(form="plain")
    fits = {"exp": headline(study, experiment), "plain": plain.fit(study)}
    posterior(study, "Exp 1 plain", fits["plain"], dict(zip(PUBLISHED[1], PLAIN_POSTERIOR, strict=True)))
    for each, height in ((experiment, -865.03), (plain, -859.06)):
        best = rsa.maximize(each.model, each.tables, priors=each.priors())
        study.close_to(f"Exp 1, maximum log likelihood, {each.model.form}", best.log_likelihood, height, 0.05)
        fits[f"{each.model.form}, no cost"] = each.but(cost="none").fit(study)
        fits[f"{each.model.form}, Boolean"] = each.but(semantics="boolean").fit(study)
    references = {"exp": -886.1, "plain": -878.2, "exp, no cost": -874.3, "plain, no cost": -1476.3}
    evidence(study, "Exp 1", fits, references)
    study.figure("exp_1_redundancy", plot_redundancy(SoftReference.redundancy(fits["exp"])))
    study.figure("exp_1_redundancy_boolean", plot_redundancy(SoftReference.redundancy(fits["plain, Boolean"])))


def typicality(study: Study, experiment: Experiment) -> None:
    fits, references = {}, {}
    for cost, row in TYPICALITY_EVIDENCE.items():
        for semantics, (reference, published) in row.items():
            name = f"{semantics}, cost {cost}"
            is_main = (semantics, cost) == ("mixed", "none")
            fits[name] = (
                headline(study, experiment) if is_main else experiment.but(semantics=semantics, cost=cost).fit(study)
            )
            references[name] = reference
            study.report(f"Exp 2, log evidence against published, {name}", fits[name].log_evidence, published)
    evidence(study, "Exp 2", fits, references)


def nouns(study: Study, experiment: Experiment) -> None:
    fits = {
        "corpus cost": headline(study, experiment),
        "no cost": experiment.but(cost="none").fit(study),
        "plain": experiment.but(form="plain", semantics="typicality").fit(study),
    }
    plain = {"alpha": (4.90, 0.22), "cost_length": (2.01, 0.13), "cost_rarity": (0.03, 0.03)}
    posterior(study, "Exp 3 plain", fits["plain"], plain)
    evidence(study, "Exp 3", fits, {"corpus cost": -1275.3, "no cost": -1470.9, "plain": -1385.9})


def analyse(study: Study) -> None:
    for part, experiment in zip((colour_and_size, typicality, nouns), experiments(), strict=True):
        part(study, experiment)


if __name__ == "__main__":
    run(analyse, __doc__)
