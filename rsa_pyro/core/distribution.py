"""The Pyro distribution of an agent's choice."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor

from rsa_pyro.core import axes
from rsa_pyro.core.axes import Axes, Positions
from rsa_pyro.core.checks import require
from rsa_pyro.core.indexing import checked_positions
from rsa_pyro.core.variable import Variable
from rsa_pyro.errors import ModelError

if TYPE_CHECKING:
    from rsa_pyro.core.conditional import Conditional

_MOST_OPTIONS_AT_ONCE = 16


class Choice(TorchDistribution):
    """A categorical distribution over rows of a table that is normalised once, however many draws it serves.

    Values are positions, flattened if the agent chooses several variables. An impossible value scores −∞, and so
    does every value in a row with no option, which lets enumeration pass through such rows.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    has_enumerate_support = True

    def __init__(self, agent: Conditional, given: Mapping[Variable, Tensor], batch_shape: Sequence[int] = ()) -> None:
        self.agent, self.given = agent, given
        self.options = math.prod(variable.size for variable in agent.over)
        shapes = [batch_shape, agent.batch_shape, *(positions.shape for positions in given.values())]
        super().__init__(torch.Size(np.broadcast_shapes(*shapes)), validate_args=False)

    @staticmethod
    def unravel(variables: Axes, value: Tensor) -> dict[Variable, Tensor]:
        parts = []
        for variable in reversed(variables[1:]):
            parts.append(value % variable.size)
            value = value // variable.size
        return dict(zip(variables, [value, *reversed(parts)], strict=True))

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self.options - 1)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        return Choice(self.agent, self.given, batch_shape)

    def _flat(self, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The probabilities as (option, row, *batch), and the row of each draw of that shape as (draw, *batch)."""
        agent = self.agent
        table = agent.to_tensor(*agent.over, *agent.conditions)
        own = agent.batch_shape
        while own[:1] == (1,):
            own = own[1:]
        batch = tuple(shape[len(shape) - len(own) :])
        row = None
        for variable in agent.conditions:
            positions = self.given[variable].to(table.device)
            row = positions if row is None else row * variable.size + positions
        row = table.new_zeros((), dtype=torch.int64) if row is None else row
        rows = math.prod(variable.size for variable in agent.conditions)
        table = table.reshape(self.options, rows, *own).expand(-1, -1, *batch)
        return table, row.expand(shape).reshape(-1, *batch)

    def attempt(self, sample_shape: Any = ()) -> tuple[Tensor, Tensor]:
        """A sample, and where there was any option to choose. Elsewhere the sample is 0."""
        shape = self._extended_shape(torch.Size(sample_shape))
        table, row = self._flat(shape)
        value, possible = _draw(table.detach(), row)
        return value.reshape(shape), possible.reshape(shape)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        value, possible = self.attempt(sample_shape)
        require(
            possible,
            lambda: ModelError(
                f"{self.agent.name} cannot choose: for one of its inputs every value of {axes.names(self.agent.over)} "
                "is impossible. Check that the meaning is true of something that the prior allows."
            ),
        )
        return value

    def prob(self, value: Tensor, change: Callable[[Tensor], Tensor] = lambda table: table) -> Tensor:
        """The probability of a valid value. Unlike `log_prob`, it has its true gradient where it is 0.

        `change` is applied to the probabilities elementwise, before they are looked up.
        """
        shape = np.broadcast_shapes(value.shape, self.batch_shape)
        table, row = self._flat(shape)
        entry = value.expand(shape).reshape(row.shape) * table.shape[1] + row
        return change(table).flatten(0, 1).gather(0, entry).reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        chosen = self.unravel(self.agent.over, value.long())
        first = self.agent.over[0]
        checked_positions(first, chosen[first], self.agent.name)
        entries = self.agent.take({variable: Positions((), at) for variable, at in {**self.given, **chosen}.items()})
        log_prob = entries.numbers.log()
        return log_prob.expand(np.broadcast_shapes(log_prob.shape, self.batch_shape))

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = torch.arange(self.options, device=self.agent.numbers.like.device)
        values = values.reshape(-1, *[1] * len(self.batch_shape))
        return values.expand(-1, *self.batch_shape) if expand else values


def _draw(weights: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
    """An option from each `row` (draw, *batch) of `weights` (option, row, *batch), and whether it had any."""
    options, rows, *batch = weights.shape
    if options > _MOST_OPTIONS_AT_ONCE:
        # Choosing a group of options, and then within it, reads about 2√n weights a draw.
        width = math.isqrt(options)
        if padding := -options % width:
            weights = torch.cat([weights, weights.new_zeros(padding, rows, *batch)])
        groups = weights.unflatten(0, (-1, width))
        group, possible = _draw(groups.sum(1), row)
        within, _ = _draw(groups.transpose(0, 1).flatten(1, 2), group * rows + row)
        return group * width + within, possible

    index = row.expand(options, *row.shape)
    bounds = weights.cumsum(0).gather(1, index) if rows < len(row) else weights.gather(1, index).cumsum(0)
    # In (0, total], so that neither end can land on an option of probability 0.
    threshold = (1 - torch.rand(row.shape, dtype=bounds.dtype, device=bounds.device)) * bounds[-1]
    return (bounds[:-1] < threshold).to(bounds.dtype).sum(0).long(), bounds[-1] > 0
