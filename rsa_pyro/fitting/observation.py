"""`observe`: the Pyro statement that scores a table of trials against a model's prediction."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyro
import torch
from pyro.distributions import Unit
from pyro.poutine import Trace
from torch import Tensor

from rsa_pyro.core import Conditional, Table, Variable, axes, uniform
from rsa_pyro.core.axes import Positions
from rsa_pyro.core.scaled import Scaled
from rsa_pyro.core.table import as_table
from rsa_pyro.core.tabulation import broadcast
from rsa_pyro.data.table import find_column
from rsa_pyro.errors import ModelError
from rsa_pyro.fitting.labels import distinct
from rsa_pyro.fitting.likelihoods import Choice, Likelihood, Numeric, lapsing
from rsa_pyro.fitting.responses import Layout, Responses, read_responses

OBSERVATION = "rsa_observation"


@dataclass
class Reading:
    """How `observe` reads tables during one job. It keeps what it has read, which no parameter affects."""

    select: Callable[[str, pd.DataFrame], pd.DataFrame] = lambda site, frame: frame
    by: Sequence[str] = ()
    """Columns that split conditions, in the tables that have them."""
    answered: bool = True
    designs: dict[str, Design | None] = field(default_factory=dict)
    seen: list[pd.DataFrame] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _reading.set(self)
        try:
            yield
        finally:
            _reading.reset(token)


_reading: ContextVar[Reading | None] = ContextVar("reading", default=None)


def note(text: str) -> None:
    """Tell the user something about their data. It is shown with the fit and in its report."""
    if (reading := _reading.get()) is not None and text not in reading.notes:
        reading.notes.append(text)


class Index:
    """A list of conditions, at which tables are looked up."""

    def __init__(self, positions: Mapping[Variable, np.ndarray], size: int) -> None:
        self.axis = Variable("(entry)", range(size))
        self.positions = {v: Positions((self.axis,), torch.as_tensor(at)) for v, at in positions.items()}

    def take(self, table: Table) -> Table:
        positions = {variable: at for variable, at in self.positions.items() if variable in table.variables}
        return broadcast(table.take(positions) if positions else table, (self.axis,))


class Design:
    """Responses, with the indices and statistics that scoring them needs."""

    def __init__(self, responses: Responses, *, answered: bool) -> None:
        self.responses = responses
        likelihood, option = responses.layout.likelihood, responses.layout.option
        of_cell, n_conditions = responses.condition_of_cell, len(responses.labels)
        self.conditions = Index(responses.positions, n_conditions)
        self.present = ~pd.isna(responses.option_labels)
        self.counts = torch.as_tensor(responses.counts, dtype=torch.float64)
        at_cells = {variable: at[of_cell] for variable, at in responses.positions.items()}
        if isinstance(likelihood, Choice) and option:
            at_cells[option] = responses.values
        self.cells = Index(at_cells, len(of_cell))
        if answered and isinstance(likelihood, Numeric):
            statistics = likelihood.statistics(responses.values, self.present[:, of_cell])
            self.statistics = torch.as_tensor(statistics, dtype=torch.float64)
            self.trials = torch.as_tensor(responses.trials_per_condition, dtype=torch.float64)
            totals = self.statistics.new_zeros(*statistics.shape[:-1], n_conditions)
            self.mean_statistics = totals.index_add(-1, torch.as_tensor(of_cell), self.statistics * self.counts)
            self.mean_statistics /= self.trials
        if (groups := responses.group_of_condition) is not None:
            _, example = distinct(groups, size=n_conditions)
            self.groups = Index({variable: at[example] for variable, at in responses.positions.items()}, len(example))
            self.group_of_condition, self.group_of_cell = torch.as_tensor(groups), torch.as_tensor(groups[of_cell])


@dataclass
class Observation:
    """One run's prediction for one table. Its tensors have the model's batch dimensions first."""

    design: Design
    likelihood: Likelihood
    source: Table
    prediction: Table
    latent: Conditional | None
    lapse: Any

    def _tensor(self, table: Table, *order: Variable | None) -> Tensor:
        """The entries, shaped (*batch, *order), with length 1 on an axis that is None or that the table lacks."""
        by_name = {variable.name: variable for variable in table.variables}
        own = [by_name.get(variable.name) if variable else None for variable in order]
        tensor = table.to_tensor(*(variable for variable in own if variable))
        tensor = tensor.reshape([*(variable.size if variable else 1 for variable in own), *table.batch_shape])
        return tensor.movedim(list(range(len(order))), list(range(-len(order), 0))) if table.batch_shape else tensor

    @property
    def _hidden(self) -> Variable | None:
        return self.latent.over[0] if self.latent is not None else None

    def values(self, index: Index) -> dict[str, Tensor]:
        """The prediction and the likelihood's parameters, shaped (latent, option, entry) with 1 for a missing axis."""
        tables = {"prediction": self.prediction, **self.likelihood.parameters}
        order = self._hidden, self.design.responses.layout.option, index.axis
        return {name: self._tensor(index.take(table), *order) for name, table in tables.items()}

    def _terms(self, likelihood: Numeric) -> Mapping[str, Tensor]:
        present = torch.as_tensor(self.design.present, device=self._device)
        return likelihood.terms(self.values(self.design.conditions), present)

    def _cell_log_prob(self) -> Tensor:
        cells = self.design.cells
        if isinstance(self.likelihood, Numeric):
            of_cell = torch.as_tensor(self.design.responses.condition_of_cell, device=self._device)
            terms = {name: term.index_select(-1, of_cell) for name, term in self._terms(self.likelihood).items()}
            return self.likelihood.log_prob(terms, self.design.statistics.to(self._device))
        if self.lapse is not None and isinstance(self.source, Conditional) and type(self.likelihood) is Choice:
            # The same as picking from the prediction, but guesses are added to the observed responses alone.
            parts = self.source, uniform(*self.source.over), as_table(self.lapse)
            picked = lapsing(*map(cells.take, parts))
        else:
            picked = cells.take(self.prediction)
        return self._tensor(Table(Scaled(picked.numbers.log()), *picked.variables), self._hidden, cells.axis)

    @property
    def _device(self) -> torch.device:
        return self.prediction.numbers.mantissa.device

    def _totals(self) -> tuple[Tensor, bool]:
        """Log probabilities times counts, shaped (latent, entry), and whether the entries are conditions or cells."""
        design, device = self.design, self._device
        if isinstance(self.likelihood, Numeric) and self.likelihood.additive:
            each = self.likelihood.log_prob(self._terms(self.likelihood), design.mean_statistics.to(device))
            return each * design.trials.to(device), True
        return self._cell_log_prob() * design.counts.to(device), False

    def latent_prior(self) -> Tensor:
        """Shaped (latent, group)."""
        assert self.latent is not None
        return self._tensor(self.design.groups.take(self.latent), self._hidden, self.design.groups.axis)

    def latent_joint(self) -> Table:
        """For each group and value of the latent, its prior times the probability of the group's responses."""
        assert self.latent is not None
        design, prior = self.design, self.design.groups.take(self.latent)
        totals, by_condition = self._totals()
        groups = (design.group_of_condition if by_condition else design.group_of_cell).to(self._device)
        totals = totals.new_zeros(*totals.shape[:-1], design.groups.axis.size).index_add(-1, groups, totals)
        hidden = next(variable for variable in prior.variables if variable != design.groups.axis)
        totals = totals.expand(*totals.shape[:-2], hidden.size, -1).movedim((-2, -1), (0, 1))
        return Table(totals, hidden, design.groups.axis).exp() * prior

    def pointwise(self) -> Tensor:
        """The log likelihood of one trial of each cell or, with a latent, of each whole group."""
        if self._hidden is None:
            return self._cell_log_prob()[..., 0, :]
        evidence = self.latent_joint().sum(self._hidden.name)
        return evidence.numbers.log().movedim(0, -1)

    def total(self) -> Tensor:
        return (self._totals()[0][..., 0, :] if self.latent is None else self.pointwise()).sum(-1)

    def has_answer(self) -> Tensor:
        """Whether the agent has any option in each condition, for each value of the latent that is possible."""
        conditions = self.design.conditions
        if not isinstance(self.source, Conditional):
            return torch.ones(conditions.axis.size, dtype=torch.bool)
        stuck = 1 - self.source.possible()
        stuck = stuck if self.latent is None else self.latent.expect(stuck)
        return conditions.take(stuck).tensor == 0


