"""Tessler & Goodman's joint models of generics and habituals, on their data."""

import numpy as np
import pandas as pd

import rsa_pyro as rsa
from fitting_cases import Case
from rsa_pyro.suite.generalization import LOG_RATE, PREVALENCE, Generalization, quick_bins

NUTS = {"dense_mass": False, "draws": 2000, "warm_up": 300}


def _beta_statistics(shares: pd.Series, groups: np.ndarray) -> list[np.ndarray]:
    return [np.bincount(groups, weights) for weights in (None, np.log(shares), np.log1p(-shares))]


def generics() -> Case:
    data = rsa.datasets.tessler2019()
    names = sorted(set(data.generics_priors["property"]))
    ratings, trials = (
        table.assign(own=pd.Index(names).get_indexer(table["property"]), kind=table["category"].str.lower())
        for table in (data.generics_priors, data.generics)
    )
    ratings["x"] = ratings["prevalence"].clip(0.01, 0.99)
    cells = ratings.groupby(["own", "x"]).size().reset_index(name="n")
    sentences = trials.groupby(["own", "kind"])["response"].agg(["sum", "size"]).reset_index()
    referents = ratings.merge(sentences.reset_index())
    # The peer gets the same quadrature, and the speaker in closed form.
    logs, weights = quick_bins.nodes(PREVALENCE.edges)
    arrays = {
        **{"rated": cells["own"], "ratings": cells["x"], "raters": cells["n"]},
        "referents": _beta_statistics(referents["x"], referents["index"]),
        **{"own": sentences["own"], "yes": sentences["sum"], "asked": sentences["size"]},
        **{"states": PREVALENCE.midpoints, "logs": logs, "weights": weights},
    }
    tables = {"trials": data.generics, "priors": data.generics_priors}
    return Case(Generalization(), tables, "generalization:generics", arrays, nuts=NUTS)


def habituals() -> Case:
    data = rsa.datasets.tessler2019()
    priors, trials = (
        t.rename(columns={"item": "property", "gender": "group"}) for t in (data.habituals_priors, data.habituals)
    )
    groups = priors.groupby(["property", "group"]).ngroup().to_numpy()
    log_rates = np.log(priors["rate"].replace(0, np.exp(-5)))
    cells = trials.groupby(["property", "rate"])["response"].agg(["sum", "size"]).reset_index()
    arrays = {
        "shares": _beta_statistics(priors["share"].replace({0: 0.0001, 1: 0.9999}), groups),
        "rates": [np.bincount(groups, log_rates**power) for power in range(3)],
        **{"own": pd.factorize(cells["property"])[0], "bins": LOG_RATE.positions(np.log(cells["rate"]))},
        **{"yes": cells["sum"], "asked": cells["size"], "edges": LOG_RATE.edges},
    }
    return Case(Generalization(), {"trials": trials, "priors": priors}, "generalization:habituals", arrays, nuts=NUTS)


CASES = {"generics, joint": generics, "habituals, joint": habituals}
