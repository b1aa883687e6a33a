"""Arithmetic on numbers stored as mantissa × exp(scale).

The mantissa holds exact zeros and their true gradients, which a logarithm cannot. The scale holds magnitudes that
would underflow, as a weak word's does at a large α.

Zeros are masked by multiplying. On a CPU, comparisons and `where` over a whole lexicon take 5 to 30 times as long.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from rsa_pyro.core.checks import everywhere, may_need_gradient

Reduce = Callable[[Tensor], Tensor]


class Scaled:
    """The two tensors have equally many dimensions, and broadcast against each other."""

    def __init__(self, mantissa: Tensor, scale: Tensor | None = None, binary: bool = False) -> None:
        self.mantissa = mantissa
        self.scale = scale
        """Always finite. None stands for 0."""
        self.binary = binary
        """Whether the mantissa is known to hold only 0 and 1, so that the scale is the logarithm."""

    def with_mantissa(self, mantissa: Tensor) -> Scaled:
        return self if mantissa is self.mantissa else Scaled(mantissa, self.scale, self.binary)

    def map(self, change: Callable[[Tensor], Tensor]) -> Scaled:
        """Apply a change of layout, dtype or device to both tensors."""
        return Scaled(change(self.mantissa), None if self.scale is None else change(self.scale), self.binary)

    @property
    def shape(self) -> tuple[int, ...]:
        if self.scale is None:
            return tuple(self.mantissa.shape)
        return tuple(map(max, self.mantissa.shape, self.scale.shape))

    @property
    def like(self) -> Tensor:
        """A tensor with these numbers' dtype, device and number of dimensions."""
        return self.mantissa

    @property
    def needs_gradient(self) -> bool:
        return may_need_gradient(self.mantissa) or (self.scale is not None and may_need_gradient(self.scale))

    def spread(self, shape: tuple[int, ...]) -> Scaled:
        """The same numbers, ready to be summed along the axes on which `shape` is longer than 1."""
        shape = tuple(map(max, shape, self.mantissa.shape))
        return self if shape == self.mantissa.shape else self.with_mantissa(self.mantissa.expand(shape))

    def support(self) -> Scaled:
        """Numbers that are zero where these are, and quick to sum."""
        return Scaled(self.mantissa.detach())

    def any(self) -> Tensor:
        """Whether any entry is positive."""
        return self.mantissa.amax() > 0

    def value(self) -> Tensor:
        if self.scale is None:
            return self.mantissa
        # The cap stops a zero entry's idle scale from making 0 × ∞.
        return self.mantissa * self.scale.clamp(max=_log_of_largest(self.scale) - 1).exp()

    def log(self) -> Tensor:
        """The logarithm: −∞ at zeros, where no gradient passes."""
        parts = self.logarithmic()
        mantissa, scale = parts.mantissa, parts.scale
        return torch.where(mantissa == 0, -math.inf, torch.zeros_like(mantissa) if scale is None else scale)

    def logarithmic(self) -> Scaled:
        """The same non-negative numbers, with all their magnitude in the scale."""
        if self.binary:
            return self
        live = self._live()
        zero = 1 - live
        if may_need_gradient(self.mantissa):
            filled, mantissa = torch.addcmul(zero, self.mantissa, live), torch.addcmul(live, self.mantissa, zero)
        else:
            filled, mantissa = self.mantissa + zero, live
        return Scaled(mantissa, _add(self.scale, filled.log()), binary=True)

    def compacted(self) -> Scaled:
        """A logarithmic form with no zeros needs no mask, and so does not spread one over a product."""
        if self.scale is None or not everywhere(self.mantissa.amin() > 0):
            return self
        return Scaled(self.scale.new_ones([1] * self.scale.ndim), self.scale.expand(self.shape), binary=True)

    def times(self, other: Scaled) -> Scaled:
        return Scaled(self.mantissa * other.mantissa, _add(self.scale, other.scale), self.binary and other.binary)

    def over(self, other: Scaled) -> Scaled:
        return Scaled(self.mantissa / other.mantissa, _add(self.scale, None if other.scale is None else -other.scale))

    def plus(self, other: Scaled) -> Scaled:
        if self.scale is None and other.scale is None:
            return Scaled(self.mantissa + other.mantissa)
        shift = _unsunk(torch.maximum(self._live_scale(), other._live_scale()))
        return Scaled(self._relative_to(shift) + other._relative_to(shift), shift)

    def tempered(self, exponent: Tensor | float) -> Scaled:
        """Non-negative numbers to a power. Zero stays zero, even to the power 0."""
        parts = self.logarithmic()
        mantissa, scale = parts.mantissa, parts.scale
        if not isinstance(exponent, Tensor) and exponent == 1:
            return Scaled(mantissa, scale, binary=True)
        # At 0 the slope of x ** p is 1 for p = 1 and 0 above. Below, it is infinite, and none is passed on.
        if not isinstance(exponent, Tensor):
            mantissa = mantissa.detach()
        elif may_need_gradient(mantissa):
            mantissa = torch.where(exponent == 1, mantissa, mantissa.detach())
        if scale is None:
            scale = mantissa.new_zeros([1] * mantissa.ndim)
        # Each level of a recursion multiplies the scale by α, which in the end would overflow.
        limit = torch.finfo(scale.dtype).max ** 0.75
        result = Scaled(mantissa, (exponent * scale).clamp(-limit, limit), binary=True)
        if self.scale is None and _is_small_power(exponent) and may_need_gradient(self.mantissa):
            return _Power(result, self.mantissa, int(exponent))
        return result

    def sum(self, dims: tuple[int, ...]) -> Scaled:
        """Sums over these axes, which keep a length of 1."""
        return self.reduced(lambda t: t.sum(dims, keepdim=True), lambda t: t.amax(dims, keepdim=True))

    def reduced(self, total: Reduce, largest: Reduce) -> Scaled:
        """Sums within groups of entries, given how to take each group's total and its maximum."""
        if self.scale is None:
            return Scaled(total(self.mantissa))
        shift = _unsunk(largest(self._live_scale()))
        return Scaled(total(self._relative_to(shift)), shift)

    def normalized(self, dims: tuple[int, ...]) -> tuple[Scaled, Callable[[], Tensor]]:
        """Divide by the sum over `dims`, leaving an all-zero slice zero. Also gives a cheaper way to the value."""
        weights, scale = self.mantissa, self.scale
        if scale is not None and self.binary and not may_need_gradient(weights):
            # No zero has a slope to keep, so one fused operation does it all.
            scale = _log_softmax(_sunk(scale, weights), dims) * weights
            return Scaled(weights, scale, binary=True), partial(_masked_exp, scale, weights)
        shift = None if scale is None else _unsunk(self._live_scale().amax(dims, keepdim=True))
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
            # Subtracted one after the other, since a large shift would swallow the small logarithm.
            scale = scale - shift - torch.where(dead, 1, total).log()
            result = Scaled(self.mantissa * total.detach().sign(), scale, binary=True)
        else:
            result = Scaled(self.mantissa / divisor, scale - shift)
        return result, partial(torch.div, weights, divisor)

    def _live(self) -> Tensor:
        """1 where the entry is not 0."""
        return self.mantissa.detach() if self.binary else self.mantissa.detach().sign().abs()

    def _live_scale(self) -> Tensor:
        return _sunk(None if self.scale is None else self.scale.detach(), self._live())

    def _relative_to(self, shift: Tensor) -> Tensor:
        excess = -shift if self.scale is None else self.scale - shift
        # Only zero entries can exceed the shift. The cap keeps them 0, and their gradients finite.
        return self.mantissa * excess.clamp(max=_log_of_largest(excess) / 2).exp()


