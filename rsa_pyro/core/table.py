"""Tables: tensors whose axes are variables, with arithmetic that aligns them by name."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from rsa_pyro.core import axes, factored, indexing, scaled
from rsa_pyro.core.axes import Axes, Positions
from rsa_pyro.core.checks import require
from rsa_pyro.core.display import Displayable
from rsa_pyro.core.scaled import Scaled
from rsa_pyro.core.variable import Variable
from rsa_pyro.errors import ModelError

if TYPE_CHECKING:
    from rsa_pyro.core.conditional import Conditional
    from rsa_pyro.core.utility import LogTable


class Table(Displayable):
    """A number for each combination of some variables' values. Make one with `tabulate`.

    `Table(tensor, *variables)` wraps a tensor as it lies: the variables' axes first, then any batch dimensions.
    Those broadcast from the right, as Pyro's plates do, and so does a bare tensor in arithmetic.
    """

    __array_ufunc__ = None
    name = "The table"

    def __init__(self, values: Tensor | np.ndarray | Scaled, *variables: Variable) -> None:
        if not isinstance(values, Scaled):
            tensor = values if isinstance(values, Tensor) else torch.as_tensor(np.array(values, dtype=float))
            if variables:
                tensor, variables = _fitted(tensor, variables)
            values = Scaled(tensor if tensor.is_floating_point() else tensor.double())
        self.variables: Axes = variables
        self.numbers = values
        """The entries; an axis that they do not depend on may have length 1."""
        self._value: Callable[[], Tensor] = values.value

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.numbers.shape[len(self.variables) :]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*(variable.size for variable in self.variables), *self.batch_shape)

    @property
    def tensor(self) -> Tensor:
        """The entries, with axes in the order of `variables`, then the batch."""
        return _expand(self._value(), self.shape)

    def to_tensor(self, *variables: Variable | str) -> Tensor:
        """The entries, with these axes first and in this order."""
        order = axes.union(self.resolve(variables), self.variables)
        return axes.arrange(self.tensor, self.variables, order, len(self.batch_shape))

    def resolve(self, wanted: Iterable[Variable | str]) -> Axes:
        return axes.resolve(wanted, self.variables, self.name)

    def with_numbers(self, numbers: Scaled) -> Self:
        """The same kind of table over the same variables, holding other numbers."""
        table = object.__new__(type(self))
        vars(table).update(vars(self), numbers=numbers, _value=numbers.value, _factors=None)
        return table

    def plain(self) -> Table:
        """The same entries as ordinary floats, which are quicker to sum but can underflow."""
        return Table(Scaled(self._value()), *self.variables)

    def to(self, *destination: Any) -> Table:
        """A copy with another dtype or device, as `Tensor.to`."""
        return Table(self.numbers.map(lambda tensor: tensor.to(*destination)), *self.variables)

    def at(self, /, **where: Any) -> Table:
        """Pick entries. Each variable takes a label, a tensor of positions, or a variable or lookup of labels."""
        numbers, variables = indexing.select(self.numbers, self.variables, where, self.name)
        return Table(numbers, *variables)

    def take(self, positions: Mapping[Variable, Positions]) -> Table:
        """Pick entries by positions that are known to be valid."""
        numbers, variables = indexing.gather(self.numbers, self.variables, positions)
        return Table(numbers, *variables)

    def sum(self, *variables: Variable | str) -> Table:
        """Sum out these variables."""
        if not (summed := self.resolve(variables)):
            return self
        axes.require_room(self.variables)
        numbers, dims = self._spread_over(summed)
        return Table(numbers.sum(dims).map(lambda tensor: tensor.squeeze(dims)), *axes.without(self.variables, summed))

    def normalize(self, *variables: Variable | str, name: str = "P") -> Conditional:
        """The distribution over these variables, given the others, in proportion to the entries."""
        from rsa_pyro.core.conditional import Conditional

        return Conditional(self.require_weights(f"{name}'s weights"), self.resolve(variables), name)

    def _spread_over(self, reduced: Axes) -> tuple[Scaled, tuple[int, ...]]:
        """The numbers at full length on these axes and zero in their padding, and where the axes lie."""
        for variable in self.variables:
            if variable.within is not None and variable.within in reduced and variable not in reduced:
                raise ModelError(
                    f"{self.name}: the values of {variable.name!r} differ with its context, so that context cannot "
                    f"be summed out or inferred alone. Sum out {variable.name!r} too, or make it an ordinary variable."
                )
        numbers, names = self.numbers, [variable.name for variable in self.variables]
        dims, shape = tuple([names.index(variable.name) for variable in reduced]), [1] * numbers.like.ndim
        for dim, variable in zip(dims, reduced, strict=True):
            shape[dim] = variable.size
            if variable.is_padded:
                numbers = numbers.with_mantissa(self._padded_with(0, numbers.mantissa, (variable,)))
        return numbers.spread(tuple(shape)), dims

    def _padded_with(self, filler: float, tensor: Tensor, variables: Axes | None = None) -> Tensor:
        """A tensor laid out as this table, with `filler` in the padding, where arithmetic may have left anything."""
        for variable in variables or self.variables:
            if variable.is_padded:
                present = torch.as_tensor(variable.counts > 0, device=tensor.device)
                present = axes.arrange(present, variable.lookup.variables, self.variables, len(self.batch_shape))
                tensor = torch.where(present, tensor, filler)
        return tensor

    def log(self) -> LogTable:
        from rsa_pyro.core.utility import LogTable

        return LogTable.of(self)

    def exp(self) -> Table:
        return Table(scaled.exp(self._value()), *self.variables)

    def apply(self, function: Callable[[Tensor], Tensor]) -> Table:
        """Apply an elementwise torch function, such as `torch.sigmoid`."""
        return Table(Scaled(function(self._value())), *self.variables)

    def tempered(self, exponent: Any) -> Table:
        """Weights raised to a power without underflow. A zero stays zero, even to the power 0."""
        if isinstance(exponent, Real):
            return Table(self.numbers.tempered(float(exponent)), *self.variables)
        return self._combine(exponent, lambda base, power: base.tempered(power.value()))

    def require(self, holds: Tensor, explain: Callable[[str], str]) -> None:
        """Raise a `ModelError` unless `holds`, laid out as this table; `explain` gets the first bad entry in words."""

        holds = self._padded_with(True, holds)
        require(holds, lambda: ModelError(explain(self._first_failure(holds))))

    def _first_failure(self, holds: Tensor) -> str:
        if not self.variables or torch.func.debug_unwrap(holds) is not holds:  # Under vmap no entry can be named.
            return ""
        return f" at {axes.describe(self.variables, (~holds).nonzero()[0].tolist())}"

    def require_weights(self, what: str) -> Table:
        """Check that every entry is finite and 0 or more, and return the table with nothing in its padding."""
        padded = any(variable.is_padded for variable in self.variables)
        table = Table(self.numbers.map(lambda t: self._padded_with(0, t)), *self.variables) if padded else self
        mantissa, scale = table.numbers.mantissa, table.numbers.scale

        def error() -> ModelError:
            holds = (mantissa >= 0) & (mantissa < math.inf)
            at = self._first_failure(holds if scale is None else holds & (scale < math.inf))
            return ModelError(
                f"{what}: the entry{at} is negative, infinite or NaN. Weights must be finite and 0 or more."
            )

        if not table.numbers.binary:
            require((mantissa.amin() >= 0) & (mantissa.amax() < math.inf), error)
        if scale is not None:
            require(scale.amax() < math.inf, error)
        return table

    def _combine(self, other: Any, operation: Callable[[Scaled, Scaled], Scaled]) -> Table:
        if (other := self._operand(other)) is None:
            return NotImplemented
        variables, (first, second) = align(self, other)
        return Table(operation(first, second), *variables)

    def _operand(self, other: Any) -> Table | None:
        if isinstance(other, Table):
            return other
        if isinstance(other, Real):
            return Table(Scaled(self.numbers.like.new_full((), float(other))))
        if isinstance(other, list | tuple | dict | np.ndarray):
            raise ModelError(
                f"{self.name}: a {type(other).__name__} has no named axes. Use tabulate(values, variable)."
            )
        if isinstance(other, Tensor):
            return Table(other)
        return other.table if isinstance(other, Variable) else None

    def __mul__(self, other: Any) -> Table:
        return self._combine(other, factored.times)

    def __add__(self, other: Any) -> Table:
        return self._combine(other, Scaled.plus)

    def __rmul__(self, other: Any) -> Table:
        return Table.__mul__(self, other)

    __radd__ = __add__

    def __neg__(self) -> Table:
        return Table(Scaled(-self.numbers.mantissa, self.numbers.scale), *self.variables)

    def __sub__(self, other: Any) -> Table:
        return self._combine(other, lambda first, second: Scaled(first.value() - second.value()))

    def __rsub__(self, other: Any) -> Table:
        return self._combine(other, lambda first, second: Scaled(second.value() - first.value()))

    def __truediv__(self, other: Any) -> Table:
        if (divisor := self._operand(other)) is None:
            return NotImplemented
        # 0 / 0 in the padding would reach every gradient.
        numbers = divisor.numbers.with_mantissa(divisor._padded_with(1, divisor.numbers.mantissa))
        return self._combine(Table(numbers, *divisor.variables), Scaled.over)

    def __rtruediv__(self, other: Any) -> Table:
        return NotImplemented if (dividend := self._operand(other)) is None else dividend / self

    def _compare(self, other: Any, relation: Callable[[Tensor, Tensor], Tensor]) -> Table:
        def truth(first: Scaled, second: Scaled) -> Scaled:
            return Scaled(relation(first.value(), second.value()).to(first.mantissa.dtype), binary=True)

        return self._combine(other, truth)

    def __eq__(self, other: Any) -> Any:
        return self._compare(other, operator.eq)

    def __ne__(self, other: Any) -> Any:
        return self._compare(other, operator.ne)

    __hash__ = object.__hash__

    def __lt__(self, other: Any) -> Table:
        return self._compare(other, operator.lt)

    def __le__(self, other: Any) -> Table:
        return self._compare(other, operator.le)

    def __gt__(self, other: Any) -> Table:
        return self._compare(other, operator.gt)

    def __ge__(self, other: Any) -> Table:
        return self._compare(other, operator.ge)

    def __pow__(self, exponent: Any) -> Table:
        if isinstance(exponent, int) and exponent > 0:
            if exponent <= 2:
                return self if exponent == 1 else Table.__mul__(self, self)
            mantissa = self.numbers.mantissa
            sign = Table(Scaled(torch.where(mantissa < 0, -1, torch.ones_like(mantissa))), *self.variables)
            magnitude = (self * sign).tempered(exponent)
            return magnitude * sign if exponent % 2 else magnitude
        if isinstance(exponent, Real) and exponent < 0:
            return 1 / self**-exponent
        return self.require_weights(f"{self.name}, raised to a power").tempered(exponent)

    def __float__(self) -> float:
        if math.prod(self.shape) != 1:
            over = axes.names(self.variables) or "a batch"
            raise ModelError(f"{self.name} is not one number: it varies over {over}. Pick an entry with .at(...).")
        return float(self.tensor.detach())

    def __bool__(self) -> bool:
        raise ModelError("A table is neither true nor false. For 'and', multiply meanings; for 'not', use 1 - meaning.")


def align(*tables: Table, owner: str = "") -> tuple[Axes, list[Scaled]]:
    """The tables' numbers on common axes, with one dtype and device."""
    variables = axes.union(*[table.variables for table in tables], owner=owner)
    numbers = [table.numbers for table in tables]
    likes = [each.like for each in numbers]
    batch_ndim = max([like.ndim - len(table.variables) for like, table in zip(likes, tables, strict=True)])
    axes.require_room(variables, _batch_size(tables) if batch_ndim else 1, owner)
    if len({(like.dtype, like.device) for like in likes}) > 1:
        # A bare parameter takes the precision of the table that it meets.
        leading = [table for table in tables if table.variables] or tables
        dtype = max((table.numbers.like.dtype for table in leading), key=lambda dtype: dtype.itemsize)
        device = max((like.device for like in likes), key=lambda device: device.type != "cpu")
        numbers = [each.map(lambda tensor: tensor.to(device, dtype)) for each in numbers]
    for at, table in enumerate(tables):
        if likes[at].ndim < len(variables) + batch_ndim or table.variables != variables:
            numbers[at] = numbers[at].map(axes.arrangement(table.variables, variables, batch_ndim))
    return variables, numbers


