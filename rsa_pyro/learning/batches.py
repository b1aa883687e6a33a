"""Each run's training examples, dealt into batches in a new order every epoch."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical

from rsa_pyro.engine.draws import random_bits

# Above this, two examples would too often draw the same sorting key.
_MOST_EXAMPLES_TIMES_VALUES = 2**20


class Deck:
    """`count` draws from `source` for each of `runs` runs."""

    def __init__(self, source: Any, runs: int, count: int, batch_size: int) -> None:
        self.examples, self.batch_size = source.sample((runs, count)), batch_size
        self._dealt = count // batch_size * batch_size
        self._positions = None
        values = source.probs.shape[-1] if isinstance(source, Categorical) and not source.batch_shape else math.inf
        if count * values <= _MOST_EXAMPLES_TIMES_VALUES:
            self._positions = self.examples.cpu().numpy().astype(np.uint32)
            self._mask = np.uint32(2 ** (int(values) - 1).bit_length() - 1)

    def deal(self, generator: np.random.Generator) -> Tensor:
        """Disjoint batches, of the shape (batches, batch size, runs, ...). Examples left over sit the epoch out."""
        if self._positions is None:
            runs, count = self.examples.shape[:2]
            order = generator.permuted(np.broadcast_to(np.arange(count), (runs, count)), axis=1)
            dealt = self.examples[torch.arange(runs), torch.from_numpy(order[:, : self._dealt].T)]
        else:
            # Sorting random keys that carry the example in their low bits is several times quicker than a shuffle.
            keys = random_bits(generator, self._positions.shape)
            keys &= ~self._mask
            keys |= self._positions
            keys.sort()
            keys &= self._mask
            dealt = torch.from_numpy(np.ascontiguousarray(keys[:, : self._dealt].T).view(np.int32))
        return dealt.unflatten(0, (-1, self.batch_size))
