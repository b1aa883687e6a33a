"""Scenes with a target, read from a table of trials, and the utterances that a speaker chooses among in each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

import rsa_pyro as rsa
from rsa_pyro.core.axes import Positions, require_room
from rsa_pyro.data.table import refuse
from rsa_pyro.fitting.labels import distinct
from rsa_pyro.suite.displays import SORTED, Phrases, recode

MOST_FEATURES = 8
"""Of one object, when every combination of them is an utterance."""


class Scene(NamedTuple):
    """Sorted, so that the order on the screen makes no new scene."""

    target: str
    distractors: tuple[str, ...]
    utterances: tuple[str, ...]

    def singles_out(self, features: set[str]) -> bool:
        """Whether the target has these features and no distractor has them all."""
        owners = [features <= set(thing.split()) for thing in (self.target, *self.distractors)]
        return owners[0] and not any(owners[1:])


class Scenes:
    """The scenes in the columns `objects`, `target` and `utterances`, as variables.

    `trials` is the table with `scene` and `SORTED` added, and one spelling for each phrase. The first `place` of a
    scene is its target's, and `copies` of a distractor share one. A `pair` is an utterance and an object that meet in
    some scene: meanings are computed once for each, and then `spread` over the scenes.
    """

    def __init__(self, trials: pd.DataFrame, phrases: Phrases) -> None:
        columns = {name: recode(trials[name], str) for name in ("objects", "target", "utterances") if name in trials}
        kind_of_row, example = distinct(*(column.codes for column in columns.values()), size=len(trials))
        kinds = _read(trials.iloc[example].assign(**{name: cells[example] for name, cells in columns.items()}), phrases)
        self.by_name = dict(_named(sorted(set(kinds))))
        position = {scene: at for at, scene in enumerate(self.by_name.values())}
        self.trials = trials.assign(
            scene=pd.Categorical.from_codes(np.array([position[k] for k in kinds])[kind_of_row], list(self.by_name)),
            target=pd.Categorical([kind.target for kind in kinds])[kind_of_row],
            response=recode(trials["response"], phrases),
            **{SORTED: pd.Categorical(["|".join(sorted([k.target, *k.distractors])) for k in kinds])[kind_of_row]},
        )
        self.scene = rsa.Variable("scene", list(self.by_name))
        self.utterance = rsa.Variable("utterance", lambda name: self.by_name[name].utterances, within=self.scene)
        shown = [[(scene.target, 1), *Counter(scene.distractors).items()] for scene in position]
        self.place = rsa.Variable("place", range(max(map(len, shown))))
        require_room((self.place, self.utterance, self.scene))
        # An empty place holds the target again, with no weight.
        shown = [places + [(places[0][0], 0)] * (self.place.size - len(places)) for places in shown]
        self.copies = copies = np.array([[count for _, count in places] for places in shown])
        self.prior = self.place if (copies == 1).all() else rsa.prior(self.place, copies, given=self.scene)

        said = self.utterance.lookup.labels
        said_codes, utterances = pd.factorize(np.where(self.utterance.counts > 0, said, said[:1]).ravel())
        object_codes, objects = pd.factorize(np.array([thing for places in shown for thing, _ in places], dtype=object))
        codes = said_codes.reshape(said.shape) * len(objects) + object_codes.reshape(copies.shape).T[:, None]
        pairs, pair_at = np.unique(codes, return_inverse=True)
        self.pairs = list(zip(utterances[pairs // len(objects)], objects[pairs % len(objects)], strict=True))
        self.pair = rsa.Variable("pair", range(len(pairs)))
        self._pair_at = torch.as_tensor(pair_at.reshape(codes.shape))

    def spread(self, table: rsa.Table) -> rsa.Table:
        """A table over pairs, as one over each scene's places and utterances."""
        return table.take({self.pair: Positions((self.place, self.utterance, self.scene), self._pair_at)})


def _read(rows: pd.DataFrame, phrases: Phrases) -> list[Scene]:
    objects = [phrases.listed(cell) for cell in rows["objects"]]
    malformed = np.array([len(listed) < 2 or "" in listed for listed in objects])
    refuse(rows, "objects", malformed, "is not a scene. List two or more objects, as in big blue|small blue.")
    targets = [phrases(cell) for cell in rows["target"]]
    absent = np.array([target not in listed for target, listed in zip(targets, objects, strict=True)])
    refuse(rows, "target", absent, "is none of the objects. Write it as it stands there.")
    offered = [phrases.listed(cell) for cell in rows.get("utterances", [""] * len(rows))]
    refuse(rows, "utterances", np.array(["" in each for each in offered]), "has an empty one. Remove the spare |.")
    longest = np.array([max(len(thing.split()) for thing in listed) for listed in objects])
    refuse(
        rows,
        "objects",
        (longest > MOST_FEATURES) & np.array([not each for each in offered]),
        f"has an object with over {MOST_FEATURES} features. List the alternatives in a column 'utterances'.",
    )
    undescribed = {thing for listed, each in zip(objects, offered, strict=True) if not each for thing in listed}
    descriptions = {thing: [phrases(each) for each in _descriptions(thing)] for thing in sorted(undescribed)}
    scenes = []
    for listed, target, utterances in zip(objects, targets, offered, strict=True):
        utterances = utterances or [each for thing in listed for each in descriptions[thing]]
        listed.remove(target)
        scenes.append(Scene(target, tuple(sorted(listed)), tuple(sorted(set(utterances)))))
    return scenes


def _descriptions(thing: str) -> Iterator[str]:
    features = thing.split()
    return (" ".join(chosen) for size in range(len(features)) for chosen in combinations(features, size + 1))


def _named(scenes: Sequence[Scene]) -> Iterator[tuple[str, Scene]]:
    """Name each by its objects, the target first, and number those that differ only in their utterances."""
    uses: Counter[str] = Counter()
    for scene in scenes:
        uses[name := "|".join([scene.target, *scene.distractors])] += 1
        yield name + (f" #{uses[name]}" if uses[name] > 1 else ""), scene
