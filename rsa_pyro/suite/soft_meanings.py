"""What soft-reference needs to know of each utterance: its features and its effort."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from unicodedata import normalize

import numpy as np
import pandas as pd

import rsa_pyro as rsa
from rsa_pyro.data.table import refuse, source_name
from rsa_pyro.data.text import lookalikes
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.suite.displays import Phrases, recode
from rsa_pyro.suite.ratings import mean_by, require_filled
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
    kinds = pd.Series(recode(features["kind"], lambda cell: "_".join(normalize("NFKC", str(cell)).casefold().split())))
    refuse(features, "feature", names.str.contains(" "), "is several words. Join them, as in light-blue, everywhere.")
    listed = dict(zip(names[::-1], kinds[::-1], strict=True))
    clash = np.array([listed[name] != kind for name, kind in zip(names, kinds, strict=True)])
    refuse(features, "feature", clash, "already has another kind. Keep one, or tell the two senses apart.")
    require_rows(features, "the feature", words, listed)
    _refuse_misspelled_kinds(scenes, features, kinds, listed)
    return {word: listed[word] for word in words}


def _refuse_misspelled_kinds(scenes: Scenes, features: pd.DataFrame, kinds: pd.Series, kind_of: dict[str, str]) -> None:
    """Each kind gets parameters. Two of like name, as shape and shade, pass if they vary and some object has both."""
    sizes, things = Counter(kind_of.values()), {thing for _, thing in scenes.pairs}
    together = {frozenset(kind_of.get(word) for word in thing.split()) for thing in things}
    for kind in sorted(sizes, key=lambda kind: (sizes[kind], -(kinds == kind).argmax())):
        for other in lookalikes(kind, sizes):
            if sizes[kind] == 1 or not any({kind, other} <= each for each in together):
                complaint = (
                    f"would be a kind of its own. Did you mean {other!r}? If not, give it a name less like that."
                )
                refuse(features, "kind", (kinds == kind).to_numpy(), complaint)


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
        differs = costs[column] != spelled.groupby("utterance", observed=True)[column].transform("first")
        refuse(costs, column, differs, "differs from an earlier row for this utterance. Keep one.")
        values = sign * pd.Series(mean_by(spelled, ["utterance"], column))
        require_rows(costs, "the utterance", scenes.utterance, values.index)
        if (spread := values.max() - values.min()) > 0:
            efforts[name] = ((values - values.min()) / spread)[list(scenes.utterance)].tolist()
    return efforts


def require_rows(frame: pd.DataFrame, what: str, needed: Iterable[str], listed: Iterable[str]) -> None:
    listed = set(listed)
    if missing := sorted(set(needed) - listed):
        hint, more = suggest(missing[0], sorted(listed)), f" and {len(missing) - 1:,} more" if missing[1:] else ""
        raise InputError(
            f"{source_name(frame)} has no row for {what} {missing[0]!r}{more}. "
            f"Add a row, or correct the spelling. {hint if hint.endswith('?') else ''}".strip()
        )
