"""Turning functions, mappings, data frames and arrays into tables and priors."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rsa_pyro.core import axes
from rsa_pyro.core.axes import Axes
from rsa_pyro.core.conditional import Conditional
from rsa_pyro.core.scaled import Scaled
from rsa_pyro.core.table import Table
from rsa_pyro.core.variable import Variable
from rsa_pyro.errors import ModelError

Variables = Variable | Sequence[Variable]


def tabulate(source: Any, *variables: Variable, default: float | None = None, owner: str = "tabulate") -> Table:
    """A table over `variables`, from any of these:

    - a function of their values, whose arguments are matched by name, or else by position;
    - a mapping: nested, or keyed by tuples; the innermost level may be a set of the labels that get 1;
    - a Series, or a DataFrame: wide for two variables, or a column for each variable and one of numbers;
    - a list, array or tensor whose last dimensions are the variables'. Earlier ones are Pyro's batch dimensions.

    An entry that a mapping or data frame leaves out is an error, unless `default` fills it.
    """
    variables = as_axes(variables)
    axes.require_room(axes.with_contexts(variables), owner=owner)
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame | pd.Series):
        source = _frame_as_mapping(source, variables, owner)
    if isinstance(source, Mapping):
        return _from_mapping(source, variables, default, owner)
    if callable(source):
        used, results = evaluate(source, variables, owner)
        table = _from_entries(np.where(_padding(used), 0, results), used, owner)
        return broadcast(table, variables)
    return _from_array(source, variables, owner)


def prior(variables: Variables, weights: Any, *, given: Variables = (), default: float | None = None) -> Conditional:
    """A distribution over `variables` in proportion to `weights`, in any form that `tabulate` takes.

    With `given`, the weights range over those variables first, and each of their rows is normalised apart.
    """
    over, conditions = as_axes(variables), as_axes(given)
    owner = f"The prior over {axes.names(over)}"
    table = broadcast(tabulate(weights, *conditions, *over, default=default, owner=owner), (*conditions, *over))
    table.require_weights(owner)
    unreachable = f" If that case cannot arise, use tabulate(...).normalize({axes.names(over)})." if conditions else ""
    return Conditional.of_weights(
        table, over, lambda at: f"{owner}: all weights{at} are 0. Give some value a positive weight.{unreachable}"
    )


def uniform(*variables: Variable) -> Conditional:
    """The flat distribution over these variables."""
    return Conditional.of_weights(flat_weights(as_axes(variables)), variables, None)


def flat_weights(variables: Axes, like: Tensor | None = None) -> Table:
    """Equal weights, save that a value listed twice in a context counts twice."""
    complete = axes.with_contexts(variables)
    one = torch.ones([1] * len(complete), dtype=torch.float64)
    weights = Table(Scaled(one, binary=True), *complete)
    for variable in variables:
        if variable.within:
            weights = weights * Table(variable.counts, *variable.lookup.variables)
    return weights if like is None else weights.to(like)


def broadcast(table: Table, variables: Axes) -> Table:
    """The table with these axes too, along which it is constant."""
    complete = axes.union(axes.with_contexts(variables), table.variables)
    batch_ndim = len(table.batch_shape)
    return Table(table.numbers.map(lambda t: axes.arrange(t, table.variables, complete, batch_ndim)), *complete)


def as_axes(variables: Variables) -> Axes:
    listed = tuple(variables) if isinstance(variables, list | tuple) else (variables,)
    for item in listed:
        if not isinstance(item, Variable):
            raise ModelError(f"Expected a Variable, not {item!r}. Make one with Variable(name, values).")
    if len(axes.union(listed)) < len(listed):
        raise ModelError(f"A variable is listed twice in ({axes.names(listed)}). Give the second another name.")
    return listed


def evaluate(function: Callable[..., Any], variables: Axes, owner: str) -> tuple[Axes, np.ndarray]:
    """A function's result for every combination of the variables that it takes; None in their padding."""
    arguments = _arguments(function, variables, owner)
    used = axes.with_contexts(arguments)
    grids = []
    for variable in arguments:
        own, labels = variable.lookup
        labels = labels.transpose(np.argsort([used.index(axis) for axis in own]))
        grids.append(labels.reshape([axis.size if axis in own else 1 for axis in used]))
    real = ~_padding(used)
    results = np.full(real.shape, None, dtype=object)
    columns = [np.broadcast_to(grid, real.shape)[real] for grid in grids]
    results[real] = np.fromiter(map(function, *columns) if columns else [function()], dtype=object)
    return used, results


