"""Questions about tensors that can also be asked under `vmap`."""

from collections.abc import Callable

import torch
from torch import Tensor


def everywhere(holds: Tensor) -> bool:
    """Whether every entry is true, in every member of a `vmap` batch. A recorded program keeps this as a guard."""
    holds = torch.func.debug_unwrap(holds)
    return bool(holds.all() if holds.ndim else holds)


def require(holds: Tensor, explain: Callable[[], Exception]) -> None:
    if not everywhere(holds):
        raise explain()


def may_need_gradient(tensor: Tensor) -> bool:
    # Under vmap a tensor hides whether the one that it wraps requires a gradient.
    return torch.is_grad_enabled() and (tensor.requires_grad or torch.func.debug_unwrap(tensor) is not tensor)
