"""Checks on values that raise when run eagerly, and become flags in a batched or traced program."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_flags: ContextVar[list[Tensor] | None] = ContextVar("flags", default=None)


def require(holds: Tensor, explain: Callable[[], Exception]) -> None:
    """Raise `explain()` unless `holds` is true everywhere; inside `collect`, only record the outcome."""
    if (flags := _flags.get()) is not None:
        flags.append(holds.all())
    elif not torch.func.debug_unwrap(holds).all():
        raise explain()


@contextmanager
def collect() -> Iterator[Callable[[], Tensor]]:
    """Defer checks, and yield a function that says whether all of them held.

    Tracing and `vmap` cannot branch on a value. They return this flag, and the caller replays a flagged case
    eagerly to get the named error.
    """
    flags: list[Tensor] = []
    token = _flags.set(flags)
    try:
        yield lambda: torch.stack([flag.to(flags[-1].device) for flag in flags]).all() if flags else torch.tensor(True)
    finally:
        _flags.reset(token)


def may_need_gradient(tensor: Tensor) -> bool:
    # Under vmap a tensor hides whether the one that it wraps requires a gradient.
    return torch.is_grad_enabled() and (tensor.requires_grad or torch.func.debug_unwrap(tensor) is not tensor)
