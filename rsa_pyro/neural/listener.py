"""The core's agents, with a neural network as their lexicon."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from rsa_pyro.core import Conditional, Listener, LiteralListener, Speaker, Table, Variable
from rsa_pyro.errors import InputError, ModelError
from rsa_pyro.neural.alternatives import Alternatives
from rsa_pyro.neural.corpus import Corpus, checked_utterances
from rsa_pyro.neural.layers import Words
from rsa_pyro.neural.meanings import FactoredMeaning, log_meanings
from rsa_pyro.neural.objects import Contexts, Encoder, Objects, Space, encode_contexts, encode_objects
from rsa_pyro.neural.randomness import seeded
from rsa_pyro.neural.scores import accuracies
from rsa_pyro.neural.text import checked_utterance
from rsa_pyro.options import require_choice, require_count, require_number
from rsa_pyro.progress import Progress

LEVELS = ("L0", "L1")
# Pairs of an utterance and an object that are scored at once outside training.
_PAIRS = 2**13
_FACTORED_PAIRS = 2**15


@dataclass(frozen=True, repr=False)
class NeuralListener:
    """A meaning and the listeners built on it. `level` is the one that answers unless another is asked for.

    A listener for single objects also takes grids of them, whose meaning is the mean over their cells.
    """

    meaning: nn.Module
    space: Space
    alternatives: Alternatives | None = None
    alpha: float = 8.0
    level: str = "L0"
    history: Sequence[dict[str, float]] = ()
    """The training loss and the held-out score, as training went on."""
    encoder: Encoder | None = field(default=None, metadata={"saved": False})
    trained_on: Tensor | None = field(default=None, compare=False)
    """The `Corpus.fingerprints` of the rounds that the meaning learned from."""

    def __post_init__(self) -> None:
        require_number("alpha", self.alpha, may_be_zero=True)
        self._checked(self.level)

    def __repr__(self) -> str:
        sources = type(self.alternatives).__name__ if self.alternatives else "no alternatives"
        return f"NeuralListener({self.level}, {type(self.meaning).__name__}, {sources}, alpha={self.alpha:g})"

    def _checked(self, level: str | None) -> str:
        require_choice("level", level := level or self.level, LEVELS)
        if level == "L1" and self.alternatives is None:
            raise ModelError("L1 needs alternatives, and this listener has none. Train with them, or ask for L0.")
        return level

    def _levels(self, space: Space) -> tuple[str, ...]:
        """L1 needs alternatives, and a speaker has none for objects of another domain."""
        speaker = getattr(self.alternatives, "speaker", None)
        return LEVELS if self.alternatives and getattr(speaker, "space", space) == space else LEVELS[:1]

    def _log_meanings(self, said: np.ndarray, contexts: Contexts) -> Tensor:
        if contexts.space == self.space or contexts.space.part != self.space:
            self.space.require(contexts.space, "The listener")
            return log_meanings(self.meaning, said, contexts.features, contexts.present)
        parts = contexts.space.parts
        cells = contexts.features.flatten(1, 2), contexts.present.repeat_interleave(parts, 1)
        by_cell = log_meanings(self.meaning, said, *cells).unflatten(2, (-1, parts)).permute(3, 0, 1, 2)
        total = Table(by_cell, part := Variable("part", range(parts))).exp().sum(part)
        return total.log().tensor - math.log(parts)

    def weigh(self, utterances: np.ndarray, contexts: Contexts, alternatives: np.ndarray | None = None) -> Tensor:
        """log M of shape (contexts, choices, objects), where the first choice is each context's utterance."""
        heard = utterances[:, None]
        return self._log_meanings(heard if alternatives is None else np.hstack([heard, alternatives]), contexts)

    def agent(self, log_meanings: Tensor) -> Conditional:
        """The listener who has heard the first choice of `weigh`: L1 if there are others, and else L0."""
        listener = _literal_listener(log_meanings)
        if log_meanings.shape[1] > 1:
            listener = Listener(Speaker(listener, alpha=self.alpha), prior=listener.over)
        return listener.given(utterance=0)

    def _batches(self, contexts: Contexts, level: str) -> Iterator[slice]:
        objects = contexts.present.shape[1]
        choices = 1 + (self.alternatives.size(objects) if self.alternatives and level == "L1" else 0)
        size = max(1, min(self._pairs_at_once // (choices * objects), 1024))
        return (slice(start, start + size) for start in range(0, len(contexts), size))

    @property
    def _pairs_at_once(self) -> int:
        return _FACTORED_PAIRS if isinstance(self.meaning, FactoredMeaning) else _PAIRS

    @torch.no_grad()
    def draw_alternatives(self, contexts: Contexts, progress: Progress | None = None) -> np.ndarray:
        """Texts of shape (contexts, choices) from torch's random stream; None pads the smaller contexts."""
        self._checked("L1")
        assert self.alternatives is not None

        def literal(said: np.ndarray, contexts: Contexts) -> Tensor:
            return _literal_listener(self._log_meanings(said, contexts)).log().tensor.permute(2, 0, 1)

        drawn = []
        for rows in self._batches(contexts, "L1"):
            drawn.append(self.alternatives.draw(contexts[rows], literal))
            if progress:
                progress("Drawing alternatives", min(rows.stop, len(contexts)), len(contexts))
        return np.vstack(drawn)

    @torch.no_grad()
    def answer(self, utterances: np.ndarray, contexts: Contexts, alternatives: np.ndarray | None = None) -> Tensor:
        """The probabilities of `agent`, of shape (contexts, objects), worked out a batch at a time."""
        answers = []
        for rows in self._batches(contexts, "L0" if alternatives is None else "L1"):
            others = None if alternatives is None else alternatives[rows]
            answers.append(self.agent(self.weigh(utterances[rows], contexts[rows], others)).tensor.T)
        return torch.cat(answers)

    def probabilities(
        self,
        utterances: Sequence[str] | np.ndarray,
        contexts: Contexts | Sequence[Sequence[Any]],
        *,
        level: str | None = None,
        draws: int = 1,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> Tensor:
        """P(object | utterance) of shape (contexts, objects). L1 is averaged over `draws` sets of alternatives."""
        require_count("draws", draws)
        texts = checked_utterances(utterances, len(contexts))
        contexts = encode_contexts(contexts, self.encoder)
        if self._checked(level) == "L0":
            return self.answer(texts, contexts)
        with seeded(seed, "alternatives"):
            answers = [self.answer(texts, contexts, self.draw_alternatives(contexts, progress)) for _ in range(draws)]
        return torch.stack(answers).mean(0)

    def interpret(self, utterance: str, objects: Sequence[Any], *, draws: int = 20, seed: int = 0) -> pd.DataFrame:
        """For each object, the utterance's meaning and each listener's probability."""
        utterance = checked_utterance(utterance)
        require_count("draws", draws)
        context = encode_contexts([objects], self.encoder, lambda _: "The context")
        columns = {"meaning": self.meanings([utterance], context.objects)[0]}
        for level in self._levels(context.space):
            copies = context[[0] * draws]
            columns[level] = self.probabilities([utterance] * draws, copies, level=level, seed=seed).mean(0)
        return pd.DataFrame({"object": list(objects)} | {name: each.double().numpy() for name, each in columns.items()})

    def predict(self, corpus: Corpus, **options: Any) -> pd.DataFrame:
        """For each round and listener: whether it is right (`L0`), and its probability of the target (`L0_target`).

        `trained_on` marks the copies of training rounds. `options` are `draws`, `seed` and `progress`, as for
        `probabilities`.
        """
        columns: dict[str, Any] = {"utterance": corpus.utterances, "target": corpus.targets.numpy()}
        for level in self._levels(corpus.contexts.space):
            answers = self.probabilities(corpus.utterances, corpus.contexts, level=level, **options)
            columns[level] = corpus.credit(answers)
            columns[f"{level}_target"] = answers.gather(1, corpus.targets[:, None])[:, 0].double().numpy()
        if "clicked" in corpus.info:
            columns["human"] = corpus.human_correct
        if self.trained_on is not None:
            columns["trained_on"] = torch.isin(corpus.fingerprints, self.trained_on).numpy()
        return pd.DataFrame(columns, corpus.info.index)

    def evaluate(self, corpus: Corpus, *, by: str | None = None, **options: Any) -> pd.DataFrame:
        """Each listener's accuracy, and people's if the corpus has `clicked`: in all, and for each value of `by`.

        If some rounds are copies of training rounds, `trained_on` counts them, and a last row scores the others.
        """
        groups = None if by is None else corpus.column(by)
        return accuracies(self.predict(corpus, **options), groups)

    def meanings(self, utterances: Sequence[str], objects: Objects | Sequence[Any] | Tensor) -> Tensor:
        """M(u, o) of shape (utterances, objects), for a collection of any size."""
        return self._collection_log_meanings(utterances, objects).exp()

    @torch.no_grad()
    def _collection_log_meanings(self, utterances: Sequence[str], objects: Any) -> Tensor:
        if isinstance(utterances, str) or not len(utterances):
            raise InputError("Give a list of one or more utterances.")
        said = np.fromiter(map(checked_utterance, utterances), dtype=object)[None]
        objects = encode_objects(objects, self.encoder)
        batches = objects.features[None].split(max(1, self._pairs_at_once // said.size), 1)
        contexts = (Contexts(batch, torch.ones(batch.shape[:2], dtype=torch.bool), objects.space) for batch in batches)
        return torch.cat([self._log_meanings(said, context)[0] for context in contexts], 1)

    def best_exemplars(self, utterance: str, objects: Objects | Sequence[Any] | Tensor, top: int = 10) -> pd.DataFrame:
        """The objects of which the utterance is most true, best first, indexed by their position in the collection."""
        require_count("top", top)
        # Ranked by the logarithm, which still tells apart meanings that round to 1.
        best, positions = self._collection_log_meanings([utterance], objects)[0].sort(descending=True, stable=True)
        index = pd.Index(positions[:top].numpy(), name="position")
        found = pd.DataFrame({"meaning": best[:top].double().exp().numpy()}, index=index)
        if not isinstance(objects, Objects):
            listed = objects if isinstance(objects, Tensor) else list(objects)
            found.insert(0, "object", [listed[position] for position in index])
        return found

    def unknown_words(self, utterance: str) -> list[str]:
        """The words that a built-in meaning has not learned, and so cannot tell apart."""
        embeddings = [part for part in self.meaning.modules() if isinstance(part, Words)]
        return [word for words in embeddings[:1] for word in words.vocabulary.unknown(utterance)]


def _literal_listener(log_meanings: Tensor) -> Conditional:
    """L0(object | utterance) over positions, with the contexts as its batch."""
    _, choices, objects = log_meanings.shape
    utterance, thing = Variable("utterance", range(choices)), Variable("object", range(objects))
    meaning = Table(log_meanings.permute(1, 2, 0).contiguous(), utterance, thing).exp()
    return LiteralListener(meaning, hears=utterance, prior=thing)
