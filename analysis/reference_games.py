"""Three sets of reference games: Qing & Franke (2015), Frank et al. (2016) and Franke & Degen (2016)."""

import math

import numpy as np
import pandas as pd
import seaborn as sns
import torch
from acceptance import Study, run
from scipy.optimize import least_squares

import rsa_pyro as rsa
from rsa_pyro.fitting.api import checked_run
from rsa_pyro.fitting.predictive import predictions
from rsa_pyro.plots.style import new_figure, styled
from rsa_pyro.suite import ReferenceGame


class Predictor:
    """A model's probability for one named option of each trial, at many values of its parameters."""

    def __init__(self, model: ReferenceGame, trials: pd.DataFrame) -> None:
        self.run = checked_run(model, trials)

    def __call__(self, rows: pd.Series, options: pd.Series, **values: object) -> np.ndarray:
        """Shaped (value, row). `rows` are positions among the trials."""
        columns = torch.broadcast_tensors(
            *(torch.tensor(np.atleast_1d(v), dtype=torch.float64) for v in values.values())
        )
        (site,) = predictions(self.run, dict(zip(values, columns, strict=True))).values()
        conditions = site.responses.condition_of_trial[rows]
        chosen = (site.responses.option_labels[:, conditions] == options.to_numpy(dtype=object)).argmax(0)
        return site.arrays["prediction"][:, 0, chosen, conditions]


def qing_and_franke(study: Study) -> None:
    example = ReferenceGame.example()
    asked = pd.DataFrame({"role": ["listener"], "objects": "blue circle|green square|blue square", "prompt": "blue"})
    for salience, label, reference in (("none", "uniform", 0.6), ("listener", "measured", 0.3879)):
        fixed = rsa.fit(ReferenceGame(salience=salience), example.data, fix={"alpha": 1, "lapse": 0})
        predicted = fixed.predict(asked).set_index("option")["predicted"]
        study.close_to(f"A: L(blue square | blue), {label} salience", predicted["blue square"], reference, 1e-4)

    evidences = {"pragmatic": -440.15, "no-salience": -488.71, "salient-l0": -530.48}
    settings = {"priors": example.priors, "fix": example.fix, "ess": 4000}
    fits = {
        name: rsa.fit(ReferenceGame.variant(name, **example.options), example.data, **settings) for name in evidences
    }
    means = fits["pragmatic"].summary()["mean"]
    study.close_to("A: posterior mean of alpha", means["alpha"], 2.64, 0.03)
    study.close_to("A: posterior mean of c", means["c"], 0.157, 0.01)
    for name, reference in evidences.items():
        study.close_to(f"A: log evidence, {name}", fits[name].log_evidence, reference, 0.2)
    for name, reference in (("pragmatic", 5), ("salient-l0", 1)):
        cells = fits[name].check().cells
        # Each condition has two possible responses, and so one free count.
        free = cells[~cells["certain"]].drop_duplicates(["site", "condition"])
        study.close_to(f"A: free counts inside the 95% predictive interval, {name}", free["inside"].sum(), reference, 0)
    study.figure("a_posterior", fits["pragmatic"].plot())
    study.figure("a_predictive", fits["pragmatic"].check().plot())
    study.figure("a_comparison", rsa.compare(fits).plot())


