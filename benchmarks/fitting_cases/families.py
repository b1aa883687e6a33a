"""The three experiments of Degen et al. (2020), and Kao et al.'s (2014) interpretation and affect ratings together."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import rsa_pyro as rsa
from fitting_cases import Case
from rsa_pyro import datasets
from rsa_pyro.suite import Hyperbole, soft_meanings, soft_norms
from rsa_pyro.suite.displays import Phrases
from rsa_pyro.suite.scenes import Scenes

sys.path.append(str(Path(__file__).parents[2] / "analysis"))
from reference_production import experiments


def soft_reference(number: int) -> Case:
    experiment = experiments()[number - 1]
    tables, phrases = experiment.tables, Phrases()
    scenes = Scenes(tables["trials"], phrases)
    utterance, scene = scenes.utterance, scenes.scene
    kinds = soft_meanings.word_kinds(scenes, tables["features"]) if "features" in tables else {}
    norms = soft_norms.rated(scenes, tables["norms"], phrases, sparse=False) if "norms" in tables else {}
    efforts = soft_meanings.word_counts(scenes, kinds) if experiment.model.cost == "words" else {}
    if experiment.model.cost == "corpus":
        efforts = soft_meanings.corpus_efforts(scenes, tables["costs"], phrases)

    def sign(kind: str, said: str, thing: str) -> int:
        return sum(1 if word in thing.split() else -1 for word in said.split() if kinds[word] == kind)

    def in_scenes(effort: list[float]) -> np.ndarray:
        return rsa.tabulate(dict(zip(utterance, effort, strict=True)), utterance).to_tensor(utterance, scene).numpy()

    counts = scenes.trials.groupby(["response", "scene"], observed=True).size().to_dict()
    arrays = {
        "kinds": sorted(set(kinds.values())),
        "signs": [[sign(kind, *pair) for pair in scenes.pairs] for kind in sorted(set(kinds.values()))],
        **{name: norms[name].tensor if name in norms else [] for name in ("typicality", "truth")},
        "pair_at": scenes.spread(scenes.pair.table).to_tensor(scenes.place, utterance, scene).long(),
        "copies": scenes.copies.T,
        "costs": list(efforts),
        "efforts": [in_scenes(effort) for effort in efforts.values()],
        "counts": rsa.tabulate(lambda *cell: counts.get(cell, 0), utterance, scene).to_tensor(utterance, scene),
        "offered": utterance.counts > 0,
        "highest": [experiment.most_alpha, experiment.most_cost],
    }
    return Case(experiment.model, tables, "families:soft_reference", arrays, {"priors": experiment.priors()})


def hyperbole() -> Case:
    data, model = datasets.kao2014(), Hyperbole()
    tables = {name: getattr(data, name) for name in model.tables}
    priors = model.agents(data.price_prior, data.affect_prior).prices.to_frame()
    prices, items = np.unique(priors["price"]), np.unique(priors["item"])
    cell = ["item", "price", "utterance"]
    logs = data.interpretation.assign(log=np.log((data.interpretation["rating"] + 0.01) / 1.1)).groupby(cell)["log"]
    affect = data.affect["affect"]
    inside = (affect > 0) & (affect < 1)
    parts = pd.concat([affect == 0, affect == 1, inside, inside * affect, inside * affect**2], axis=1, keys=range(5))
    sums = parts.groupby([data.affect[name] for name in cell]).sum()
    axes = zip(cell, (items, prices, prices), strict=True)
    arrays = {
        "prices": prices,
        "price_prior": priors["probability"].to_numpy().reshape(len(items), -1),
        "expensive": priors["affect"].to_numpy().reshape(len(items), -1),
        "trials": logs.size().to_numpy().reshape(len(items), len(prices), -1)[:, 0],
        "log_shares": logs.sum().to_numpy().reshape(len(items), len(prices), -1),
        "rated": [values.searchsorted(sums.index.get_level_values(name)) for name, values in axes],
        "ratings": sums.to_numpy(dtype=float).T,
    }
    return Case(model, tables, "families:hyperbole", arrays)


CASES = {f"soft reference, Exp {n}": partial(soft_reference, n) for n in (1, 2, 3)} | {"hyperbole": hyperbole}
