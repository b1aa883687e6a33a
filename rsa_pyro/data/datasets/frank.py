"""Listeners' choices among faces with hats, glasses and mustaches."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from rsa_pyro.data.datasets.download import fetch, read_columns, same

_OBJECTS = ("foil", "target", "logical")
# In the order of _OBJECTS. No word names "face", which gives the bare face a feature to be written with.
_DISPLAYS = {
    "simple": ("face", "face glasses", "face hat glasses"),
    "complex": ("face mustache", "face glasses mustache", "face hat glasses"),
    "twins": ("face glasses mustache", "face hat mustache", "face hat mustache"),
    "oddman": ("face hat glasses", "face hat mustache", "face glasses mustache"),
}


@dataclass(frozen=True)
class Frank2016:
    """
    Attributes:
        choices: a row per `experiment`, `condition` and `response_type` (foil, target or logical, the order of
            `objects`). After hearing `prompt`, one of `utterances`, `count` of `n` people chose the object `response`.
            Identical twins split their counts, so some end in .5. `salience` is the object's prior probability in
            that condition, from `salience_count`. `display` names the set of objects.
    """

    choices: pd.DataFrame
    citation: ClassVar[str] = (
        "Frank, Gómez Emilsson, Peloquin, Goodman & Potts (2016). "
        "Rational speech act models of pragmatic reasoning in reference games. Manuscript."
    )


def frank2016() -> Frank2016:
    """Experiments 5 to 10 of Frank et al. (2016): 19 conditions."""
    names = {"experiment": "expt", "condition": "cond", "display": "matrix", "prompt": "query"}
    choices = read_columns(
        fetch("frank2016", "models.csv"),
        text={**names, "response_type": "object", "prior": "prior"},
        integers=same("n"),
        numbers=same("count", *_OBJECTS),
    )
    counts = read_columns(fetch("frank2016", "prior_counts.csv"), text=same("prior"), numbers=same(*_OBJECTS))
    choices = choices.merge(counts.melt("prior", var_name="response_type", value_name="salience_count"))
    choices["position"] = choices["response_type"].map(_OBJECTS.index)
    choices = choices.sort_values(["experiment", "condition", "position"], ignore_index=True)
    choices = choices.assign(
        objects=["|".join(_DISPLAYS[display]) for display in choices["display"]],
        utterances=["hat|glasses" if display == "simple" else "hat|glasses|mustache" for display in choices["display"]],
        response=[_DISPLAYS[row.display][row.position] for row in choices.itertuples()],
        salience=[getattr(row, row.response_type) for row in choices.itertuples()],
    )
    order = "objects", "utterances", "response", "response_type", "count", "n", "salience", "salience_count"
    return Frank2016(choices[[*names, *order]])