class _Power(Scaled):
    """Numbers that are also known as `base ** power × factor`, as a learner's are at a whole α.

    Normalising the base instead cannot underflow either, and a traced training step is left with no exp or log. The
    factor comes from earlier normalising, and differs from 1 by no more than the number of entries that were summed.
    Any other operation gives a plain `Scaled`.
    """

    def __init__(self, numbers: Scaled, base: Tensor, power: int, factor: Tensor | None = None) -> None:
        super().__init__(numbers.mantissa, numbers.scale, numbers.binary)
        self.base, self.power, self.factor = base, power, factor

    def normalized(self, dims: tuple[int, ...]) -> tuple[Scaled, Callable[[], Tensor]]:
        numbers, _ = super().normalized(dims)
        largest = self.base.detach().amax(dims, keepdim=True)
        base = self.base / torch.where(largest == 0, math.inf, largest)
        weights = base**self.power if self.factor is None else base**self.power * self.factor
        total = weights.sum(dims, keepdim=True)
        share = (total + (total == 0)).reciprocal()
        factor = share if self.factor is None else self.factor * share
        return _Power(numbers, base, self.power, factor), partial(torch.mul, weights, share)


def _is_small_power(exponent: Tensor | float) -> bool:
    return not isinstance(exponent, Tensor) and exponent in range(2, 32)


def exp(log: Tensor) -> Scaled:
    possible = log != -math.inf
    return Scaled(possible.to(log.dtype), torch.where(possible, log, 0), binary=True)


def _masked_exp(scale: Tensor, mantissa: Tensor) -> Tensor:
    return scale.exp() * mantissa


def _add(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    if first is None or second is None:
        return second if first is None else first
    return first + second


def _depth(like: Tensor) -> float:
    """Further below 0 than any scale lies, and still finite, so that a slice of zeros makes no NaN."""
    return torch.finfo(like.dtype).max / 16


def _sunk(scale: Tensor | None, live: Tensor) -> Tensor:
    """The scale, with that of each zero sunk to where it can neither be a maximum nor add to a sum."""
    return (live - 1) * _depth(live) if scale is None else torch.add(scale, live - 1, alpha=_depth(live))


def _unsunk(shift: Tensor) -> Tensor:
    return torch.threshold(shift, -_depth(shift) / 2, 0)


def _log_softmax(logits: Tensor, dims: tuple[int, ...]) -> Tensor:
    if len(dims) == 1:
        return logits.log_softmax(dims[0])
    dims = tuple(sorted(dims))
    together = tuple(range(dims[0], dims[0] + len(dims)))
    logits = logits if dims == together else logits.movedim(dims, together)
    result = logits.flatten(together[0], together[-1]).log_softmax(together[0]).reshape(logits.shape)
    return result if dims == together else result.movedim(together, dims)


def _log_of_largest(like: Tensor) -> float:
    return math.log(torch.finfo(like.dtype).max)
