"""Tessler & Goodman (2019), The language of generalization: generics, habituals and causals.

Fits each study jointly and with a cut, and its fixed-threshold and regression rivals. References are those of a
reanalysis of the authors' files; the published values stand in the rows that are only reported.
"""

from argparse import ArgumentParser
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from acceptance import Study, run
from scipy.special import expit

import rsa_pyro as rsa
from rsa_pyro.data.datasets.tessler import Tessler2019
from rsa_pyro.plots.generalization import plot_beliefs, plot_endorsements
from rsa_pyro.suite import Generalization, generalization

COLUMNS = {"item": "property", "distribution": "property", "gender": "group"}
SHOWN = {
    "generics": ["dont eat people", "carry malaria", "lay eggs", "are female", "have spots", "have wings"],
    "habituals": ["climbs mountains", "hikes", "runs", "smokes cigarettes", "drinks coffee", "goes to the movies"],
}
Target = tuple[float, float]
"""A reference and its tolerance."""


@dataclass
class Experiment:
    """One of the three studies, with the fits made so far."""

    study: Study
    name: str
    trials: pd.DataFrame
    priors: pd.DataFrame
    margin: float | None = None
    panels: dict[str, pd.DataFrame] = field(default_factory=dict)

    def fit(self, label: str, parameters: dict[str, Target], **options: object) -> rsa.Fit:
        model, data = Generalization(margin=self.margin, **options), {"trials": self.trials, "priors": self.priors}
        fit = rsa.fit(model, data, ess=self.study.options.ess, progress=self.study.progress)
        summary = fit.summary()
        self.study.table(f"{self.name}_{label.replace(' ', '_')}_posterior", summary)
        self.study.at_most(f"{self.name}, {label}: largest R-hat", summary["r_hat"][fit.draws().std() > 0].max(), 1.01)
        for name, target in parameters.items():
            self.study.close_to(f"{self.name}, {label}: {name}", summary["mean"][name], *target)
        return fit

    def score(self, label: str, cells: pd.DataFrame, r2: Target | float, mse: Target | float | None = None) -> None:
        """A bare number is a bound."""
        self.panels[label] = cells[["observed", "predicted"]].reset_index(drop=True)
        study, name = self.study, f"{self.name}, {label}"
        squared_correlation = cells["observed"].corr(cells["predicted"]) ** 2
        squared_error = ((cells["observed"] - cells["predicted"]) ** 2).mean()
        for quantity, value, target, bound in (
            ("r2", squared_correlation, r2, study.at_least),
            ("MSE", squared_error, mse, study.at_most),
        ):
            if isinstance(target, tuple):
                study.close_to(f"{name}: {quantity}", value, *target)
            elif target is not None:
                bound(f"{name}: {quantity}", value, target)

    def regress(self, label: str, trials: pd.DataFrame, level: pd.Series, r2: float, mse: float) -> None:
        """By maximum likelihood. The ratings' parameters do not touch the coefficients, so any value will do."""
        cue = "cue" in trials
        rated = ("share", "rate") if "rate" in trials else ("prevalence", "referent")
        idle = [f"{name}_{'sd' if name == 'rate' else 'concentration'}" for name in rated]
        fix = dict.fromkeys(["phi", *idle, *(f"{name}_mean" for name in rated)], 0.5)
        data = {"trials": trials, "priors": self.priors}
        best = rsa.maximize(Generalization("regression", cue=cue), data, fix=fix, starts=4).values
        log_odds = best["intercept"] + best["slope"] * level + (best["cue_slope"] * trials["cue"] if cue else 0)
        cells = trials.assign(observed=trials["response"], predicted=expit(log_odds))
        by = ["property", "rate" if "rate" in trials else "category"]
        self.score(label, cells.groupby(by)[["observed", "predicted"]].mean(), (r2, 0.002), (mse, 0.0005))

    def count(self, agreements: int, responses: int) -> None:
        self.study.close_to(f"{self.name}: agreements", self.trials["response"].sum(), agreements, 0)
        self.study.close_to(f"{self.name}: responses", len(self.trials), responses, 0)

    def draw(self, joint: rsa.Fit) -> None:
        beliefs = generalization.beliefs(joint)
        shown = beliefs[beliefs["property"].isin(SHOWN.get(self.name, beliefs["property"]))]
        cells = pd.concat(self.panels, names=["model"]).reset_index(0).reset_index(drop=True)
        self.study.table(f"{self.name}_beliefs", beliefs)
        self.study.figure(f"{self.name}_priors", plot_beliefs(shown))
        self.study.figure(f"{self.name}_posterior", joint.plot("alpha"))
        self.study.figure(f"{self.name}_endorsements", plot_endorsements(cells))

    def compare(self, fits: dict[str, rsa.Fit]) -> None:
        table = rsa.compare(fits).table
        self.study.table(f"{self.name}_comparison", table)
        lead = table["elpd"]["uncertain"] - table["elpd"]["fixed"]
        self.study.report(f"{self.name}: leave-one-out elpd, uncertain minus fixed", lead)


def predicted(fit: rsa.Fit) -> pd.DataFrame:
    return fit.check().cells.query("site == 'endorsement'").reset_index(drop=True)


def conditioned(fit: rsa.Fit) -> pd.DataFrame:
    return fit.conditioned().assign(predicted=lambda cells: cells["conditioned"])