def observe(
    name: str,
    prediction: Table,
    trials: pd.DataFrame,
    likelihood: Likelihood | None = None,
    *,
    lapse: Any = None,
    columns: Mapping[str, str] | None = None,
    trial: str | Sequence[str] = (),
    latent: Conditional | None = None,
    per: str | Sequence[str] = (),
    skip_empty: bool = False,
) -> None:
    """Score `trials` against a prediction, as one Pyro factor. Columns are matched with variables by name.

    Args:
        name: the site's name.
        prediction: an agent, or for `YesNo`, `Slider` and `Likert` a table of probabilities.
        trials: a column for each variable that the prediction depends on, one for the response, and optionally
            `count`. A choice may stand in a column named after its variable, and any response in `response`.
        likelihood: the kind of response; forced choice by default.
        lapse: the share of trials on which people guess.
        columns: the table's own name for a variable, or for "response" or "count".
        trial: for bets and sliders with a row for each option, the columns that identify a trial. By default,
            `participant` and `trial`.
        latent: a distribution over a variable that the prediction depends on. One value is shared by all trials
            with the same conditions of `latent` and the same `per` columns, and is summed out.
        per: see `latent`.
        skip_empty: leave out trials with no response, such as timeouts, and count them in the fit's notes.
    """
    if not isinstance(trials, pd.DataFrame):
        raise ModelError(f"{name}: the trials must be a DataFrame, not a {type(trials).__name__}. Use read_table.")
    likelihood = likelihood or Choice()
    if not isinstance(likelihood, Likelihood):
        raise ModelError(f"{name}: the likelihood must be an object such as YesNo() or Slider(noise), with brackets.")
    source = as_table(prediction)
    prediction, option = likelihood.prepare(source, lapse, name)
    reading = _reading.get() or Reading()
    if name not in reading.designs:
        reading.seen.append(trials)
        hidden, group = _sharing(name, prediction, latent, _names(per))
        tables = [prediction, *likelihood.parameters.values(), *([] if latent is None else [latent])]
        if option and any(option in table.variables for table in likelihood.parameters.values()):
            raise ModelError(f"{name}: the likelihood's parameters cannot vary with the response, {option.name!r}.")
        given = tuple(v for v in axes.union(*(table.variables for table in tables)) if v not in (option, hidden))
        by = [column for column in reading.by if find_column(trials, column) is not None]
        layout = Layout(name, likelihood, given, option, dict(columns or {}), _names(trial), group, by, skip_empty)
        responses = read_responses(reading.select(name, trials), layout, note, answered=reading.answered)
        reading.designs[name] = None if responses is None else Design(responses, answered=reading.answered)
    if (design := reading.designs[name]) is not None:
        observation = Observation(design, likelihood, source, prediction, latent, lapse)
        factor = Unit(observation.total() if reading.answered else torch.zeros(()))
        pyro.sample(name, factor, obs=factor.sample(), infer={"is_auxiliary": True, OBSERVATION: observation})  # type: ignore[arg-type]


def observations(trace: Trace) -> dict[str, Observation]:
    """What `observe` left in a trace, by site."""
    sites: Mapping[str, Any] = trace.nodes
    return {
        name: site["infer"][OBSERVATION] for name, site in sites.items() if OBSERVATION in (site.get("infer") or {})
    }


def _names(columns: str | Sequence[str]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns)


def _sharing(
    site: str, prediction: Table, latent: Conditional | None, per: tuple[str, ...]
) -> tuple[Variable | None, tuple[str, ...] | None]:
    if latent is None:
        if per:
            raise ModelError(f"{site}: per= says who shares a latent. Pass latent= too.")
        return None, None
    if not isinstance(latent, Conditional) or len(latent.over) != 1:
        raise ModelError(f"{site}: the latent must be a distribution over one variable, such as prior(kind, weights).")
    axes.resolve(latent.over, prediction.variables, f"{site}: the prediction")
    return latent.over[0], tuple(dict.fromkeys([*(variable.name for variable in latent.conditions), *per]))
