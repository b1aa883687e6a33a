"""Rounds of a reference game: what was said, of which objects, and which one was meant."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rsa_pyro.data.text import counted
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.neural.objects import Contexts, Encoder, Objects, checked_positions, encode_contexts
from rsa_pyro.neural.randomness import seeded
from rsa_pyro.neural.text import checked_utterance, tokenize

_MOST_HELD_OUT = 1000
# A corpus that keeps repeating fewer rounds than this is a closed design, which has none to spare.
_FEW_DISTINCT = 50


@dataclass(frozen=True)
class Corpus:
    """Make one with `Corpus.of` or `read_corpus`. Index it with a slice, positions or a mask.

    A model reads `utterances` and `contexts` alone. `info` holds the other columns, such as `split`, `condition`
    and `clicked`, the position that a human listener chose.
    """

    utterances: np.ndarray
    contexts: Contexts
    targets: Tensor
    info: pd.DataFrame
    encoder: Encoder | None = None

    @staticmethod
    def of(
        utterances: Sequence[str],
        contexts: Contexts | Sequence[Sequence[Any]],
        targets: Sequence[int],
        info: pd.DataFrame | Mapping[str, Any] | None = None,
        *,
        encoder: Encoder | None = None,
        where: Callable[[int], str] = "Round {}".format,
    ) -> Corpus:
        """For each round: an utterance, a list of objects, and the target's position in it, from 0."""
        texts = checked_utterances(utterances, len(contexts), where)
        encoded = encode_contexts(contexts, encoder, where)
        columns = pd.DataFrame(info).reset_index(drop=True)
        if len(columns.columns) and len(columns) != len(texts):
            raise InputError(f"There are {len(texts):,} rounds, but info has {len(columns):,} rows. Give one for each.")
        positions = checked_positions(targets, encoded.present, "target", where)
        return Corpus(texts, encoded, positions, columns.reindex(range(len(texts))), encoder)

    def __len__(self) -> int:
        return len(self.utterances)

    def __repr__(self) -> str:
        return f"Corpus({counted(len(self), 'round')}; each object is {self.contexts.space})"

    def __getitem__(self, rows: Any) -> Corpus:
        rows = np.atleast_1d(np.arange(len(self))[rows if isinstance(rows, slice) else np.asarray(rows)])
        if not len(rows):
            raise InputError("That leaves no rounds of the corpus. Select at least one.")
        return Corpus(
            self.utterances[rows], self.contexts[rows], self.targets[rows], self.info.iloc[rows], self.encoder
        )

    def column(self, name: str) -> pd.Series:
        if name not in self.info:
            others = suggest(name, self.info.columns) if len(self.info.columns) else "Add it."
            raise InputError(f"The corpus has no column {name!r}. {others}")
        return self.info[name]

    def split(self, name: str) -> Corpus:
        """The rounds whose `split` column is `name`."""
        splits = self.column("split")
        if not (splits == name).any():
            raise InputError(f"The corpus has no rounds in the split {name!r}. {suggest(name, splits.unique())}")
        return self[splits == name]

    def sample(self, rounds: int, *, seed: int = 0) -> Corpus:
        """Random rounds. With one seed, a smaller sample is part of a larger."""
        if not 0 < rounds <= len(self):
            raise InputError(f"Cannot take {rounds:,} rounds of {len(self):,}. Ask for 1 to {len(self):,}.")
        with seeded(seed, "sample"):
            return self[torch.randperm(len(self))[:rounds]]

    def hold_out(self, *, seed: int = 0) -> tuple[Corpus, Corpus]:
        """Rounds to train on, and a random tenth (at most 1,000) of the distinct ones to choose a checkpoint with.

        Copies of a round stay on one side. A corpus that has no round to spare is returned whole, as both.
        """
        kinds, _ = pd.factorize(self.fingerprints.numpy())
        copies = np.bincount(kinds)
        is_closed = len(copies) < _FEW_DISTINCT and 2 * copies[copies > 1].sum() > len(self)
        if is_closed or len(copies) < 10:
            return self, self
        with seeded(seed, "hold out"):
            order = torch.randperm(len(copies)).numpy()
        # Training cannot do without a round that is over a tenth of the corpus by itself.
        spare = order[10 * copies[order] <= len(self)]
        is_held = np.isin(kinds, spare[: min(len(copies) // 10, _MOST_HELD_OUT)])
        rows = np.argsort(order.argsort()[kinds], kind="stable")
        return self[rows[~is_held[rows]]], self[rows[is_held[rows]]]

    @cached_property
    def fingerprints(self) -> Tensor:
        """A 64-bit hash of each round. Copies share it: the same words, target, and objects in any order."""
        words = {text: " ".join(tokenize(text)).encode(errors="surrogatepass") for text in set(self.utterances)}
        rounds = self.utterances, self.contexts.features.numpy(), self.contexts.present.numpy(), self.targets.tolist()
        hashes = bytearray()
        for text, features, present, target in zip(*rounds, strict=True):
            # Adding zero makes -0.0 and 0.0 the same bytes.
            objects = [each.tobytes() for each in features[present] + 0]
            hashes += sha256(b"\0".join([words[text], objects[target], *sorted(objects)])).digest()[:8]
        return torch.from_numpy(np.frombuffer(hashes, dtype=np.int64))

    @property
    def target_objects(self) -> Objects:
        return Objects(self.contexts.features[torch.arange(len(self)), self.targets], self.contexts.space)

    @property
    def human_correct(self) -> np.ndarray:
        """1 where the human listener chose the target, 0 where not, and NaN where that is unknown."""
        clicked = self.info["clicked"].to_numpy(float) if "clicked" in self.info else np.full(len(self), np.nan)
        return np.where(np.isnan(clicked), np.nan, clicked == self.targets.numpy())

    def credit(self, probabilities: Tensor) -> np.ndarray:
        """For each round, 1 if the target is the likeliest object. A tie shares it, so that order cannot help."""
        likeliest = probabilities == probabilities.amax(1, keepdim=True)
        return (likeliest[torch.arange(len(self)), self.targets].double() / likeliest.sum(1)).numpy()

    def digest(self) -> str:
        parts = (self.contexts.features, self.contexts.present, self.targets)
        content = sha256("\0".join(self.utterances).encode(errors="surrogatepass"))
        for part in parts:
            content.update(part.contiguous().numpy().data)
        return content.hexdigest()


def checked_utterances(
    utterances: Sequence[str] | np.ndarray, contexts: int, where: Callable[[int], str] = "Round {}".format
) -> np.ndarray:
    if isinstance(utterances, str) or len(utterances) != contexts:
        raise InputError(f"Give a list with one utterance for each of the {contexts:,} contexts.")
    texts = (checked_utterance(text, f"{where(row)}: the utterance") for row, text in enumerate(utterances))
    return np.fromiter(texts, dtype=object)
