"""Do Franke & Degen's (2016) speakers and listeners differ in how they reason?

Three models of each role are compared by cross-validation over participants: one rationality for all, one for each
participant with partial pooling, and a mixture of reasoning depths 0, 1 and 2.
"""

import itertools
from argparse import ArgumentParser

import pandas as pd
from acceptance import Study, run
from reference_games import franke_and_degen_trials

import rsa_pyro as rsa
from rsa_pyro.plots.learners import plot_kinds
from rsa_pyro.suite import ReferenceGame


def relabelled(trials: pd.DataFrame) -> pd.DataFrame:
    """The same trials with features renamed so that displays of one structure coincide.

    No model here can tell the difference, and fewer distinct displays make the fits much quicker.
    """
    names = ["s1", "s2", "sx", "v1", "v2", "vx"]
    renamings = [
        dict(
            zip(
                names,
                (f"{kind}{value}" for kind, order in zip(kinds, orders, strict=True) for value in order),
                strict=True,
            )
        )
        for kinds in ("sv", "vs")
        for orders in itertools.product(("12x", "21x"), repeat=2)
    ]

    def simplest(row: pd.Series) -> list[str]:
        def renamed(text: str, renaming: dict[str, str]) -> str:
            return "|".join(" ".join(sorted(map(renaming.get, part.split()))) for part in text.split("|"))

        return min(
            ([renamed(text, renaming) for text in row] for renaming in renamings),
            key=lambda texts: sorted(texts[0].split("|")),
        )

    columns = ["objects", "prompt", "response"]
    trials = trials.copy()
    trials[columns] = trials[columns].apply(simplest, axis=1).tolist()
    return trials


def analyse(study: Study) -> None:
    settings = {"ess": study.options.ess, "progress": study.progress}
    for role, trials in franke_and_degen_trials().items():
        trials = relabelled(trials)
        fits = {
            "pooled": rsa.fit(ReferenceGame(), trials, **settings),
            "varying alpha": rsa.fit(ReferenceGame(), trials, vary={"alpha": "participant"}, **settings),
            "mixture of depths": rsa.fit(ReferenceGame(depth=2, mixture=True), trials, **settings),
        }
        for fit in fits.values():
            fit.cross_validate("participant", folds=study.options.folds, progress=study.progress)
        comparison = rsa.compare(fits, by="participant")
        pooled = fits["pooled"].held_out["participant"]
        study.report(f"{role}s: held-out elpd, pooled", pooled.elpd)
        for name in list(fits)[1:]:
            score = fits[name].held_out["participant"]
            study.report(f"{role}s: gain over pooled, {name}", score.elpd - pooled.elpd)
            study.report(f"{role}s: standard error of that gain, {name}", score.difference_se(pooled))
        for name, parameters in (("varying alpha", "alpha|alpha_sd"), ("mixture of depths", r"share.*")):
            means = fits[name].summary()["mean"]
            for parameter, mean in means[means.index.str.fullmatch(parameters)].items():
                study.report(f"{role}s: posterior mean of {parameter}, {name}", mean)
        kinds = fits["mixture of depths"].latent()
        study.table(f"{role}_comparison", comparison.table)
        study.table(f"{role}_depths", kinds)
        study.figure(f"{role}_comparison", comparison.plot())
        study.figure(f"{role}_depths", plot_kinds(kinds))
        study.figure(f"{role}_alphas", fits["varying alpha"].plot("alpha_each"))


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--folds", type=int, default=5, help="folds over participants (default: 5)")
    parser.add_argument("--ess", type=int, default=400, help="effective sample size of each fit (default: 400)")


if __name__ == "__main__":
    run(analyse, __doc__, add_options)
