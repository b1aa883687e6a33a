"""Arithmetic on numbers stored as mantissa × exp(scale).

The mantissa holds exact zeros and their true gradients, which a logarithm cannot. The scale holds magnitudes that
would underflow, as a weak word's does at a large α.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from rsa_pyro.core.checks import may_need_gradient

Reduce = Callable[[Tensor], Tensor]


class Scaled(NamedTuple):
    """The two tensors have equally many dimensions, and broadcast against each other."""

    mantissa: Tensor
    scale: Tensor | None = None
    """Always finite. None stands for 0."""
    binary: bool = False
    """Whether the mantissa is known to hold only 0 and 1, so that the scale is the logarithm."""

    def map(self, change: Callable[[Tensor], Tensor]) -> Scaled:
        """Apply a change of layout, dtype or device to both tensors."""
        return Scaled(change(self.mantissa), None if self.scale is None else change(self.scale), self.binary)

    @property
    def shape(self) -> tuple[int, ...]:
        if self.scale is None:
            return tuple(self.mantissa.shape)
        return tuple(map(max, self.mantissa.shape, self.scale.shape))

    def value(self) -> Tensor:
        if self.scale is None:
            return self.mantissa
        # The cap stops a zero entry's idle scale from making 0 × ∞.
        return self.mantissa * self.scale.clamp(max=_log_of_largest(self.scale) - 1).exp()

    def log(self) -> Tensor:
        """The logarithm: −∞ at zeros, where no gradient passes."""
        mantissa, scale, _ = self.logarithmic()
        return torch.where(mantissa == 0, -math.inf, torch.zeros_like(mantissa) if scale is None else scale)

    def logarithmic(self) -> Scaled:
        """The same non-negative numbers, with all their magnitude in the scale."""
        if self.binary:
            return self
        zero = self.mantissa == 0
        log = torch.where(zero, 1, self.mantissa).log()
        return Scaled(torch.where(zero, self.mantissa, 1), _add(self.scale, log), binary=True)

    def times(self, other: Scaled) -> Scaled:
        return Scaled(self.mantissa * other.mantissa, _add(self.scale, other.scale), self.binary and other.binary)

    def over(self, other: Scaled) -> Scaled:
        return Scaled(self.mantissa / other.mantissa, _add(self.scale, None if other.scale is None else -other.scale))

    def plus(self, other: Scaled) -> Scaled:
        if self.scale is None and other.scale is None:
            return Scaled(self.mantissa + other.mantissa)
        shift = _finite(torch.maximum(self._live_scale(), other._live_scale()))
        return Scaled(self._relative_to(shift) + other._relative_to(shift), shift)

    def tempered(self, exponent: Tensor | float) -> Scaled:
        """Non-negative numbers to a power. Zero stays zero, even to the power 0."""
        mantissa, scale, _ = self.logarithmic()
        # At 0 the slope of x ** p is 1 for p = 1 and 0 above. Below, it is infinite, and none is passed on.
        if not isinstance(exponent, Tensor):
            mantissa = mantissa if exponent == 1 else mantissa.detach()
        elif may_need_gradient(mantissa):
            mantissa = torch.where(exponent == 1, mantissa, mantissa.detach())
        if scale is None:
            scale = mantissa.new_zeros([1] * mantissa.ndim)
        # Each level of a recursion multiplies the scale by α, which in the end would overflow.
        limit = torch.finfo(scale.dtype).max ** 0.75
        return Scaled(mantissa, (exponent * scale).clamp(-limit, limit), binary=True)

    def reduced(self, total: Reduce, largest: Reduce) -> Scaled:
        """Sums within groups of entries, given how to take each group's total and its maximum."""
        if self.scale is None:
            return Scaled(total(self.mantissa))
        shift = _finite(largest(self._live_scale()))
        return Scaled(total(self._relative_to(shift)), shift)

    def normalized(self, dims: tuple[int, ...]) -> tuple[Scaled, Callable[[], Tensor]]:
        """Divide by the sum over `dims`, leaving an all-zero slice zero. Also gives a cheaper way to the value."""
        weights, scale = self.mantissa, self.scale
        shift = None if scale is None else _finite(self._live_scale().amax(dims, keepdim=True))
        if shift is not None:
            weights = self._relative_to(shift)
        total = weights.sum(dims, keepdim=True)
        dead = total == 0
        # A dead slice jumps as soon as one entry rises, so it has no slope. Dividing by ∞ passes none on.
        divisor = torch.where(dead, math.inf, total)
        if scale is None or shift is None:
            result = Scaled(weights / divisor)
            return result, result.value
        if self.binary:
            mantissa = self.mantissa * ~dead if may_need_gradient(self.mantissa) else self.mantissa
            # Subtracted one after the other, since a large shift would swallow the small logarithm.
            result = Scaled(mantissa, scale - shift - torch.where(dead, 1, total).log(), binary=True)
        else:
            result = Scaled(self.mantissa / divisor, scale - shift)
        return result, lambda: weights / divisor

    def _live_scale(self) -> Tensor:
        scale = torch.zeros_like(self.mantissa) if self.scale is None else self.scale.detach()
        return torch.where(self.mantissa == 0, -math.inf, scale)

    def _relative_to(self, shift: Tensor) -> Tensor:
        excess = -shift if self.scale is None else self.scale - shift
        # Only zero entries can exceed the shift. The cap keeps them 0, and their gradients finite.
        return self.mantissa * excess.clamp(max=_log_of_largest(excess) / 2).exp()


def exp(log: Tensor) -> Scaled:
    possible = log != -math.inf
    return Scaled(possible.to(log.dtype), torch.where(possible, log, 0), binary=True)


def _add(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    if first is None or second is None:
        return second if first is None else first
    return first + second


def _finite(shift: Tensor) -> Tensor:
    return torch.where(shift == -math.inf, 0, shift)


def _log_of_largest(like: Tensor) -> float:
    return math.log(torch.finfo(like.dtype).max)
