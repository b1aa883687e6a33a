"""Questions under discussion: the aspect of the state that a speaker cares to convey."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rsa_pyro.core import axes
from rsa_pyro.core.conditional import Conditional
from rsa_pyro.core.table import Table
from rsa_pyro.core.tabulation import broadcast, evaluate
from rsa_pyro.core.variable import Variable, as_label
from rsa_pyro.errors import ModelError


class Question(Variable):
    """A variable whose values are projections of the state; states with the same projection answer alike.

    `projections` maps each question's label to a function of some of `variables`, matched by argument name.
    """

    def __init__(self, name: str, projections: Mapping[Any, Callable[..., Any]], *variables: Variable) -> None:
        if not isinstance(projections, Mapping) or not all(map(callable, projections.values())):
            raise ModelError(f"The question {name!r} needs a mapping from each label to a function of the state.")
        super().__init__(name, list(projections))
        self.about = axes.with_contexts(axes.as_axes(variables))
        axes.require_room((self, *self.about), owner=f"The question {name!r}")
        self._answers = np.stack([self._answer_codes(label, project) for label, project in projections.items()])

    def _answer_codes(self, label: Any, project: Callable[..., Any]) -> np.ndarray:
        used, answers = evaluate(project, self.about, f"The question {label!r}")
        codes: dict[Any, int] = {}
        coded = np.array([codes.setdefault(as_label(answer), len(codes)) for answer in answers.flat])
        coded = coded.reshape(answers.shape).transpose(np.argsort([self.about.index(axis) for axis in used]).tolist())
        coded = coded.reshape([axis.size if axis in used else 1 for axis in self.about])
        return np.broadcast_to(coded, [axis.size for axis in self.about])

    def project(self, listener: Conditional) -> Table:
        """For each state and question, the probability that the listener gives to that state's answer."""
        states = listener.over
        if not set(self.about) & set(states):
            raise ModelError(
                f"The question {self.name!r} is about {axes.names(self.about)}, but {listener.name} infers "
                f"{axes.names(states)}. Build the question from those variables."
            )
        table = broadcast(listener, (*states, self, *axes.without(self.about, states)))
        shape, batch_ndim = table.shape, len(table.batch_shape)
        axes.require_room(table.variables, math.prod(table.batch_shape), f"The question {self.name!r}")
        answers = torch.as_tensor(self._answers, device=table.numbers.mantissa.device)
        cells = axes.arrange(answers, (self, *self.about), table.variables, batch_ndim)

        def flat(tensor: Tensor) -> Tensor:
            return tensor.expand(shape).flatten(0, len(states) - 1)

        def pooled(tensor: Tensor, how: str) -> Tensor:
            index, source = flat(cells), flat(tensor)
            empty = source.new_zeros((int(self._answers.max()) + 1, *source.shape[1:]))
            if how == "sum":
                return empty.scatter_add(0, index, source).gather(0, index).reshape(shape)
            return empty.scatter_reduce(0, index, source, how, include_self=False).gather(0, index).reshape(shape)

        result = Table(table.numbers.reduced(lambda t: pooled(t, "sum"), lambda t: pooled(t, "amax")), *table.variables)
        return Table(result.numbers.with_mantissa(result._padded_with(0, result.numbers.mantissa)), *table.variables)