def frank_et_al(study: Study) -> None:
    choices = rsa.datasets.frank2016().choices
    condition = choices.groupby(["experiment", "condition"], sort=False)
    choices["weights"] = condition["salience"].transform(lambda shares: "|".join(map(repr, shares)))
    twins = choices.groupby(["experiment", "condition", "response"])["count"]
    # Identical twins are one option, whose probability the published rows split in two.
    pooled = choices.assign(role="listener", salience=choices["weights"], count=twins.transform("sum"))
    pooled = pooled.drop_duplicates(["experiment", "condition", "response"])
    design, rows = (
        pooled.assign(count=1),
        twins.ngroup().map(dict(zip(twins.ngroup()[pooled.index], range(len(pooled)), strict=True))),
    )
    people = (choices["count"] / choices["n"]).to_numpy()

    def predict(alpha: object, **options: object) -> np.ndarray:
        each = Predictor(ReferenceGame(**options), design)(rows, choices["response"], alpha=alpha, lapse=0)
        return each / twins.transform("size").to_numpy()

    def r(predicted: np.ndarray, kept: np.ndarray | slice = slice(None)) -> float:
        return np.corrcoef(predicted[kept], people[kept])[0, 1]

    by_depth = [predict(1, depth=depth, salience="listener" if depth else "none")[0] for depth in range(6)]
    published = zip((0.74, 0.86, 0.93, 0.95, 0.95, 0.95), (0.14, 0.68, 0.86, 0.90, 0.91, 0.91), strict=True)
    for depth, (whole, inner) in enumerate(published):
        uncertain = (by_depth[depth] > 1e-12) & (by_depth[depth] < 1 - 1e-12)
        study.close_to(f"B: r at alpha 1, depth {depth}", r(by_depth[depth]), whole, 0.005)
        study.close_to(
            f"B: r without rows predicted 0 or 1, depth {depth}", r(by_depth[depth], uncertain), inner, 0.005
        )
    grid = np.arange(1, 51) / 10
    for depth, reference in ((1, 3.1), (2, 1.4), (3, 1.1)):
        correlations = [r(predicted) for predicted in predict(grid, depth=depth)]
        steps = round(10 * grid[np.argmax(correlations)])
        study.close_to(f"B: best alpha at depth {depth}, in steps of 0.1", steps, round(10 * reference), 1)
        study.close_to(f"B: r at the best alpha, depth {depth}", max(correlations), 0.95, 0.005)
    for depth, reference in ((1, 0.94), (2, 0.95)):
        study.close_to(
            f"B: r without salience, depth {depth}", r(predict(1, depth=depth, salience="none")[0]), reference, 0.005
        )

    best = rsa.maximize(ReferenceGame(), pooled)
    split = (choices["count"] * np.log(twins.transform("size"))).sum()
    study.close_to("B: maximum likelihood alpha", best.values["alpha"], 2.68, 0.02 * 2.68)
    study.close_to("B: maximum likelihood epsilon", best.values["lapse"] / 3, 0.049, 0.02 * 0.049)
    study.close_to("B: maximum log likelihood", best.log_likelihood - split, -928.1, 0.1)
    cells = pd.concat(pd.DataFrame({"model": by_depth[d], "people": people, "panel": f"depth {d}"}) for d in range(4))
    study.figure("b_depths", scatter_panels(cells))


def franke_and_degen_trials() -> dict[str, pd.DataFrame]:
    """Speakers' and listeners' trials. A listener's objects are in the order of their types, as is the salience."""
    data = rsa.datasets.franke2016()
    shares = data.salience.pivot(index="condition", columns="response_type", values="share")
    weights = shares[["target", "competitor", "distractor"]].apply(lambda row: "|".join(map(repr, row)), axis=1)
    speakers, listeners = (data.trials[data.trials["role"] == role] for role in ("speaker", "listener"))
    listeners = listeners.assign(objects=listeners["options"], salience=listeners["condition"].map(weights))
    return {"speaker": speakers.reset_index(drop=True), "listener": listeners.reset_index(drop=True)}


