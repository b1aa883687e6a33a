"""Large products of weights, kept as their factors.

A literal listener is meaning × prior × 1 / total, and each of the three lacks some of its axes. Powers distribute over
factors and sums contract them, so a chain of agents need never build its joint table.

Factors are plain floats. They are used only where no gradient is needed and no partial product can underflow or
overflow. Anything else multiplies them out, and goes on as `Scaled` does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor

from rsa_pyro.core.allocation import keep_freed_memory
from rsa_pyro.core.checks import everywhere, may_need_gradient
from rsa_pyro.core.scaled import Scaled

_FEWEST_ENTRIES = 2**20  # Below this, the extra steps cost more than they save.
_MOST_FACTORS = 12  # Each level of a recursion adds some.
_PIECE = 2**19  # Entries in a temporary that stays in cache.


class _Factor(NamedTuple):
    weights: Tensor
    reach: Tensor
    """How far below and above 0 the logarithms of the non-zero weights lie: two numbers, neither negative."""


def product(first: Scaled, second: Scaled) -> Factored | None:
    """The product as factors, if it is much larger than they are and plain floats can hold it."""
    entries = math.prod(map(max, first.shape, second.shape))
    whole = [each for each in (first, second) if not isinstance(each, Factored)]
    if not _is_large(entries, whole) or any(each.needs_gradient for each in whole):
        return None
    keep_freed_memory()
    factors = [*_factors(first), *_factors(second)]
    return Factored(factors) if _in_range(_reach(factors), entries) else None


def times(first: Scaled, second: Scaled) -> Scaled:
    """Any product. Arithmetic keeps factors that are already there, but makes none: plain numbers stay exact."""
    kept = product(first, second) if isinstance(first, Factored) or isinstance(second, Factored) else None
    return kept or first.times(second)


class Factored(Scaled):
    """Non-negative numbers, as a product of tensors that broadcast against each other."""

    binary = True
    needs_gradient = False

    def __init__(self, factors: list[_Factor]) -> None:
        self._factors = factors if len(factors) <= _MOST_FACTORS else _merged(factors)

    @cached_property
    def _whole(self) -> Scaled:
        parts = [Scaled(weights).logarithmic().compacted() for weights in _absorbed(self._weights)]
        return reduce(Scaled.times, sorted(parts, key=lambda part: math.prod(part.shape)))

    @property
    def mantissa(self) -> Tensor:  # type: ignore[override]
        return self._whole.mantissa

    @property
    def scale(self) -> Tensor | None:  # type: ignore[override]
        return self._whole.scale

    @property
    def like(self) -> Tensor:
        return self._factors[0].weights

    @property
    def shape(self) -> tuple[int, ...]:
        return _shape(self._weights)

    @property
    def _weights(self) -> list[Tensor]:
        return [factor.weights for factor in self._factors]

    def map(self, change: Callable[[Tensor], Tensor]) -> Scaled:
        changed = Factored([_Factor(change(weights), reach) for weights, reach in self._factors])
        same = (changed.like.dtype, changed.like.device) == (self.like.dtype, self.like.device)
        return changed if same else self._whole.map(change)

    def spread(self, shape: tuple[int, ...]) -> Scaled:
        lacking = [wanted if wanted > own else 1 for wanted, own in zip(shape, self.shape, strict=True)]
        if max(lacking) == 1:
            return self
        return Factored([*self._factors, _Factor(self.like.new_ones(lacking), self.like.new_zeros(2))])

    def value(self) -> Tensor:
        return _multiplied(self._weights)

    def support(self) -> Scaled:
        return self

    def any(self) -> Tensor:
        return _contracted(self._weights, range(self.like.ndim)).reshape(()) > 0

    def tempered(self, exponent: Tensor | float) -> Scaled:
        power = torch.as_tensor(exponent, dtype=self.like.dtype, device=self.like.device)
        if may_need_gradient(power):
            return super().tempered(exponent)
        entries, largest = math.prod(self.shape), power.amax()
        if not (everywhere(power.amin() >= 0) and _in_range(largest * _reach(self._factors), entries)):
            return super().tempered(exponent)
        return Factored([_Factor(weights**power * weights.sign(), largest * reach) for weights, reach in self._factors])

    def sum(self, dims: tuple[int, ...]) -> Scaled:
        return Scaled(_contracted(self._weights, dims)).logarithmic()

    def normalized(self, dims: tuple[int, ...]) -> tuple[Scaled, Callable[[], Tensor]]:
        # A factor that is constant along these axes cancels, but for its zeros.
        varying = [factor for factor in self._factors if _varies(factor.weights, dims)]
        masks = [weights.sign() for weights in self._weights if not _varies(weights, dims)]
        if varying:
            # In place, since the total may be the one large table. Where it is 0, so is every product that it divides.
            share = torch.threshold_(_contracted([factor.weights for factor in varying], dims), 0, 1).reciprocal_()
            factors = [*varying, _Factor(share, _reach_of(share.amin().log(), share.amax().log()))]
            if _in_range(_reach(factors), math.prod(self.shape)):
                result = Factored([*factors, *(_Factor(mask, mask.new_zeros(2)) for mask in masks)])
                return result, result.value
        return super().normalized(dims)


def _is_large(entries: int, whole: list[Scaled]) -> bool:
    return entries >= _FEWEST_ENTRIES and all(4 * math.prod(each.shape) <= entries for each in whole)


def _factors(numbers: Scaled) -> list[_Factor]:
    if isinstance(numbers, Factored):
        return numbers._factors
    # A negative entry makes the reach NaN, which is in no range.
    parts = numbers.logarithmic()
    logs = parts.mantissa.new_zeros(()) if parts.scale is None else parts.scale * parts.mantissa
    # A copy, since the product must not change with a tensor that its owner writes to later.
    weights = numbers.mantissa.clone() if numbers.scale is None else parts.value()
    return [_Factor(weights, _reach_of(logs.amin(), logs.amax()))]


def _merged(factors: list[_Factor]) -> list[_Factor]:
    """One factor for each shape."""
    shapes = dict.fromkeys(factor.weights.shape for factor in factors)
    groups = ([factor for factor in factors if factor.weights.shape == shape] for shape in shapes)
    return [_Factor(reduce(torch.mul, [factor.weights for factor in group]), _reach(group)) for group in groups]


def _reach_of(lowest: Tensor, highest: Tensor) -> Tensor:
    return torch.stack([-lowest, highest]).clamp(min=0)


def _reach(factors: list[_Factor]) -> Tensor:
    return reduce(torch.add, [factor.reach for factor in factors])


def _in_range(reach: Tensor, entries: int) -> bool:
    """Whether every product within this reach is a normal float, and so is a sum of that many and its reciprocal."""
    room = -math.log(torch.finfo(reach.dtype).tiny) - 1
    return everywhere(reach < reach.new_tensor([room, room - math.log(entries)]))


def _shape(tensors: list[Tensor]) -> tuple[int, ...]:
    return tuple(map(max, zip(*[tensor.shape for tensor in tensors], strict=True)))


def _varies(tensor: Tensor, dims: Iterable[int]) -> bool:
    return any(tensor.shape[dim] > 1 for dim in dims)


def _absorbed(tensors: list[Tensor]) -> list[Tensor]:
    """The same product, with each tensor multiplied into a small one that has all its axes, if there is one."""
    kept: list[Tensor] = []
    for tensor in sorted(tensors, key=Tensor.numel, reverse=True):
        hosts = [at for at, host in enumerate(kept) if host.numel() <= _PIECE and _shape([host, tensor]) == host.shape]
        if hosts:
            kept[hosts[-1]] = kept[hosts[-1]] * tensor
        else:
            kept.append(tensor)
    return kept


def _multiplied(tensors: list[Tensor]) -> Tensor:
    return reduce(torch.mul, _absorbed(tensors))


def _contracted(tensors: list[Tensor], dims: Iterable[int]) -> Tensor:
    """The product's sum over these axes, which keep a length of 1. The axis that leaves the least goes first."""

    def along(dim: int) -> list[Tensor]:
        return [tensor for tensor in tensors if tensor.shape[dim] > 1]

    remaining = [dim for dim in dims if along(dim)]
    while remaining:
        dim = min(remaining, key=lambda dim: math.prod(shape := _shape(along(dim))) // shape[dim])
        remaining.remove(dim)
        tensors = [_summed(along(dim), dim), *(tensor for tensor in tensors if tensor.shape[dim] == 1)]
    return _multiplied(tensors)


def _summed(tensors: list[Tensor], dim: int) -> Tensor:
    tensors = _absorbed(tensors)
    shape, largest = _shape(tensors), tensors[0]
    if len(tensors) == 2:
        every = list(range(len(shape)))
        return torch.einsum(largest, every, tensors[1], every, [*every[:dim], *every[dim + 1 :]]).unsqueeze(dim)
    if len(tensors) == 1 or math.prod(shape) <= _PIECE:
        return reduce(torch.mul, tensors).sum(dim, keepdim=True)
    # No matrix product takes three. They are multiplied in pieces, each of which lies together in the largest.
    cut = max((axis for axis, size in enumerate(largest.shape) if size > 1), key=largest.stride)
    length = max(1, shape[cut] * _PIECE // math.prod(shape))
    pieces = zip(*(t.split(length, cut) if t.shape[cut] > 1 else repeat(t) for t in tensors), strict=False)
    sums = (_summed(list(piece), dim) for piece in pieces)
    return reduce(torch.add, sums) if cut == dim else torch.cat(list(sums), cut)