def _arguments(function: Callable[..., Any], variables: Axes, owner: str) -> Axes:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        return variables
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return variables
    by_name = {variable.name: variable for variable in variables}
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    if all(name in by_name for name in required):
        return tuple(by_name[name] for name in required)
    misplaced = any(name in by_name and name != v.name for name, v in zip(required, variables, strict=False))
    if len(required) != len(variables) or misplaced:
        raise ModelError(
            f"{owner}: the function takes ({', '.join(required)}), but the variables are ({axes.names(variables)}). "
            "Name each argument after its variable."
        )
    return variables


def _padding(variables: Axes) -> np.ndarray:
    padding = np.zeros([variable.size for variable in variables], dtype=bool)
    for variable in variables:
        if variable.is_padded:
            own = variable.lookup.variables
            absent = (variable.counts == 0).transpose(np.argsort([variables.index(axis) for axis in own]))
            padding |= absent.reshape([axis.size if axis in own else 1 for axis in variables])
    return padding


def _from_entries(entries: np.ndarray, variables: Axes, owner: str) -> Table:
    kinds = set(map(type, entries.flat))
    if strange := {kind for kind in kinds if not issubclass(kind, Real | np.bool_ | Tensor)}:
        position = next(index for index, entry in np.ndenumerate(entries) if type(entry) in strange)
        raise ModelError(
            f"{owner}: the entry at {axes.describe(variables, position)} is {entries[position]!r}. "
            "Each entry must be a number, True or False."
        )
    if not any(issubclass(kind, Tensor) for kind in kinds):
        return Table(entries.astype(float), *variables)
    device = next(entry.device for entry in entries.flat if isinstance(entry, Tensor))
    tensors = torch.broadcast_tensors(*(torch.as_tensor(e, dtype=torch.float64, device=device) for e in entries.flat))
    return Table(torch.stack(tensors).reshape((*entries.shape, *tensors[0].shape)), *variables)


def _from_array(source: Any, variables: Axes, owner: str) -> Table:
    sizes = tuple(variable.size for variable in variables)
    shape = _shape(source)
    batch_ndim = len(shape) - len(sizes)
    if shape[max(batch_ndim, 0) :] != sizes or (batch_ndim and not isinstance(source, Tensor)):
        raise ModelError(
            f"{owner}: ({axes.names(variables)}) needs values of shape {sizes}, but these have shape {shape}. "
            "Give one for each value, in the variables' order."
        )
    if isinstance(source, Tensor):
        return Table(source.permute([*range(batch_ndim, len(shape)), *range(batch_ndim)]), *variables)
    if isinstance(source, np.ndarray) and source.dtype.kind in "biuf":
        return Table(torch.tensor(np.ascontiguousarray(source)), *variables)
    return _from_entries(np.fromiter(_leaves(source, len(sizes)), dtype=object).reshape(sizes), variables, owner)


def _shape(source: Any) -> tuple[Any, ...]:
    if not isinstance(source, list | tuple | range):
        return tuple(getattr(source, "shape", ()))
    # A tensor in a list is one entry, whatever its batch.
    inner = {() if isinstance(item, Real | Tensor) else _shape(item) for item in source}
    return (len(source), *(inner.pop() if len(inner) == 1 else ("ragged",) * len(inner))[:8])