def worked_example(study: Study) -> None:
    prior = generalization.prevalence_prior(phi=0.3, mean=0.5, concentration=4)
    study.close_to("worked example: Z", (float(prior.mean()) - 0.005) / 0.99, 0.156660, 1e-5)
    speaker = generalization.speaker(generalization.listener(prior), alpha=2)
    for state, reference in {0.125: 0.374475, 0.275: 0.751904, 0.525: 0.918310}.items():
        said = speaker.prob(utterance="generalization", prevalence=state)
        study.close_to(f"worked example: S at {state}", float(said), reference, 1e-5)


def generics(study: Study, data: Tessler2019) -> None:
    # The authors matched categories with their letter case, which leaves out five ratings that we would use.
    priors = data.generics_priors
    is_judged = priors["category"].isin(data.generics["category"])
    priors = priors.assign(category=priors["category"].where(is_judged, "other"))
    own = Experiment(study, "generics", data.generics, priors)
    own.count(1405, 2880)

    joint = own.fit("joint", {"alpha": (2.41, 0.1)})
    study.report("generics: alpha beside the published mode", joint.posterior["alpha"].mean(), 2.47)
    own.score("joint, unconditioned", predicted(joint), (0.934, 0.01), (0.013, 0.0015))
    own.score("joint, conditioned", conditioned(joint), 0.995, 0.0006)

    # Before the cut, the priors are fitted to the ratings alone.
    alone = {"lay eggs": (0.46, 0.715, 1.96), "carry malaria": (0.195, 0.306, 1.86), "are female": (0.998, 0.512, 37.3)}
    targets = {"alpha": (2.46, 0.1)}
    for name, (phi, mean, concentration) in alone.items():
        targets |= {f"phi[{name}]": (phi, 0.02), f"prevalence_mean[{name}]": (mean, 0.02)}
        targets[f"prevalence_concentration[{name}]"] = concentration, 0.05 * concentration
    cut = own.fit("cut", targets, cut=True)
    own.score("cut, unconditioned", predicted(cut), (0.931, 0.01))
    own.score("cut, conditioned", conditioned(cut), 0.995)

    fixed = own.fit("fixed", {"theta": (0.33, 0.03), "lapse": (0.2, 0.02), "alpha": (8.1, 0.7)}, semantics="fixed")
    own.score("fixed, unconditioned", predicted(fixed), (0.835, 0.02), (0.037, 0.004))
    own.score("fixed, conditioned", conditioned(fixed), (0.933, 0.01), (0.0109, 0.001))
    own.compare({"uncertain": joint, "fixed": fixed})

    means = priors.groupby(["category", "property"])["prevalence"].mean().rename("level").reset_index()
    trials = data.generics.merge(data.generics_cues).merge(means)
    own.regress("prevalence", trials, trials["level"], 0.514, 0.0762)
    own.regress("with cue validity", trials.assign(cue=trials["cue_validity"]), trials["level"], 0.808, 0.0301)
    by_property = trials.assign(cue=trials["property_cue_validity"])
    own.regress("with cue validity by property", by_property, trials["level"], 0.747, 0.0397)
    own.draw(joint)


def habituals(study: Study, data: Tessler2019) -> None:
    trials, priors = (table.rename(columns=COLUMNS) for table in (data.habituals, data.habituals_priors))
    own = Experiment(study, "habituals", trials, priors)
    own.count(3904, 5365)

    joint = own.fit("joint", {"alpha": (4.24, 0.25)})
    study.report("habituals: alpha beside the published mode", joint.posterior["alpha"].mean(), 3.74)
    own.score("joint", predicted(joint), (0.908, 0.02), (0.0051, 0.001))
    own.score("joint, mean share", predicted(own.fit("mean share", {"alpha": (0.96, 0.1)}, share="mean")), (0.29, 0.03))
    cut = own.fit("cut", {"alpha": (0.76, 0.1)}, share="mean", cut=True)
    own.score("cut, mean share", predicted(cut), (0.18, 0.03))
    fixed = own.fit("fixed", {"lapse": (0.11, 0.04), "alpha": (1.0, 0.2)}, semantics="fixed")
    own.score("fixed", predicted(fixed), (0.305, 0.02), (0.0366, 0.001))
    own.compare({"uncertain": joint, "fixed": fixed})

    has_zero = (priors[["share", "rate"]] == 0).any(axis=1)
    complete = priors[~has_zero.groupby([priors["participant"], priors["property"]]).transform("any")]
    distinctiveness = trials["property"].map(complete.groupby("property")["share"].mean())
    own.regress("rate", trials, np.log(trials["rate"]), 0.325, 0.0355)
    own.regress("with distinctiveness", trials.assign(cue=distinctiveness), np.log(trials["rate"]), 0.583, 0.0219)
    own.draw(joint)


def causals(study: Study, data: Tessler2019) -> None:
    trials, priors = (table.rename(columns=COLUMNS) for table in (data.causals, data.causals_priors))
    own = Experiment(study, "causals", trials, priors, margin=0.001)
    own.count(224, 358)
    study.close_to("causals: people who rated priors", priors["participant"].nunique(), 140, 0)
    joint = own.fit("joint", {"alpha": (1.27, 0.08)})
    own.score("joint", predicted(joint), (0.838, 0.015), (0.0121, 0.001))
    own.score("cut", predicted(own.fit("cut", {"alpha": (1.21, 0.08)}, cut=True)), (0.825, 0.015))
    own.draw(joint)


STUDIES = {"generics": generics, "habituals": habituals, "causals": causals}


def analyse(study: Study) -> None:
    worked_example(study)
    data = rsa.datasets.tessler2019()
    for name in study.options.only:
        STUDIES[name](study, data)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES), help="which studies to run")
    parser.add_argument("--ess", type=int, default=400, help="the effective sample size that each fit must reach")


if __name__ == "__main__":
    run(analyse, __doc__, add_options)
