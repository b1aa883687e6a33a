"""What a fit says about each property, as a table and as figures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from pyro import poutine
from torch import Tensor

import rsa_pyro as rsa
from rsa_pyro.engine.batching import Batched
from rsa_pyro.errors import InputError
from rsa_pyro.fitting.inference.density import isolated
from rsa_pyro.fitting.labels import label_positions
from rsa_pyro.fitting.parameters import Overrides
from rsa_pyro.fitting.predictive import spread
from rsa_pyro.suite.generalization import agents, design
from rsa_pyro.suite.generalization.ratings import log_rate
from rsa_pyro.suite.generalization.scales import PREVALENCE, Scale

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWS = 1000
_MOST_PANELS = 24


def beliefs(fit: rsa.Fit) -> pd.DataFrame:
    """A row for each property and bin, with posterior means.

    `rated` is the share of the ratings in the bin, and `prior` the model's. With an uncertain threshold there are also
    `interpretation`, the listener's belief after the generalization, and, if endorsements were fitted, `endorsement`:
    the chance that the speaker says it about a referent in that bin.
    """
    if fit.info["model"] != "generalization" or (problem := fit.problem) is None:
        raise InputError("This needs a fit of Generalization with its model. Open a saved one as load(path, model).")
    options = fit.info["options"]
    priors = design.checked_priors(
        problem.tables["priors"], percent=options["percent"], skip_empty=problem.model.skip_empty
    )
    scale, properties = design.scale_of(priors), design.properties_of(priors)
    program = Overrides({}, problem.fix)(problem.model.prepare(priors=problem.tables["priors"]))

    def at(draw: dict[str, Tensor]) -> dict[str, Tensor]:
        tables = {"prior": poutine.condition(program, draw)()}
        if options["semantics"] == "uncertain":
            listener = agents.listener(tables["prior"])
            tables["interpretation"] = listener.at(utterance=agents.GENERALIZATION)
            if (alpha := draw.get("alpha", problem.fix.get("alpha"))) is not None:
                tables["endorsement"] = agents.speaker(listener, alpha).at(utterance=agents.GENERALIZATION)
        return {name: table.to_tensor(properties, scale.state) for name, table in tables.items()}

    draws = {name: torch.tensor(fit.posterior[name].to_numpy()) for name in fit.info["priors"]}
    with isolated(0):
        means = {name: each.mean(0).flatten().numpy() for name, each in Batched(at)(spread(draws, _DRAWS)).items()}
    index = pd.MultiIndex.from_product([properties.values, scale.midpoints], names=["property", scale.name])
    return pd.DataFrame({"rated": _rated(priors, properties, scale).ravel(), **means}, index=index).reset_index()


def _rated(priors: pd.DataFrame, properties: rsa.Variable, scale: Scale) -> np.ndarray:
    rows, totals = label_positions(priors, "property", properties, None), np.zeros((properties.size, scale.state.size))
    counts = np.asarray(priors.get("count", 1))
    if scale is PREVALENCE:
        np.add.at(totals, (rows, scale.positions(priors["prevalence"].to_numpy())), counts)
    else:
        shares = priors["share"].to_numpy()
        np.add.at(totals, (rows, scale.positions(log_rate(priors["rate"].to_numpy()))), counts * shares)
        np.add.at(totals[:, 0], rows, counts * (1 - shares))
    return totals / totals.sum(1, keepdims=True)


def figures(fit: rsa.Fit) -> Iterator[tuple[Figure, str]]:
    from rsa_pyro.plots.generalization import plot_beliefs, plot_endorsements

    table = beliefs(fit)
    properties = table["property"].unique()
    caption = "The ratings and the fitted prior of each property"
    if "interpretation" in table:
        caption += ", and what a listener believes after hearing the generalization"
    caption += f". The first {_MOST_PANELS} properties are shown." if len(properties) > _MOST_PANELS else "."
    yield plot_beliefs(table[table["property"].isin(properties[:_MOST_PANELS])]), caption
    if "referent ratings" in fit.sites and fit.info["options"]["semantics"] != "regression":
        both = fit.conditioned("endorsement")
        stages = {"Predicted from the ratings": both, "Conditioned": both.assign(predicted=both["conditioned"])}
        yield (
            plot_endorsements(pd.concat(stages, names=["model", None]).reset_index(0)),
            "On the right, each sentence's prevalence is inferred from the very responses that it is plotted against. "
            "That is no prediction, and the checks and scores here use the left.",
        )
