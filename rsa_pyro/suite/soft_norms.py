"""The rated typicality of each object for each utterance, which must match the trials' spelling."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from functools import cache, partial

import numpy as np
import pandas as pd

import rsa_pyro as rsa
from rsa_pyro.data.table import locate, refuse, source_name
from rsa_pyro.data.text import lookalikes
from rsa_pyro.errors import InputError
from rsa_pyro.suite.displays import Phrases, recode
from rsa_pyro.suite.ratings import mean_by, require_filled, require_shares
from rsa_pyro.suite.scenes import Scenes
from rsa_pyro.suite.soft_meanings import require_rows

Pair = tuple[str, str]
_SIDES = ["utterance", "object"]


def rated(scenes: Scenes, norms: pd.DataFrame, phrases: Phrases, *, sparse: bool) -> dict[str, rsa.Table]:
    """The mean `typicality` of each pair and, if the norms have it, its `truth`. If `sparse`, one with no row is 0."""
    require_filled(norms, *_SIDES)
    columns = [name for name in ("typicality", "truth") if name in norms]
    for name in columns:
        require_shares(norms, name)
    spelled = norms.assign(**{name: recode(norms[name], phrases) for name in _SIDES})
    means = {name: mean_by(spelled, _SIDES, name) for name in columns}
    missing = [pair for pair in scenes.pairs if pair not in means["typicality"]]
    _refuse_misspelled_norms(scenes, spelled, set(missing), phrases)
    utterances, objects = ({pair[side] for pair in means["typicality"]} for side in (0, 1))
    require_rows(norms, "the utterance", scenes.utterance, utterances)
    require_rows(norms, "the target", (scene.target for scene in scenes.by_name.values()), objects)
    if missing:
        _refuse_misspelled_objects(scenes, norms, sorted({thing for _, thing in missing} - objects), objects, phrases)
        lack = (
            f"{source_name(norms)} lacks {len(missing):,} of the {len(scenes.pairs):,} pairs of an utterance and an "
            f"object that occur, such as {missing[0][0]!r} for {missing[0][1]!r}"
        )
        if not sparse:
            raise InputError(
                f"{locate(scenes.trials, scenes.trials.index[_rows_with(scenes, *missing[0]).argmax()])}: the table "
                f"of norms in {lack} here. Add them or, if every pair that was not rated is meant to be 0, set the "
                "option unrated=zero."
            )
        rsa.note(f"The table of norms in {lack}. They count as 0.")
    return {
        name: rsa.tabulate(np.array([mean.get(pair, 0) for pair in scenes.pairs]), scenes.pair)
        for name, mean in means.items()
    }


def _refuse_misspelled_norms(scenes: Scenes, norms: pd.DataFrame, missing: set[Pair], phrases: Phrases) -> None:
    """Norms may cover more than the trials do. An unused row is a slip if it is nearly a pair that lacks a row, or if
    it is nearly one that has a row and nobody else spelled it so."""
    rows, needed = Counter(zip(norms["utterance"], norms["object"], strict=True)), set(scenes.pairs)
    is_raw = np.median(list(rows.values())) > 1
    uses = [Counter(norms[column]) for column in _SIDES]
    words = _words({phrase for pair in needed for phrase in pair})
    respellings = cache(partial(_respellings, words=words, phrases=phrases))
    for pair in (pair for pair, n in rows.items() if pair not in needed and (missing or n == 1)):
        for side, column in enumerate(_SIDES):
            is_alone = (rows[pair] if is_raw else uses[side][pair[side]]) == 1
            for phrase in respellings(pair[side]):
                meant = (phrase, pair[1]) if side == 0 else (pair[0], phrase)
                if meant in missing or (meant in needed and is_alone):
                    complaint = (
                        f"is in no trial. Did you mean {phrase!r}? If not, remove the row, and give {meant[0]!r} for "
                        f"{meant[1]!r} one of its own."
                    )
                    refuse(norms, column, (norms["utterance"] == pair[0]) & (norms["object"] == pair[1]), complaint)


def _refuse_misspelled_objects(
    scenes: Scenes, norms: pd.DataFrame, unrated: list[str], objects: set[str], phrases: Phrases
) -> None:
    words = _words(objects)
    for thing in unrated:
        for meant in objects.intersection(_respellings(thing, words, phrases)):
            complaint = (
                f"has {thing!r}, for which {source_name(norms)} has no norm. Did you mean {meant!r}? If not, give it a "
                "row there."
            )
            refuse(scenes.trials, "objects", _rows_with(scenes, None, thing), complaint)


def _words(phrases: Collection[str]) -> set[str]:
    return {word for phrase in phrases for word in phrase.split()}


def _respellings(phrase: str, words: set[str], phrases: Phrases) -> list[str]:
    """The phrase with one word that is not among `words` changed for one like it that is."""
    own = phrase.split()
    return [
        phrases(" ".join([*own[:at], other, *own[at + 1 :]]))
        for at, word in enumerate(own)
        if word not in words
        for other in lookalikes(word, words)
    ]


def _rows_with(scenes: Scenes, utterance: str | None, thing: str) -> np.ndarray:
    names = [
        name
        for name, scene in scenes.by_name.items()
        if thing in (scene.target, *scene.distractors) and utterance in (None, *scene.utterances)
    ]
    return scenes.trials["scene"].isin(names).to_numpy()
