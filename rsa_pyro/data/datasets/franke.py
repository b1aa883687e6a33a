"""Speakers, listeners and salience in one set of reference games, trial by trial."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from rsa_pyro.data.datasets.download import fetch, joined, read_columns, same

_IMAGES = ["img1", "img2", "img3"]
_OBJECT_TYPES = ["target", "competitor", "distractor"]
_WORD_TYPES = ["target", "competitor", "distractor1", "distractor2"]
_RESPONSE = {"condition": "redimptype", "response_type": "response"}
_POSITIONS = [f"pos_{kind}" for kind in _OBJECT_TYPES]
_COLUMNS = ["role", "participant", "trial", "condition", "objects", "utterances", "prompt", "response"]


@dataclass(frozen=True)
class Franke2016:
    """
    Attributes:
        trials: in the format of `rsa-pyro fit reference-game`, with `trial`, `condition` and `response_type`.
            `options` lists what could be chosen, in the order target, competitor, distractor (two, for a speaker).
            These three are empty in salience rows. The features sx and vx have no word.
        salience: by `condition` and `response_type`, the `share` of salience choices in the listeners' displays.
    """

    trials: pd.DataFrame
    salience: pd.DataFrame
    citation: ClassVar[str] = (
        "Franke & Degen (2016). Reasoning in reference games: individual- vs. population-level probabilistic "
        "modeling. PLoS ONE 11(5), e0154854."
    )


def franke2016() -> Franke2016:
    """The 50 speakers and 51 listeners whom Franke & Degen (2016) kept, and 129 people's salience choices."""
    speakers = _read("speaker", "production", {**_RESPONSE, **same(*_WORD_TYPES)}, [])
    listeners = _read(
        "listener", "comprehension", {**_RESPONSE, "prompt": "message", "language": "Answer.language"}, _POSITIONS
    )
    pickers = _read("salience", "prior", {}, ["imagelocation"])

    objects = _pick(listeners[_IMAGES], listeners[_POSITIONS] - 1, _OBJECT_TYPES)
    for table, options in ((speakers, speakers[_WORD_TYPES]), (listeners, objects)):
        table["options"] = joined(options)
        table["response"] = _pick(options, options.columns.get_indexer(table["response_type"])[:, None])
    pickers["response"] = _pick(pickers[_IMAGES], pickers[["imagelocation"]] - 1)

    salience = _salience(pickers, listeners)
    listeners = _attentive(listeners, most_errors=0.05).query("language != 'Chinese'")
    trials = pd.concat([_attentive(speakers, most_errors=0.10), listeners, pickers], ignore_index=True)
    trials = trials.assign(utterances="s1|s2|v1|v2")[[*_COLUMNS, "response_type", "options"]].fillna("")
    return Franke2016(trials, salience)


def _read(role: str, task: str, text: dict[str, str], integers: list[str]) -> pd.DataFrame:
    table = read_columns(
        fetch("franke2016", f"{task}_E10.csv"),
        text={"participant": "workerid", **same(*_IMAGES), **text},
        integers=same("trial", *integers),
    )
    is_target = table[_IMAGES].apply(lambda image: image.str.startswith("target_")).to_numpy()
    table[_IMAGES] = table[_IMAGES].apply(lambda image: image.str.removeprefix("target_").str.replace("_", " "))
    if role == "speaker":
        table["prompt"] = _pick(table[_IMAGES], is_target.argmax(axis=1)[:, None])
    # Each file counts its people from 0.
    return table.assign(role=role, participant=f"{role} " + table["participant"], objects=joined(table[_IMAGES]))


def _pick(table: pd.DataFrame, positions: pd.DataFrame | np.ndarray, names: list[str] | None = None) -> pd.DataFrame:
    """From each row, the cells at that row's positions."""
    return pd.DataFrame(np.take_along_axis(table.to_numpy(), np.asarray(positions), axis=1), columns=names)


def _attentive(trials: pd.DataFrame, most_errors: float) -> pd.DataFrame:
    judged = trials[trials["condition"] != "ambiguous"]
    errors = judged["response_type"].str.startswith("distractor").groupby(judged["participant"]).mean()
    return trials[trials["participant"].map(errors) <= most_errors]


def _salience(pickers: pd.DataFrame, listeners: pd.DataFrame) -> pd.DataFrame:
    by_display = pd.crosstab(pickers["objects"], pickers["imagelocation"], normalize="index")
    shares = _pick(by_display.loc[listeners["objects"]], listeners[_POSITIONS] - 1, _OBJECT_TYPES)
    means = shares.groupby(listeners["condition"]).mean()
    return means.rename_axis(columns="response_type").stack().reset_index(name="share")
