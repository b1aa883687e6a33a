"""What soft-reference needs to know of each utterance: its features, its typicality for an object, and its effort."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

import rsa_pyro as rsa
from rsa_pyro.data.table import refuse, source_name
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.suite.displays import Phrases, recode
from rsa_pyro.suite.ratings import mean_by, require_filled, require_shares
from rsa_pyro.suite.scenes import Scenes

UNSORTED = "word"
"""The kind of every word, if no table gives their kinds."""


def word_kinds(scenes: Scenes, features: pd.DataFrame | None) -> dict[str, str]:
    """The kind of each word of the utterances, spelled so that it can be part of a parameter's name."""
    words = sorted({word for utterance in scenes.utterance for word in utterance.split()})
    if features is None:
        return dict.fromkeys(words, UNSORTED)
    require_filled(features, "feature", "kind")
    names = pd.Series(recode(features["feature"], lambda cell: str(cell).casefold()))
    kinds = pd.Series(recode(features["kind"], lambda cell: "_".join(str(cell).casefold().split())))
    refuse(features, "feature", names.str.contains(" "), "is several words. Join them, as in light-blue, everywhere.")
    listed = dict(zip(names[::-1], kinds[::-1], strict=True))
    clash = np.array([listed[name] != kind for name, kind in zip(names, kinds, strict=True)])
    refuse(features, "feature", clash, "already has another kind. Keep one, or tell the two senses apart.")
    _require_rows(features, "the feature", words, listed)
    return {word: listed[word] for word in words}


def require_features(scenes: Scenes, features: pd.DataFrame | None) -> None:
    """A word that describes nothing at all is more likely a noun or a typo than a false feature."""
    known = {word for _, thing in scenes.pairs for word in thing.split()}
    known |= set() if features is None else {str(cell).casefold() for cell in features["feature"]}
    for word in sorted({word for utterance in scenes.utterance for word in utterance.split()} - known):
        raise InputError(
            f"The word {word!r} is a feature of no object in {source_name(scenes.trials)}. Add it to the objects that "
            "it is true of, or give norms with a column 'truth', or give norms and set semantics=typicality."
        )


def truth_of_features(scenes: Scenes) -> rsa.Table:
    return rsa.tabulate(
        np.array([set(said.split()) <= set(thing.split()) for said, thing in scenes.pairs]), scenes.pair
    )


class Fidelities:
    """The product over an utterance's words of x for a true word and 1 − x for a false one, with an x for each kind."""

    def __init__(self, scenes: Scenes, kinds: Mapping[str, str]) -> None:
        # An utterance can have two words of a kind, so there is a factor for each kind and rank.
        signs: defaultdict[tuple[str, int], np.ndarray] = defaultdict(lambda: np.zeros(scenes.pair.size))
        for at, (utterance, thing) in enumerate(scenes.pairs):
            rank: Counter[str] = Counter()
            for word in utterance.split():
                rank[kinds[word]] += 1
                signs[kinds[word], rank[kinds[word]]][at] = 1 if word in thing.split() else -1
        self.kinds = sorted(set(kinds.values()))
        self._factors = [
            (kind, rsa.tabulate(sign, scenes.pair), rsa.tabulate(sign != 1, scenes.pair))
            for (kind, _), sign in sorted(signs.items())
        ]

    def __call__(self, fidelity: Mapping[str, rsa.Table]) -> rsa.Table:
        first, *rest = (sign * fidelity[kind] + not_true for kind, sign, not_true in self._factors)
        for factor in rest:
            first = first * factor
        return first


def rated(scenes: Scenes, norms: pd.DataFrame, phrases: Phrases) -> dict[str, rsa.Table]:
    """The mean `typicality` of each pair and, if the norms have it, its `truth`. A pair without a row is 0."""
    require_filled(norms, "utterance", "object")
    columns = [name for name in ("typicality", "truth") if name in norms]
    for name in columns:
        require_shares(norms, name)
    spelled = norms.assign(**{name: recode(norms[name], phrases) for name in ("utterance", "object")})
    means = {name: mean_by(spelled, ["utterance", "object"], name) for name in columns}
    utterances, objects = ({pair[side] for pair in means["typicality"]} for side in (0, 1))
    _require_rows(norms, "the utterance", scenes.utterance, utterances)
    _require_rows(norms, "the target", (scene.target for scene in scenes.by_name.values()), objects)
    if missing := [pair for pair in scenes.pairs if pair not in means["typicality"]]:
        unrated = sorted({thing for _, thing in missing} - objects)
        unused = sorted((utterances | objects).difference(*scenes.pairs))
        rsa.note(
            f"The norms lack {len(missing):,} of the {len(scenes.pairs):,} pairs of an utterance and an object that "
            f"occur, such as {missing[0][0]!r} for {missing[0][1]!r}. They count as 0."
            + (f" These objects have no norms at all: {_listed(unrated)}." if unrated else "")
            + (f" The norms also name {_listed(unused)}, which no trial has. Check the spelling." if unused else "")
        )
    return {
        name: rsa.tabulate(np.array([mean.get(pair, 0) for pair in scenes.pairs]), scenes.pair)
        for name, mean in means.items()
    }


def word_counts(scenes: Scenes, kinds: Mapping[str, str]) -> dict[str, list[float]]:
    """For each kind, how many of its words each utterance has. A kind that no choice turns on is left out."""
    counts = {utterance: Counter(kinds[word] for word in utterance.split()) for utterance in scenes.utterance}
    choices = {scene.utterances for scene in scenes.by_name.values()}
    return {
        kind: [count[kind] for count in counts.values()]
        for kind in sorted(set(kinds.values()))
        if any(len({counts[utterance][kind] for utterance in choice}) > 1 for choice in choices)
    }


def corpus_efforts(scenes: Scenes, costs: pd.DataFrame, phrases: Phrases) -> dict[str, list[float]]:
    """Each utterance's length and rarity, from 0 for the least in the whole table to 1 for the greatest."""
    require_filled(costs, "utterance")
    spelled = costs.assign(utterance=recode(costs["utterance"], phrases))
    efforts = {}
    for name, column, sign in (("length", "length", 1), ("rarity", "log_frequency", -1)):
        values = sign * pd.Series(mean_by(spelled, ["utterance"], column))
        _require_rows(costs, "the utterance", scenes.utterance, values.index)
        if (spread := values.max() - values.min()) > 0:
            efforts[name] = ((values - values.min()) / spread)[list(scenes.utterance)].tolist()
    return efforts


def _listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _require_rows(frame: pd.DataFrame, what: str, needed: Iterable[str], listed: Iterable[str]) -> None:
    listed = set(listed)
    if missing := sorted(set(needed) - listed):
        hint = suggest(missing[0], sorted(listed))
        raise InputError(
            f"{source_name(frame)} has no row for {what} {_listed(missing, 1)}. "
            f"Add a row, or correct the spelling. {hint if hint.endswith('?') else ''}".strip()
        )