def _leaves(source: Any, depth: int) -> Iterator[Any]:
    return iter([source]) if depth == 0 else itertools.chain.from_iterable(_leaves(x, depth - 1) for x in source)


def _from_mapping(source: Mapping[Any, Any], variables: Axes, default: float | None, owner: str) -> Table:
    ordinary = tuple(variable.everywhere for variable in variables)
    axes.require_room(ordinary, owner=owner)
    entries = np.full([variable.size for variable in ordinary], None, dtype=object)
    for position, entry in _walk(source, ordinary, owner):
        if entries[position] is not None:
            raise ModelError(f"{owner}: {axes.describe(ordinary, position)} is given twice. Keep one entry.")
        entries[position] = entry
    missing = np.fromiter((entry is None for entry in entries.flat), dtype=bool).reshape(entries.shape)
    local = {variable.name: variable for variable in variables if variable.within}
    if default is None and missing.any():
        needed = Table(missing, *ordinary).at(**local)
        needed.require(
            needed.tensor == 0, lambda at: f"{owner}: there is no entry{at}. Add one, or pass default=0 to fill gaps."
        )
    entries[missing] = default or 0
    return broadcast(_from_entries(entries, ordinary, owner).at(**local), variables)


def _walk(source: Any, variables: Axes, owner: str) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each entry of a nested mapping with its position."""
    if not variables:
        yield (), source
        return
    first, rest = variables[0], variables[1:]
    if isinstance(source, Mapping):
        for key, inner in source.items():
            joint = isinstance(key, tuple) and 1 < len(key) <= len(variables) and first.find(key) is None
            labels = key if joint else (key,)
            head = tuple(v.index(label, owner=owner) for v, label in zip(variables, labels, strict=False))
            yield from (((*head, *tail), entry) for tail, entry in _walk(inner, variables[len(head) :], owner))
    elif not rest and _lists_labels(source):
        true = {first.index(label, owner=owner) for label in source}
        yield from (((position,), position in true) for position in range(first.size))
    elif _shape(source)[:1] == (first.size,):
        for position, inner in enumerate(source):
            yield from (((position, *tail), entry) for tail, entry in _walk(inner, rest, owner))
    else:
        raise ModelError(
            f"{owner}: {source!r} does not cover {first.name!r}. Give a list of {first.size} numbers, a mapping "
            "from its values, or a set (in braces) of the values that are true."
        )


def _lists_labels(source: Any) -> bool:
    return isinstance(source, Set) or (
        isinstance(source, list | tuple) and all(isinstance(item, str | tuple | Set) for item in source)
    )


def _frame_as_mapping(frame: pd.DataFrame | pd.Series, variables: Axes, owner: str) -> dict[Any, Any]:
    names = [variable.name for variable in variables]
    if isinstance(frame, pd.Series):
        series = frame
    elif set(names) <= set(frame.columns) and len(frame.columns) == len(names) + 1:
        series = frame.set_index(names).iloc[:, 0]
    elif len(variables) == 2 and not set(names) & set(frame.columns):
        named_across = frame.index.name == names[1] or frame.columns.name == names[0]
        across = named_across or any(variables[0].find(label) is None for label in frame.index[:1])
        series = (frame.T if across and variables[0].find(frame.columns[0]) is not None else frame).stack()
    else:
        raise ModelError(
            f"{owner}: the data frame needs the columns {', '.join(names)} and exactly one more, holding the numbers; "
            f"it has {', '.join(map(str, frame.columns))}. Select those columns."
        )
    if len(names) > 1 and set(series.index.names) == set(names):
        series = series.reorder_levels(names)
    if series.index.has_duplicates:
        twice = series.index[series.index.duplicated()][0]
        raise ModelError(f"{owner}: {twice!r} has several rows. Average them first, as with groupby(...).mean().")
    return {key: value for key, value in series.items() if not (isinstance(value, float) and math.isnan(value))}
