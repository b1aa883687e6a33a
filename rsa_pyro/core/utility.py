"""Logarithms of tables, from which speakers' utilities are built."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch

from rsa_pyro.core import scaled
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
        return LogTable._of_weights(table.require_weights(f"{table.name}, in a logarithm"))

    @staticmethod
    def _of_weights(table: Table) -> LogTable:
        parts = table.numbers.logarithmic()
        mantissa, scale = parts.mantissa, parts.scale
        order = 1 - mantissa.detach()

        def wrap(tensor: torch.Tensor) -> Table:
            return Table(Scaled(tensor), *table.variables)

        finite = wrap(torch.zeros_like(order) if scale is None else scale)
        return LogTable(finite, wrap(order), wrap(mantissa * order) if may_need_gradient(mantissa) else None)

    @staticmethod
    def holding(values: LogTable | Table) -> LogTable:
        """The same numbers, with each −∞ set apart."""
        return values if isinstance(values, LogTable) else LogTable._of_weights(as_table(values).exp())

    def _map(self, change: Callable[[Table], Table]) -> LogTable:
        return LogTable(change(self.finite), change(self.order), None if self.zeros is None else change(self.zeros))

    def sum(self, *variables: Variable | str) -> LogTable:
        return self._map(lambda part: part.sum(*variables))

    def at(self, /, **where: Any) -> LogTable:
        return self._map(lambda part: part.at(**where))

    def exp(self, times: Any = 1.0, owner: str = "The utility") -> Table:
        """exp(times × this table), where −∞ gives 0 even if `times` is 0."""
        parts = [self.finite, self.order, as_table(times), *([] if self.zeros is None else [self.zeros])]
        variables, aligned = align(*parts, owner=owner)
        finite, order, factor, *zeros = (part.value() for part in aligned)
        Table(Scaled(order), *variables).require(
            (order >= 0) & (finite < math.inf),
            lambda at: f"{owner}{at} is +∞ or NaN. Check its terms, and for a negative weight on the logarithm of 0.",
        )
        mantissa = 1 - order.detach().sign()
        if zeros:
            mantissa = mantissa + torch.where(factor * order == 1, factor * zeros[0], 0)
        weights = Table(scaled.exp(finite).tempered(factor).times(Scaled(mantissa, binary=True)), *variables)
        return weights.require_weights(owner)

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
            return self._with_axes_of(self.finite + as_table(other).plain(), self.order, [self.zeros])
        order = self.order._combine(other.order, lambda first, second: Scaled(_orders(first.value(), second.value())))
        return self._with_axes_of(self.finite + other.finite, order, [self.zeros, other.zeros])

    @staticmethod
    def _with_axes_of(finite: Table, order: Table, zeros: list[Table | None]) -> LogTable:
        """Each part needs every axis that a later sum may ask for."""
        present = [part for part in zeros if part is not None]
        variables, (_, *parts) = align(finite, order, *([reduce(Table.__add__, present)] if present else []))
        return LogTable(finite, *(Table(part, *variables) for part in parts))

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


def _orders(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Their sum, except that −∞ + ∞ is −∞: subtracting log 0 does not make a false utterance possible."""
    return torch.where(first * second < 0, torch.maximum(first, second), first + second)
