"""What else the speaker could have said. A source sees the objects, and never which one is the target."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rsa_pyro.neural.language_model import LanguageModel
from rsa_pyro.neural.objects import Contexts
from rsa_pyro.neural.sampling import sample_utterances
from rsa_pyro.neural.text import checked_utterance
from rsa_pyro.options import require_count, require_number

Literal = Callable[[np.ndarray, Contexts], Tensor]
"""log L0(object | text) of shape (contexts, choices, objects), for texts of shape (contexts, choices)."""


@dataclass(frozen=True)
class ObservedUtterances:
    """`samples` utterances for each context, drawn in proportion to how often each was observed."""

    counts: Mapping[str, int]
    samples: int = 30
    worth_caching = False

    @classmethod
    def of(cls, utterances: Iterable[str], samples: int = 30) -> "ObservedUtterances":
        return cls(dict(Counter(map(checked_utterance, utterances))), samples)

    def __post_init__(self) -> None:
        require_count("samples", self.samples)
        require_count("The number of observed utterances", len(self.counts))

    def __repr__(self) -> str:
        return f"ObservedUtterances({len(self.counts):,} distinct, samples={self.samples})"

    @cached_property
    def _pool(self) -> np.ndarray:
        return np.fromiter(self.counts, dtype=object).repeat(list(self.counts.values()))

    def size(self, objects: int) -> int:
        return self.samples

    def draw(self, contexts: Contexts, literal: Literal) -> np.ndarray:
        return self._pool[torch.randint(len(self._pool), (len(contexts), self.samples)).numpy()]


@dataclass(frozen=True)
class SpeakerSamples:
    """`samples` utterances for each object, from S0(u | o) × L0(o | u) ** informativeness.

    At an informativeness above 0 they come from sequential Monte Carlo, and follow the meaning as it is trained.
    """

    speaker: LanguageModel
    samples: int = 10
    informativeness: float = 0.0

    def __post_init__(self) -> None:
        require_count("samples", self.samples)
        require_number("informativeness", self.informativeness, may_be_zero=True)

    @property
    def worth_caching(self) -> bool:
        return not self.informativeness

    def size(self, objects: int) -> int:
        return self.samples * objects

    def draw(self, contexts: Contexts, literal: Literal) -> np.ndarray:
        present = contexts.present

        def by_context(texts: np.ndarray) -> np.ndarray:
            said = np.full((*present.shape, self.samples), None, dtype=object)
            said[present.numpy()] = texts
            return said.reshape(len(present), -1)

        def guide(texts: np.ndarray) -> Tensor:
            log_l0 = literal(by_context(texts), contexts).unflatten(1, (-1, self.samples))
            return self.informativeness * log_l0.diagonal(dim1=1, dim2=3).mT[present]

        return by_context(
            sample_utterances(self.speaker, contexts.objects, self.samples, guide if self.informativeness else None)
        )


Alternatives = ObservedUtterances | SpeakerSamples
