"""The Pyro distribution of an agent's choice."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor

from rsa_pyro.core import axes
from rsa_pyro.core.axes import Axes, Positions
from rsa_pyro.core.checks import require
from rsa_pyro.core.indexing import checked_positions
from rsa_pyro.core.table import Table
from rsa_pyro.core.variable import Variable
from rsa_pyro.errors import ModelError

if TYPE_CHECKING:
    from rsa_pyro.core.conditional import Conditional


class Choice(TorchDistribution):
    """A categorical distribution over rows of a table that is normalised once, however many draws it serves.

    Values are positions, flattened if the agent chooses several variables. An impossible value scores −∞, and so
    does every value in a row with no option, which lets enumeration pass through such rows.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}  # type: ignore[misc]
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

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Choice:
        return Choice(self.agent, self.given, batch_shape)

    def _rows(self, table: Table, chosen: Mapping[Variable, Tensor]) -> Table:
        return table.take({variable: Positions((), at) for variable, at in {**self.given, **chosen}.items()})

    def sample(self, sample_shape: Any = ()) -> Tensor:
        agent = self.agent
        shape = self._extended_shape(torch.Size(sample_shape))
        option = Variable("(option)", range(self.options))
        cumulative = agent.to_tensor(*agent.over).detach().flatten(0, len(agent.over) - 1).cumsum(0)
        rows = self._rows(Table(cumulative, option, *agent.conditions), {})
        bounds = axes.arrange(rows.tensor, (option,), (option,), len(shape))
        require(
            bounds[-1] > 0,
            lambda: ModelError(
                f"{agent.name} cannot choose: for one of its inputs every value of {axes.names(agent.over)} is "
                "impossible. Check that the meaning is true of something that the prior allows."
            ),
        )
        # In (0, total], so that neither end can land on an option of probability 0.
        threshold = (1 - torch.rand(shape, dtype=bounds.dtype, device=bounds.device)) * bounds[-1]
        return (bounds[:-1] < threshold).sum(0)

    def log_prob(self, value: Tensor) -> Tensor:
        chosen = self.unravel(self.agent.over, value.long())
        first = self.agent.over[0]
        checked_positions(first, chosen[first], self.agent.name)
        log_prob = self._rows(self.agent, chosen).numbers.log()
        return log_prob.expand(np.broadcast_shapes(log_prob.shape, self.batch_shape))

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = torch.arange(self.options, device=self.agent.numbers.mantissa.device)
        values = values.reshape(-1, *[1] * len(self.batch_shape))
        return values.expand(-1, *self.batch_shape) if expand else values
