"""Random numbers as an argument, which makes a sampling program a plain function that threads can share."""

import math
import random
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_FLOAT32_BITS = 24
_Result = TypeVar("_Result")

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
def torch_stream(seed: int | None) -> Iterator[None]:
    """Seed torch's generators, on the CPU and on any GPU in use, then put them back. None leaves them as they are."""
    devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(devices, enabled=seed is not None):
        if seed is not None:
            for generator in (torch.default_generator, *torch.cuda.default_generators):
                generator.manual_seed(seed)
        yield


@contextmanager
def seeded(key: Sequence[int], device: torch.device) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python from `key`, then put them back. One thread at a time."""
    seed = int(np.random.SeedSequence(key[0], spawn_key=key[1:]).generate_state(1)[0])
    if device.type == "cuda":
        torch.cuda.init()
    with EAGER, torch_stream(seed):
        python, numpy = random.getstate(), np.random.get_state()
        try:
            random.seed(seed)
            np.random.seed([seed, 1])  # Python's and NumPy's generators are the same algorithm.
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def watching_draws(call: Callable[[], _Result]) -> tuple[_Result, bool]:
    """Its result, and whether it drew from Python's or NumPy's global generator, which no tracing or batching can see.

    Other threads, such as Dask's, move Python's generator too. So if that has moved, the call is repeated under watch.
    """
    python, numpy, start = random.getstate(), _numpy_state(), torch.get_rng_state()
    result = call()
    if _numpy_state() != numpy or random.getstate() == python:
        return result, _numpy_state() != numpy
    with torch_stream(0):
        torch.set_rng_state(start)
        return result, _calls_python_generator(call)


def _numpy_state() -> tuple[Any, ...]:
    state: Any = np.random.get_state()
    return state[1].tobytes(), *state[2:]


def _calls_python_generator(call: Callable[[], object]) -> bool:
    """A profile function sees this thread's calls alone. One that is already there is not displaced."""
    if sys.getprofile() is not None:
        return True
    generator, drew = random.random.__self__, False  # type: ignore[attr-defined]

    def watch(frame: object, event: str, function: Any) -> None:
        nonlocal drew
        drew = drew or (event == "c_call" and function.__self__ is generator)

    sys.setprofile(watch)
    try:
        call()
    finally:
        sys.setprofile(None)
    return drew
