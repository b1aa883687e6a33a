"""Conditional language models S0(symbol | object, prefix), and the built-in one."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from rsa_pyro.neural.corpus import Corpus
from rsa_pyro.neural.layers import Standardize, Words
from rsa_pyro.neural.objects import Encoder, Space, encode_objects
from rsa_pyro.neural.text import END, PAD, UNKNOWN, Vocabulary


class LanguageModel(Protocol):
    """What sampling and incremental decoding need. A state has a row for each text that is being written."""

    @property
    def ends(self) -> Sequence[int]:
        """The symbols that close an utterance."""

    @property
    def max_length(self) -> int:
        """The number of symbols at which an utterance is cut off."""

    def start(self, objects: Any) -> tuple[Tensor, Any]:
        """The log probabilities of the first symbol, of shape (objects, symbols), and a state."""

    def advance(self, state: Any, rows: Tensor, symbols: Tensor) -> tuple[Tensor, Any]:
        """The same for row `rows[i]` followed by `symbols[i]`. Rows may repeat, and the old state may be used up."""

    def text(self, symbols: Sequence[int]) -> str: ...


class SpeakerModel(nn.Module):
    """An LSTM that sees the object and the last symbol at every step. Make one with `train_speaker`."""

    ends = (END,)
    encoder: Encoder | None = None

    def __init__(self, vocabulary: Vocabulary, space: Space, max_length: int, width: int = 64) -> None:
        super().__init__()
        self.space, self.max_length = space, max_length
        half = width // 2
        self.words, self.dropout = Words(vocabulary, width - half, sd=1.0), nn.Dropout(0.2)
        self.standardize = Standardize(space.shape[-1])
        features = space.parts * space.shape[-1]
        self.objects = nn.Sequential(nn.Linear(features, width), nn.Tanh(), nn.Linear(width, half), nn.Tanh())
        self.lstm = nn.LSTM(width, width)
        self.readout = nn.Linear(width, len(vocabulary))

    def config(self) -> dict[str, Any]:
        sizes = {"max_length": self.max_length, "width": self.lstm.hidden_size}
        return {"vocabulary": self.words.vocabulary, "space": self.space, **sizes}

    def _encode(self, features: Tensor) -> Tensor:
        return self.objects(self.standardize(features).flatten(1))

    def forward(self, utterances: Sequence[str], features: Tensor) -> Tensor:
        """log S0(utterance | object) for each pair."""
        symbols = self.words.vocabulary.encode(utterances).T
        # The end of an earlier utterance stands for the start.
        inputs = self.dropout(self.words(nn.functional.pad(symbols[:-1], (0, 0, 1, 0), value=END)))
        outputs, _ = self.lstm(torch.cat([inputs, self._encode(features).expand(len(inputs), -1, -1)], 2))
        filled = symbols != PAD
        surprisals = nn.functional.cross_entropy(self.readout(outputs[filled]), symbols[filled], reduction="none")
        return -surprisals.new_zeros(filled.shape).masked_scatter(filled, surprisals).sum(0)

    def start(self, objects: Any) -> tuple[Tensor, Any]:
        objects = encode_objects(objects, self.encoder)
        self.space.require(objects.space, "The speaker")
        seen = self._encode(objects.features)
        return self._step(seen, None, torch.full([len(seen)], END), banned=[PAD, END, UNKNOWN])

    def advance(self, state: Any, rows: Tensor, symbols: Tensor) -> tuple[Tensor, Any]:
        seen, (hidden, cell) = state
        return self._step(seen[rows], (hidden[:, rows], cell[:, rows]), symbols, banned=[PAD, UNKNOWN])

    def _step(self, seen: Tensor, memory: Any, symbols: Tensor, banned: list[int]) -> tuple[Tensor, Any]:
        """The speaker never says nothing, nor the stand-in for unknown words."""
        outputs, memory = self.lstm(torch.cat([self.words(symbols), seen], 1)[None], memory)
        scores = self.readout(outputs[0])
        scores[:, banned] = -torch.inf
        return scores.log_softmax(1), (seen, memory)

    def text(self, symbols: Sequence[int]) -> str:
        return self.words.vocabulary.text(symbols)

    @torch.no_grad()
    def identifies(self, corpus: Corpus) -> np.ndarray:
        """For each round, whether the target is the object that makes the whole utterance likeliest."""
        self.space.require(corpus.contexts.space, "The speaker")
        likelihoods = torch.full(corpus.contexts.present.shape, -torch.inf)
        for pairs in corpus.contexts.present.nonzero().split(1024):
            rows, places = pairs.T
            likelihoods[rows, places] = self(corpus.utterances[rows.numpy()], corpus.contexts.features[rows, places])
        return corpus.credit(likelihoods)