def _batch_size(tables: tuple[Table, ...]) -> int:
    shapes = [table.batch_shape for table in tables]
    try:
        return math.prod(np.broadcast_shapes(*shapes))
    except ValueError:
        raise ModelError(
            f"Batches of shapes {' and '.join(map(str, shapes))} do not broadcast. A bare tensor counts as a batch; "
            "if it holds one number for each value of a variable, use tabulate(tensor, variable)."
        ) from None


def as_table(value: Any) -> Table:
    """A number, tensor, numeric variable or table, as a table."""
    if isinstance(value, Table):
        return value
    if isinstance(value, Variable):
        return value.table
    if isinstance(value, Tensor):
        return Table(value)
    if isinstance(value, Real):
        return Table(Scaled(torch.full((), float(value), dtype=torch.float64)))
    raise ModelError(f"Expected a number, a tensor or a table, not {value!r}. Use tabulate(values, variable).")


def _fitted(tensor: Tensor, variables: Axes) -> tuple[Tensor, Axes]:
    """Check a tensor against its variables, and add an axis for each context that they lie within."""
    sizes = tuple(variable.size for variable in axes.as_axes(variables))
    if tensor.shape[: len(sizes)] != sizes:
        raise ModelError(f"A table over ({axes.names(variables)}) needs the shape {sizes}, not {tuple(tensor.shape)}.")
    complete = axes.with_contexts(variables)
    return axes.arrange(tensor, variables, complete, tensor.ndim - len(variables)), complete


def _expand(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    return tensor if tensor.shape == shape else tensor.expand(shape)
