"""Referring expressions that say more than they must."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rsa_pyro.data.datasets.download import fetch, joined, read_columns, same

_PAIR = {"participant": "gameid"}
_ROUND = {"trial": "roundNum"}


@dataclass(frozen=True)
class Degen2020:
    """Trials have `condition`, `objects` (`|` between objects, the target first), `target`, `response` and
    `response_type`. Words and features are separated by spaces. A `participant` is a speaker-listener pair.

    Attributes:
        colour_size: Experiment 1. Features are relative to the target, `size color`: the others are `othersize` and
            `othercolor`. Also `sufficient` (the feature that singles it out), `n_distractors`, and `n_sharing` (those
            that share its other feature).
        typicality: Experiment 2, which records no participants.
        typicality_norms: the mean rated `typicality` of each `object` for each `utterance`.
        typicality_costs: the `length` and `log_frequency` of each `utterance`.
        nominal: Experiment 3. `utterances` holds the target's sub, basic and super label.
        nominal_labels: the `utterance` for each `object` at each `level`.
        nominal_norms: `typicality` and Boolean `truth` by `utterance` and `object`. As in the authors' model,
            a pair that they did not have rated is 0.
        nominal_costs: as `typicality_costs`.
    """

    colour_size: pd.DataFrame
    typicality: pd.DataFrame
    typicality_norms: pd.DataFrame
    typicality_costs: pd.DataFrame
    nominal: pd.DataFrame
    nominal_labels: pd.DataFrame
    nominal_norms: pd.DataFrame
    nominal_costs: pd.DataFrame
    citation: ClassVar[str] = (
        "Degen, Hawkins, Graf, Kreiss & Goodman (2020). When redundancy is useful: A Bayesian approach to "
        "'overinformative' referring expressions. Psychological Review 127(4)."
    )


def degen2020() -> Degen2020:
    """The three production experiments of Degen et al. (2020), with their norms."""
    labels = _nested("nominal-labels.json", "object", "level", "utterance")
    typical = _nested("nominal-meanings.json", "utterance", "object", "typicality")
    true = _nested("nominal-meanings-truth-conditional.json", "utterance", "object", "truth")
    noun_costs = _costs("cost_exp3.csv")
    nominal, rated = _nominal(labels), typical.merge(true, how="outer")
    objects = sorted({*rated["object"], *nominal["objects"].str.split("|").explode()})
    pairs = pd.MultiIndex.from_product([rated["utterance"].unique(), objects], names=["utterance", "object"])
    return Degen2020(
        colour_size=_colour_size(),
        typicality=_typicality(),
        typicality_norms=_nested("typicality-meanings.json", "utterance", "object", "typicality"),
        typicality_costs=_costs("cost_exp2.csv"),
        nominal=nominal,
        nominal_labels=labels,
        nominal_norms=rated.set_index(["utterance", "object"]).reindex(pairs).fillna(0).reset_index(),
        # Only this file holds raw frequencies.
        nominal_costs=noun_costs.assign(log_frequency=np.log(noun_costs["log_frequency"])),
    )


def _spaced(cell: Any) -> Any:
    return cell.replace("_", " ") if isinstance(cell, str) else cell


def _nested(file: str, *columns: str) -> pd.DataFrame:
    nested = json.loads(fetch("degen2020", file).read_bytes())
    rows = [(outer, inner, value) for outer, values in nested.items() for inner, value in values.items()]
    return pd.DataFrame(rows, columns=columns).map(_spaced)


def _costs(file: str) -> pd.DataFrame:
    numbers = {"length": "length", "log_frequency": "freq"}
    return read_columns(fetch("degen2020", file), text={"utterance": "target"}, numbers=numbers).map(_spaced)


def _colour_size() -> pd.DataFrame:
    text = {**_PAIR, **same("condition", "response")}
    trials = read_columns(fetch("degen2020", "colorSize_bda_data.csv"), text, _ROUND).map(_spaced)
    design = trials["condition"].str.extract(r"(?P<sufficient>\D+)(?P<n_distractors>\d)(?P<n_sharing>\d)")
    design = design.astype({"n_distractors": int, "n_sharing": int})
    sharing = {"size": "othersize color", "color": "size othercolor"}
    objects = [
        "|".join(["size color", *[sharing[feature]] * k, *["othersize othercolor"] * (n - k)])
        for feature, n, k in design.itertuples(index=False)
    ]
    return trials.assign(objects=objects, target="size color", response_type=trials["response"]).join(design)


def _typicality() -> pd.DataFrame:
    parts = {each: [f"{each}_color", f"{each}_item"] for each in ("t", "d1", "d2")}
    text = same("condition", "response", *(name for names in parts.values() for name in names))
    trials = read_columns(fetch("degen2020", "typicality_bda_data.csv"), text).map(_spaced)
    objects = pd.DataFrame({each: joined(trials[names], " ") for each, names in parts.items()})
    is_single = [trials["response"] == trials[name] for name in parts["t"]]
    return trials[["condition", "response"]].assign(
        objects=joined(objects),
        target=objects["t"],
        response_type=np.select(is_single, ["color", "item"], "color item"),
    )


def _nominal(labels: pd.DataFrame) -> pd.DataFrame:
    objects = {"target": "targetName", **same("alt1Name", "alt2Name")}
    text = {**_PAIR, "condition": "condition", "response_type": "response", **objects}
    trials = read_columns(fetch("degen2020", "nominal_bda_data.csv"), text, _ROUND)
    by_level = labels.pivot(index="object", columns="level", values="utterance")[["sub", "basic", "super"]]
    return trials.assign(
        objects=joined(trials[list(objects)]),
        utterances=trials["target"].map(joined(by_level)),
        response=[by_level.at[row.target, row.response_type] for row in trials.itertuples()],
    ).drop(columns=["alt1Name", "alt2Name"])
