"""Meaning functions M(u, o), between 0 and 1.

Any torch module is a meaning if `module(utterances, objects)` takes a list of n texts and the features of n objects,
and returns n scores. M is the score's sigmoid.
"""

import inspect
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, logsigmoid

from rsa_pyro.data.memory import require_memory
from rsa_pyro.errors import InputError, ModelError
from rsa_pyro.neural.corpus import Corpus
from rsa_pyro.neural.layers import Standardize, Words, final_state
from rsa_pyro.neural.objects import Space
from rsa_pyro.neural.text import PAD, Vocabulary
from rsa_pyro.neural.word_vectors import read_word_vectors
from rsa_pyro.options import require_choice

# Training keeps about this many floats for each unit of an LSTM at each symbol, and padding can double that.
_BYTES_PER_UNIT = 2 * 4 * 12


class FactoredMeaning(nn.Module):
    """M = sigmoid(w(u) · f(o) + b(u)), so each distinct utterance and each object is encoded once.

    For an object with parts, M is a mean over them, with weights that depend on the utterance.
    """

    def __init__(
        self, vocabulary: Vocabulary, space: Space, width: int = 64, embedding: int = 64, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.words, self.dropout = Words(vocabulary, embedding, sd=0.3), nn.Dropout(dropout)
        self.lstm = nn.LSTM(embedding, width)
        self.readout = nn.Linear(width, width + 1)
        self.standardize = Standardize(space.shape[-1])
        self.objects = nn.Sequential(nn.Linear(space.shape[-1], width), nn.Tanh(), nn.Linear(width, width), nn.Tanh())
        self.take(space)

    def take(self, space: Space) -> None:
        """From now on take objects of this space, whose parts are at first weighted equally."""
        self.space = space
        self.attention = nn.Linear(self.lstm.hidden_size, space.parts) if space.parts > 1 else None
        for parameter in self.attention.parameters() if self.attention else ():
            nn.init.zeros_(parameter)

    def config(self) -> dict[str, Any]:
        sizes = {"width": self.lstm.hidden_size, "embedding": self.lstm.input_size}
        return {"vocabulary": self.words.vocabulary, "space": self.space, "dropout": self.dropout.p, **sizes}

    def forward(self, utterances: Sequence[str], said: Tensor, objects: Tensor) -> Tensor:
        """log M of shape (contexts, choices, objects). `said` (contexts, choices) holds positions in `utterances`."""
        symbols = self.words.vocabulary.encode(utterances)
        states = self.dropout(final_state(self.lstm, nn.Sequential(self.words, self.dropout), symbols))

        def for_each_choice(rows: Tensor) -> Tensor:
            return rows.index_select(0, said.flatten()).view(*said.shape, -1)

        features = self.objects(self.standardize(objects)).flatten(1, -2)
        features = nn.functional.pad(features, (0, 1), value=1.0)
        log_meanings = logsigmoid(for_each_choice(self.readout(states)) @ features.mT)
        if self.attention is None:
            return log_meanings
        log_weights = for_each_choice(self.attention(states).log_softmax(1))
        return (log_meanings.unflatten(2, (-1, self.space.parts)) + log_weights[:, :, None]).logsumexp(3)


class ConditionedMeaning(nn.Module):
    """McDowell and Goodman's (2019) bidirectional LSTM, which reads the utterance afresh for every object."""

    def __init__(self, vocabulary: Vocabulary, space: Space, width: int = 100, embedding: int = 100) -> None:
        super().__init__()
        self.space = space
        self.words = Words(vocabulary, embedding, sd=0.01)
        self.standardize = Standardize(space.shape[-1])
        self.cells = nn.Linear(space.shape[-1] + space.parts, width) if len(space.shape) > 1 else None
        self.initial = nn.Linear(width if self.cells else space.shape[-1], 2 * width)
        self.forwards, self.backwards = nn.LSTM(embedding, width), nn.LSTM(embedding, width)
        self.readout = nn.Linear(2 * width, 1)

    def config(self) -> dict[str, Any]:
        sizes = {"width": self.forwards.hidden_size, "embedding": self.forwards.input_size}
        return {"vocabulary": self.words.vocabulary, "space": self.space, **sizes}

    def forward(self, utterances: Sequence[str], objects: Tensor) -> Tensor:
        symbols = self.words.vocabulary.encode(utterances)
        filled = symbols != PAD
        require_memory(
            int(filled.sum()) * 2 * self.forwards.hidden_size * _BYTES_PER_UNIT,
            f"Reading {len(symbols):,} pairs of an utterance and an object",
            "Use the factored meaning, a smaller batch or fewer alternatives.",
        )
        features = self.standardize(objects)
        if self.cells:
            places = torch.eye(self.space.parts, dtype=features.dtype).expand(len(features), -1, -1)
            features = leaky_relu(self.cells(torch.cat([features, places], 2))).mean(1)
        from_left, from_right = self.initial(features).tanh().chunk(2, 1)
        reverse = torch.full_like(symbols, PAD)
        reverse[filled] = symbols.flip(1)[filled.flip(1)]
        states = [
            final_state(self.forwards, self.words, symbols, from_left),
            final_state(self.backwards, self.words, reverse, from_right),
        ]
        return self.readout(torch.cat(states, 1))[:, 0]


MEANINGS: dict[str, type[FactoredMeaning] | type[ConditionedMeaning]] = {
    "factored": FactoredMeaning,
    "conditioned": ConditionedMeaning,
}


def new_meaning(
    name: str, corpus: Corpus, *, unit: str = "word", word_vectors: str | PathLike[str] | None = None, **sizes: Any
) -> nn.Module:
    """An untrained built-in meaning for the words and objects of a corpus."""
    require_choice("meaning", name, MEANINGS)
    allowed = list(inspect.signature(MEANINGS[name]).parameters)[2:]
    for option in sizes:
        require_choice(f"An option of the {name} meaning", option, [*allowed, "unit", "word_vectors"])
    vocabulary = Vocabulary(unit=unit).extended(list(corpus.utterances))
    vectors = {} if word_vectors is None else read_word_vectors(word_vectors, vocabulary.symbols)
    if vectors:
        width = len(next(iter(vectors.values())))
        if sizes.setdefault("embedding", width) != width:
            raise InputError(f"The word vectors have {width} numbers each. Leave out embedding={sizes['embedding']}.")
    meaning = MEANINGS[name](vocabulary, corpus.contexts.space, **sizes).float()
    meaning.standardize.fit(corpus.contexts.objects)
    if vectors:
        meaning.words.start_from(vectors)
    return meaning


def log_meanings(meaning: nn.Module, said: np.ndarray, objects: Tensor, present: Tensor) -> Tensor:
    """log M of shape (contexts, choices, objects), for texts (contexts, choices). Padding, or None, gets −∞."""
    codes, utterances = pd.factorize(said.ravel())
    positions = torch.from_numpy(codes).view(said.shape)
    real = (positions >= 0)[:, :, None] & present[:, None]
    positions = positions.clamp(min=0)
    if isinstance(meaning, FactoredMeaning):
        return meaning(utterances, positions, objects).masked_fill(~real, -torch.inf)
    # An utterance that a context has several times is scored once.
    contexts, choices, places = real.nonzero().T
    pairs = (contexts * present.shape[1] + places) * len(utterances) + positions[contexts, choices]
    pairs, pair_of = pairs.unique(return_inverse=True)
    scores = meaning(
        list(utterances[(pairs % len(utterances)).numpy()]), objects.flatten(0, 1)[pairs // len(utterances)]
    )
    if not isinstance(scores, Tensor) or scores.shape not in (pairs.shape, (*pairs.shape, 1)):
        got = f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
        raise ModelError(f"The meaning gave {got} for {len(pairs)} pairs. Return a tensor with a score for each pair.")
    return scores.new_full(real.shape, -torch.inf).masked_scatter(real, logsigmoid(scores.flatten())[pair_of])
