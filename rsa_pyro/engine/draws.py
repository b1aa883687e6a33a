"""Random numbers as an argument, which makes a sampling program a plain function that threads can share."""

import math
import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_FLOAT32_BITS = 24

EAGER = threading.RLock()
"""Hold this to run a Pyro program in a worker thread: all threads share Pyro's handlers and the global generators."""


def random_bits(generator: np.random.Generator, shape: Sequence[int]) -> np.ndarray:
    """32 random bits in each entry, several times faster than torch or `Generator.integers` gives them."""
    count = math.prod(shape)
    return generator.bit_generator.random_raw((count + 1) // 2).view(np.uint32)[:count].reshape(shape)


class SuppliedDraws(TorchDispatchMode):
    """Inside this context `torch.rand` reads its numbers from `bits`, an int32 vector, for as long as they last.

    `wanted` counts the numbers asked for, so a call with no bits tells how many to supply.
    """

    def __init__(self, bits: Tensor) -> None:
        super().__init__()
        self.bits, self.wanted = bits, 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import the compiler, which takes a second.

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op is torch.ops.aten.rand.default:
            start, self.wanted = self.wanted, self.wanted + math.prod(args[0])
            if self.wanted <= len(self.bits):
                whole = self.bits[start : self.wanted].view(args[0]) & (2**_FLOAT32_BITS - 1)
                return (
                    whole.to(kwargs.get("device"), kwargs.get("dtype") or torch.get_default_dtype())
                    * 2.0**-_FLOAT32_BITS
                )
        return op(*args, **kwargs)


@contextmanager
def seeded(key: Sequence[int], device: torch.device) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python from `key`, then put them back. One thread at a time."""
    seed = int(np.random.SeedSequence(key[0], spawn_key=key[1:]).generate_state(1)[0])
    with EAGER, torch.random.fork_rng([device] if device.type == "cuda" else []):
        outside = outside_torch()
        try:
            torch.default_generator.manual_seed(seed)
            if device.type == "cuda":
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(seed)
            random.seed(seed)
            np.random.seed([seed, 1])  # Python's and NumPy's generators are the same algorithm.
            yield
        finally:
            random.setstate(outside[0])
            np.random.set_state(outside[1])


def outside_torch() -> tuple[Any, Any]:
    """The states of Python's and NumPy's global generators, whose draws no tracing or batching can see."""
    numpy: Any = np.random.get_state()
    return random.getstate(), (numpy[0], tuple(numpy[1].tolist()), *numpy[2:])
