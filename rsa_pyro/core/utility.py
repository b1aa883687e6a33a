"""Logarithms of tables, from which speakers' utilities are built."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from rsa_pyro.core.checks import may_need_gradient
from rsa_pyro.core.display import Displayable
from rsa_pyro.core.scaled import Scaled
from rsa_pyro.core.table import Table, align, as_table
from rsa_pyro.core.variable import Variable
from rsa_pyro.errors import ModelError


class LogTable(Displayable):
    """A table that may hold −∞, such as `listener.log()`. It can be weighted, added to and summed.

    An entry is `finite + order × log 0`. Keeping the two apart makes a zero weight times −∞ exactly 0, with no NaN
    in values or gradients. `zeros` carries the gradient of the entries whose logarithm was −∞.
    """

    __array_ufunc__ = None
    name = "The utility"

    def __init__(self, finite: Table, order: Table, zeros: Table | None = None) -> None:
        self.finite, self.order, self.zeros = finite, order, zeros
        self.variables = finite.variables

    @staticmethod
    def of(table: Table) -> LogTable:
        table.require_weights(f"{table.name}, in a logarithm")
        mantissa, scale, _ = table.numbers.logarithmic()
        order = 1 - mantissa.detach()

        def wrap(tensor: torch.Tensor) -> Table:
            return Table(Scaled(tensor), *table.variables)

        finite = wrap(torch.zeros_like(order) if scale is None else scale)
        return LogTable(finite, wrap(order), wrap(mantissa * order) if may_need_gradient(mantissa) else None)

    def _map(self, change: Callable[[Table], Table]) -> LogTable:
        return LogTable(change(self.finite), change(self.order), None if self.zeros is None else change(self.zeros))

    def sum(self, *variables: Variable | str) -> LogTable:
        return self._map(lambda part: part.sum(*variables))

    def at(self, **where: Any) -> LogTable:
        return self._map(lambda part: part.at(**where))

    def exp(self, times: Any = 1.0) -> Table:
        """exp(times × this table), where −∞ gives 0 even if `times` is 0."""
        parts = [self.finite, self.order, as_table(times), *([] if self.zeros is None else [self.zeros])]
        variables, aligned = align(*parts)
        finite, order, factor, *zeros = (part.value() for part in aligned)
        Table(Scaled(order), *variables).require(
            (order >= 0) & (finite == finite),
            lambda at: f"The utility{at} is +∞ or NaN. Check for a negative weight on the logarithm of 0.",
        )
        mantissa = (order == 0).to(finite.dtype)
        if zeros:
            mantissa = mantissa + torch.where(factor * order == 1, factor * zeros[0], 0)
        weights = Table(Scaled(finite), *variables).exp().tempered(times)
        return weights * Table(Scaled(mantissa, binary=True), *variables)

    def plain(self) -> Table:
        """An ordinary table, with −∞ as a float."""
        variables, (finite, order) = align(self.finite, self.order)
        sign = order.value().detach()
        return Table(Scaled(torch.where(sign == 0, finite.value(), -math.inf * sign)), *variables)

    @property
    def tensor(self) -> torch.Tensor:
        return self.plain().tensor

    def __float__(self) -> float:
        return float(self.plain())

    def __add__(self, other: Any) -> LogTable:
        if not isinstance(other, LogTable):
            other = as_table(other).plain()
            other = LogTable(other, Table(other.numbers.map(lambda t: t.new_zeros([1] * t.ndim)), *other.variables))
        zeros = [part for part in (self.zeros, other.zeros) if part is not None]
        order = self.order + other.order
        # Added to the order's zeros, so that it has every axis that a later sum may ask for.
        return LogTable(self.finite + other.finite, order, sum(zeros, order * 0) if zeros else None)

    def __mul__(self, weight: Any) -> LogTable:
        if isinstance(weight, LogTable):
            raise ModelError("Two logarithms cannot be multiplied. To combine utilities, add them.")
        weight = as_table(weight).plain()
        return self._map(lambda part: part * weight)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> LogTable:
        return self * (1 / as_table(divisor))

    def __neg__(self) -> LogTable:
        return self * -1

    def __sub__(self, other: Any) -> LogTable:
        return self + -other

    def __rsub__(self, other: Any) -> LogTable:
        return -self + other
