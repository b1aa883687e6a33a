"""Conditional distributions: what priors and agents are, and how they are queried."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

import numpy as np
import pyro
import torch
from torch import Tensor

from rsa_pyro.core import axes, factored, indexing
from rsa_pyro.core.axes import Axes
from rsa_pyro.core.checks import require
from rsa_pyro.core.distribution import Choice
from rsa_pyro.core.scaled import Scaled
from rsa_pyro.core.table import Table, as_table
from rsa_pyro.core.utility import LogTable
from rsa_pyro.core.variable import ABSENT, Lookup, Variable, as_label, quote
from rsa_pyro.errors import ModelError


class Conditional(Table):
    """A table that sums to 1 over the variables `over`, for each value of the others.

    An input that leaves no option has an all-zero row. Calling a conditional makes a Pyro sample site.
    """

    utterance: Variable | None = None
    """What an agent says or hears."""
    topic: Axes = ()
    """What a speaker means to convey, and so what its listener needs a prior for."""
    depth = 0
    _fixed: tuple[str, ...] = ()
    """What `given` has fixed, in words."""
    _has_dead_rows = True
    """False if every input is known to leave an option."""
    _factors: Table | None = None
    """The product that a joint distribution was normalised from, so that the order of multiplying cannot matter."""

    def __init__(self, weights: Table, over: Axes, name: str, *, normalized: bool = False) -> None:
        if not over:
            raise ModelError(f"{name} must be a distribution over at least one variable. Name one.")
        self.name, self.over = name, over
        if normalized:
            super().__init__(weights.numbers, *weights.variables)
            return
        axes.require_room(weights.variables, owner=name)
        numbers, dims = weights._spread_over(over)
        numbers, value = numbers.normalized(dims)
        super().__init__(numbers, *weights.variables)
        self._value = value

    @staticmethod
    def of_weights(weights: Table, over: Axes, explain: Callable[[str], str] | None) -> Conditional:
        """A prior. `explain` words the error for a row of zeros, and is None if there can be no such row."""
        result = Conditional(weights, over, "P")
        if explain:
            result.require_options(explain)
        result._has_dead_rows = False
        return result

    @property
    def conditions(self) -> Axes:
        """The variables to the right of the bar."""
        return axes.without(self.variables, self.over)

    @property
    def heading(self) -> str:
        given = ", ".join([*self._fixed, *(variable.name for variable in self.conditions)])
        return f"{self.name}({axes.names(self.over)}{f' | {given}' if given else ''})"

    def with_probabilities(self, table: Table) -> Conditional:
        """An agent with this one's name and roles, but other probabilities. They are taken to be normalised."""
        return self._derive(table, self.over, normalized=True)

    def _derive(self, table: Table, over: Axes, *, normalized: bool) -> Conditional:
        by_name = {variable.name: variable for variable in table.variables}
        over = tuple(by_name[variable.name] for variable in over if variable.name in by_name)
        derived = Conditional(table, over, self.name, normalized=normalized)
        derived.utterance = by_name.get(self.utterance.name) if self.utterance else None
        derived.topic = tuple(by_name[variable.name] for variable in self.topic if variable.name in by_name)
        derived.depth, derived._fixed = self.depth, self._fixed
        return derived

    def _own(self, wanted: tuple[Variable | str, ...]) -> Axes:
        variables = self.resolve(wanted)
        for variable in axes.without(variables, self.over):
            raise ModelError(
                f"{self.name} is given {variable.name!r}; it is a distribution over {axes.names(self.over)}. "
                f"Fix it with .given({variable.name}=...), or put it in the listener's prior to have it inferred."
            )
        return variables

    def given(self, /, *variables: Variable | str, **labels: Any) -> Conditional:
        """Condition on labels, and on whole variables, which stay as axes. What was inferred is renormalised."""
        known = self.resolve([*variables, *labels])
        over = axes.without(self.over, known)
        if not over:
            raise ModelError(f"{self.name}: that leaves nothing uncertain. For one probability, use .prob(...).")
        result = self._derive(self.at(**labels), over, normalized=over == self.over)
        if labels:
            simple = {n: label for n, label in labels.items() if not isinstance(label, Tensor | Variable | Lookup)}
            result._fixed += tuple(f"{name} = {quote(as_label(label))}" for name, label in simple.items())
            at = f" at {', '.join(result._fixed)}" if result._fixed else ""
            require(result.numbers.any(), lambda: ModelError(self._no_option(at)))
        return result

    def _no_option(self, at: str) -> str:
        return (
            f"{self.name} has no answer{at}: every value of {axes.names(self.over)} is impossible there. "
            "Check that the meaning is true of something that the prior allows."
        )

    def marginal(self, *variables: Variable | str) -> Conditional:
        """The distribution of these variables alone, given what it was given before."""
        kept = self._own(variables)
        if kept == self.over:
            return self
        return self._derive(self.sum(*axes.without(self.over, kept)), kept, normalized=True)

    def prob(self, /, **labels: Any) -> Tensor:
        """One probability, such as `listener.prob(price=30, word="expensive")`. Unnamed outcomes are summed out."""
        named = self.resolve(labels)
        for variable in axes.without(self.conditions, named):
            raise ModelError(f"{self.name} depends on {variable.name!r}. Add {variable.name}=... to the question.")
        outcome = {variable.name: labels.pop(variable.name) for variable in named if variable in self.over}
        if not outcome:
            raise ModelError(
                f"{self.name} is over {axes.names(self.over)}. Add {self.over[0].name}=... to the question."
            )
        return self.given(**labels).marginal(*outcome).at(**outcome).tensor

    @overload
    def expect(self, values: LogTable) -> LogTable: ...
    @overload
    def expect(self, values: Table | Variable) -> Table: ...
    def expect(self, values: LogTable | Table | Variable) -> LogTable | Table:
        """The expectation of a table, for use in a utility. Impossible outcomes add 0, even against log 0."""
        weighted = values * self if isinstance(values, LogTable) else Table.__mul__(as_table(values), self)
        return weighted.sum(*self.over)

    def entropy(self) -> Table:
        return -self.expect(self.log()).plain()

    def kl(self, other: Conditional) -> LogTable:
        """The Kullback-Leibler divergence from this distribution to another; negate it for a utility."""
        return -self.expect(other.log()) - self.entropy()

    def mean(self, variable: Variable | str | None = None) -> Table:
        """The mean of a numeric variable."""
        (numeric,) = self._own((variable,)) if variable else self._single("mean")
        self.require_options(self._no_option)
        return self.expect(numeric)

    def most_likely(self, *variables: Variable | str) -> Any:
        """The likeliest value of these variables (a tuple for several), once every condition is fixed.

        Of tied values, the first is returned.
        """
        marginal = self.marginal(*variables) if variables else self
        if self.conditions or self.batch_shape:
            free = axes.names(self.conditions) or "a batch of parameters"
            raise ModelError(f"{self.name} still depends on {free}. Fix that with .given(...) first.")
        self.require_options(self._no_option)
        return marginal.labels(marginal.to_tensor(*marginal.over).argmax())

    def _single(self, query: str) -> Axes:
        if len(self.over) > 1:
            raise ModelError(f"{self.name} is over {axes.names(self.over)}. Say which one's {query} you want.")
        return self.over

    def possible(self) -> Table:
        """1 for the inputs that leave an option, and 0 for the others."""
        total = Table(self.numbers.support(), *self.variables).sum(*self.over)
        return Table(Scaled(total.numbers.mantissa.sign(), binary=True), *total.variables)

    def require_options(self, explain: Callable[[str], str]) -> None:
        possible = self.possible()
        possible.require(possible.tensor > 0, explain)

    def require_weights(self, what: str) -> Table:
        return self

    def __mul__(self, other: Any) -> Table:
        """The product of distributions over different variables is their joint distribution.

        An input that leaves the other factor no option is ruled out, and the rest is renormalised.
        """
        if not isinstance(other, Conditional) or set(self.over) & set(other.over):
            return super().__mul__(other)
        later = [a for a, b in ((self, other), (other, self)) if set(b.over) & set(a.variables)]
        if len(later) == 2:
            return super().__mul__(other)  # Each is given the other, so the chain rule does not apply.
        first, second = (factor if factor._factors is None else factor._factors for factor in (self, other))
        product = first._combine(second, lambda one, two: factored.product(one, two) or one.times(two))
        leaks = first is not self or second is not other or any(factor._has_dead_rows for factor in later)
        joint = Conditional(product, (*self.over, *other.over), "P", normalized=not leaks)
        joint._factors = product if leaks else None
        joint._has_dead_rows = self._has_dead_rows or other._has_dead_rows
        return joint

    def to(self, *destination: Any) -> Conditional:
        return self.with_probabilities(super().to(*destination))

    def distribution(self, /, **given: Any) -> Choice:
        """The Pyro distribution over `over`. A condition takes a label, a list of labels or a tensor of positions."""
        self.resolve(given)
        for variable in self.over:
            if variable.name in given:
                raise ModelError(f"{self.name} chooses {variable.name!r}. Pass it as obs=, or use .given(...) first.")
        for variable in self.conditions:
            if variable.name not in given:
                raise ModelError(f"{self.name} depends on {variable.name!r}. Add {variable.name}=... to the call.")
        return Choice(
            self, {variable: self._positions(variable, given[variable.name], given) for variable in self.conditions}
        )

    def __call__(self, site: str, /, *, obs: Any = None, infer: Any = None, **given: Any) -> Tensor:
        """Sample or observe at a Pyro site. The value is a tensor of positions, which `labels` turns back."""
        choice = self.distribution(**given)
        if obs is not None and not isinstance(obs, Tensor):
            if len(self.over) > 1:
                raise ModelError(f"{self.name} is over {axes.names(self.over)}. Take a .marginal(...) to observe one.")
            obs = self._positions(self.over[0], obs, given)
        return pyro.sample(site, choice, obs=obs, infer=infer)

    def _positions(self, variable: Variable, labels: Any, given: dict[str, Any]) -> Tensor:
        if isinstance(labels, Tensor):
            return indexing.checked_positions(variable, labels, self.name)
        if isinstance(labels, list):
            labels = np.fromiter(labels, dtype=object)
        elif hasattr(labels, "__array__"):
            labels = np.asarray(labels, dtype=object)
        else:
            labels = np.fromiter([labels], dtype=object).reshape(())
        within = variable.within
        contexts = self._positions(within, given[within.name], given).cpu().numpy() if within else 0

        def index(label: Any, context: int) -> int:
            if (position := variable.index(label, context, self.name)) == ABSENT and within:
                raise ModelError(f"{self.name}: {within.name} {within.values[context]!r} has no {label!r}.")
            return position

        positions = np.asarray(np.frompyfunc(index, 2, 1)(labels, contexts), dtype=np.int64)
        return torch.as_tensor(positions, device=self.numbers.like.device)

    def split(self, value: Tensor) -> dict[str, Tensor]:
        """A sampled value as one tensor of positions for each variable, ready to pass to another agent."""
        return {variable.name: part for variable, part in Choice.unravel(self.over, value).items()}

    def labels(self, value: Tensor, /, **contexts: Any) -> Any:
        """The labels that a sampled value stands for, as nested lists; tuples if there are several variables."""
        columns = []
        for variable, positions in Choice.unravel(self.over, value).items():
            index = [positions]
            if within := variable.within:
                if within.name not in contexts:
                    raise ModelError(f"The labels of {variable.name!r} vary. Add {within.name}=... to the call.")
                index.append(self._positions(within, contexts[within.name], contexts))
            # The leading axis keeps a single tuple label from being read as several.
            columns.append(variable.lookup.labels[tuple(part.cpu().numpy()[None] for part in index)])
        joined = columns[0] if len(columns) == 1 else np.frompyfunc(lambda *row: row, len(columns), 1)(*columns)
        return joined.tolist()[0]