def franke_and_degen(study: Study) -> None:
    trials, model = franke_and_degen_trials(), ReferenceGame(lapse_in="speaker")
    for role, kept, shares in (("listener", 51, (0.768, 0.572)), ("speaker", 50, (0.818, 0.527))):
        study.close_to(f"C: {role}s kept", trials[role]["participant"].nunique(), kept, 0)
        on_target = (trials[role]["response_type"] == "target").groupby(trials[role]["condition"]).mean()
        for condition, share in zip(("simple", "complex"), shares, strict=True):
            study.close_to(f"C: {role}s' target share, {condition}", on_target[condition], share, 0.001)
    salience = rsa.datasets.franke2016().salience.set_index(["condition", "response_type"])["share"]
    for kind, share in (("target", 0.340), ("competitor", 0.253), ("distractor", 0.407)):
        study.close_to(f"C: salience in simple, {kind}", salience["simple", kind], share, 0.001)

    cells = []
    for role, references in (("speaker", (2.53, 0.0149)), ("listener", (1.61, 0.0068))):
        estimates, fitted = _least_squares(model, trials[role])
        for name, estimate, reference in zip(("alpha", "epsilon"), estimates, references, strict=True):
            study.close_to(f"C: least-squares {name}, {role}", estimate, reference, 0.02 * reference)
        cells.append(fitted.assign(panel=role))
    cells = pd.concat(cells)
    study.close_to("C: r over the 28 cells", np.corrcoef(cells["model"], cells["people"])[0, 1], 0.997, 0.0005)
    study.figure("c_least_squares", scatter_panels(cells))

    for label, rival, role, reference in (
        ("speaker", model, "speaker", -1778.7),
        ("literal speaker", ReferenceGame(depth=0), "speaker", -1927.5),
        ("listener", model, "listener", -1246.3),
        ("listener without salience", ReferenceGame(lapse_in="speaker", salience="none"), "listener", -1249.3),
        ("literal listener", ReferenceGame(depth=0), "listener", -1347.3),
    ):
        own = trials[role].assign(salience="1|1|1") if rival.salience == "none" else trials[role]
        height = rsa.maximize(rival, own, starts=4).log_likelihood - _twin_share(own)
        study.close_to(f"C: maximum log likelihood, {label}", height, reference, 0.1)


def _options(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each option of each trial, with the part of its label's probability that falls to it."""
    options = trials.assign(option=trials["options"].str.split("|")).explode("option").reset_index(names="row")
    options["place"] = options.groupby("row").cumcount()
    kinds = (
        ["target", "competitor", "distractor"]
        if "salience" in trials
        else ["target", "competitor", "distractor1", "distractor2"]
    )
    options["chosen"] = options["response_type"] == np.array(kinds)[options["place"]]
    weights = options["salience"].str.split("|") if "salience" in trials else [[1] * 4] * len(options)
    weight = pd.Series([float(row[place]) for row, place in zip(weights, options["place"], strict=True)])
    return options.assign(part=weight / weight.groupby([options["row"], options["option"]]).transform("sum"))


def _twin_share(trials: pd.DataFrame) -> float:
    """The log likelihood that pooling identical objects gains over telling them apart by position."""
    options = _options(trials)
    return -np.log(options.loc[options["chosen"], "part"]).sum()


def _least_squares(model: ReferenceGame, trials: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    options, predict = _options(trials), Predictor(model, trials)
    cell = options.groupby(["condition", "place"]).ngroup()
    people = options["chosen"].groupby(cell).mean()

    def shares(estimates: np.ndarray) -> pd.Series:
        each = predict(options["row"], options["option"], alpha=estimates[0], lapse=4 * estimates[1])[0]
        return (each * options["part"]).groupby(cell).mean()

    best = least_squares(
        lambda x: shares(x) - people, [1, 0.05], bounds=([0, 0], [math.inf, 0.25]), x_scale=[1, 0.01]
    ).x
    return best, pd.DataFrame({"model": shares(best), "people": people})


@styled()
def scatter_panels(cells: pd.DataFrame):
    figure = new_figure(3 * cells["panel"].nunique(), 3.2)
    grid = figure.subplots(1, cells["panel"].nunique(), sharex=True, sharey=True)
    for axes, (panel, own) in zip(grid, cells.groupby("panel", sort=False), strict=True):
        axes.plot([0, 1], [0, 1], color="0.5", lw=0.8, ls="--")
        sns.scatterplot(own.reset_index(), x="model", y="people", alpha=0.8, ax=axes)
        axes.set_title(f"{panel}: r = {own['model'].corr(own['people']):.3f}")
    return figure


def analyse(study: Study) -> None:
    qing_and_franke(study)
    frank_et_al(study)
    franke_and_degen(study)


if __name__ == "__main__":
    run(analyse, __doc__)
