"""Turning functions, mappings, data frames and arrays into tables and priors."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rsa_pyro.core import axes
from rsa_pyro.core.axes import Axes, Variables, as_axes
from rsa_pyro.core.conditional import Conditional
from rsa_pyro.core.frames import as_mapping, is_pandas
from rsa_pyro.core.scaled import Scaled
from rsa_pyro.core.table import Table, align, as_table
from rsa_pyro.core.variable import Variable
from rsa_pyro.errors import ModelError


def tabulate(source: Any, *variables: Variable, default: float | None = None, owner: str = "tabulate") -> Table:
    """A table over `variables`, from any of these:

    - a function of their values, whose arguments are matched by name, or else by position;
    - a mapping: nested, or keyed by tuples; the innermost level may be a set of the labels that get 1;
    - a Series, or a DataFrame: wide for two variables, or a column for each variable and one of numbers;
    - a list, array or tensor whose last dimensions are the variables'. Earlier ones are Pyro's batch dimensions.

    An entry of a mapping or list may itself be a tensor or a table: `{"tall": height >= theta, "silence": True}`.
    An entry that a mapping or data frame leaves out is an error, unless `default` fills it.
    """
    variables = as_axes(variables)
    axes.require_room(axes.with_contexts(variables), owner=owner)
    if isinstance(source, Table | Variable):
        return broadcast(as_table(source), variables, owner)
    if is_pandas(source):
        source = as_mapping(source, variables, owner)
    if isinstance(source, Mapping | Set):
        return _from_mapping(source, variables, default, owner)
    if callable(source):
        used, results = evaluate(source, variables, owner)
        table = _from_entries(np.where(axes.padding(used), 0, results), used, owner)
        return broadcast(table, variables)
    return _from_array(source, variables, owner)


def prior(variables: Variables, weights: Any, *, given: Variables = (), default: float | None = None) -> Conditional:
    """A distribution over `variables` in proportion to `weights`, in any form that `tabulate` takes.

    With `given`, the weights range over those variables first, and each of their rows is normalised apart.
    """
    over, conditions = as_axes(variables), as_axes(given)
    owner = f"The prior over {axes.names(over)}"
    table = tabulate(weights, *conditions, *over, default=default, owner=owner).require_weights(owner)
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


def broadcast(table: Table, variables: Axes, owner: str = "") -> Table:
    """The table with these axes too, along which it is constant."""
    complete = axes.union(axes.with_contexts(variables), table.variables, owner=owner)
    if complete == table.variables:
        return table
    return Table(table.numbers.map(axes.arrangement(table.variables, complete, len(table.batch_shape))), *complete)


def evaluate(function: Callable[..., Any], variables: Axes, owner: str) -> tuple[Axes, np.ndarray]:
    """A function's result for every combination of the variables that it takes; None in their padding."""
    function, arguments = _bound(function, variables, owner)
    used = axes.with_contexts(arguments)
    grids = []
    for variable in arguments:
        own, labels = variable.lookup
        labels = labels.transpose(np.argsort([used.index(axis) for axis in own]).tolist())
        grids.append(labels.reshape([axis.size if axis in own else 1 for axis in used]))
    real = ~axes.padding(used)
    results = np.full(real.shape, None, dtype=object)
    columns = [np.broadcast_to(grid, real.shape)[real] for grid in grids]
    results[real] = np.fromiter(map(function, *columns) if columns else [function()], dtype=object)
    return used, results


def _bound(function: Callable[..., Any], variables: Axes, owner: str) -> tuple[Callable[..., Any], Axes]:
    """The function as one of positional arguments, and the variables that fill them."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        return function, variables
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return function, variables
    by_name = {variable.name: variable for variable in variables}
    required = [p.name for p in parameters if p.default is p.empty or p.name in by_name]
    if all(name in by_name for name in required):
        arguments = tuple(by_name[name] for name in required)
        if required == [p.name for p in parameters[: len(required)] if p.kind is not p.KEYWORD_ONLY]:
            return function, arguments
        return lambda *labels: function(**dict(zip(required, labels, strict=True))), arguments
    misplaced = any(name in by_name and name != v.name for name, v in zip(required, variables, strict=False))
    if len(required) != len(variables) or misplaced:
        raise ModelError(
            f"{owner}: the function takes ({', '.join(required)}), but the variables are ({axes.names(variables)}). "
            "Name each argument after its variable."
        )
    return function, variables


def _from_entries(entries: np.ndarray, variables: Axes, owner: str) -> Table:
    kinds = set(map(type, entries.flat))
    if strange := {kind for kind in kinds if not issubclass(kind, Real | np.bool_ | Tensor | Table | Variable)}:
        position = next(index for index, entry in np.ndenumerate(entries) if type(entry) in strange)
        raise ModelError(
            f"{owner}: the entry at {axes.describe(variables, position)} is {entries[position]!r}. "
            "Each entry must be a number, True or False, a tensor or a table."
        )
    if all(issubclass(kind, Real | np.bool_) for kind in kinds):
        return Table(entries.astype(float), *variables)
    if Table in kinds and any(entry is False for entry in entries.flat):
        raise ModelError(
            f"{owner}: one entry for {axes.names(variables)} is False among tables, as `a == b` is for two variables "
            "or for text. Write `a - b == 0`, or tabulate a function or a set. If it is false everywhere, write 0."
        )
    distinct = {id(entry): entry for entry in entries.flat}
    inner, parts = align(*(as_table(bool(e) if isinstance(e, np.bool_) else e) for e in distinct.values()), owner=owner)
    for variable in set(variables) & set(inner):
        raise ModelError(f"{owner}: an entry for one {variable.name!r} is a table over them all. Pick with .at(...).")
    axes.require_room(axes.union(variables, inner, owner=owner), owner=owner)

    def stacked(tensors: list[Tensor]) -> Tensor:
        by_id = dict(zip(distinct, torch.broadcast_tensors(*tensors), strict=True))
        rows = torch.stack([by_id[id(entry)] for entry in entries.flat])
        return rows.reshape(entries.shape + rows.shape[1:])

    mantissa = stacked([part.mantissa for part in parts])
    scale = None
    if any(part.scale is not None for part in parts):
        scale = stacked([torch.zeros_like(part.mantissa) if part.scale is None else part.scale for part in parts])
    return broadcast(Table(Scaled(mantissa, scale), *variables, *inner), variables)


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
    inner = {() if isinstance(item, Real | Tensor | Table) else _shape(item) for item in source}
    return (len(source), *(inner.pop() if len(inner) == 1 else ("ragged",) * len(inner))[:8])


def _leaves(source: Any, depth: int) -> Iterator[Any]:
    return iter([source]) if depth == 0 else itertools.chain.from_iterable(_leaves(x, depth - 1) for x in source)


def _from_mapping(source: Any, variables: Axes, default: float | None, owner: str) -> Table:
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
    table = _from_entries(entries, ordinary, owner)
    return broadcast(table.at(**local), variables) if local else table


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
        yield from (((position,), int(position in true)) for position in range(first.size))
    elif isinstance(source, bool):
        yield from ((position, source) for position in np.ndindex(*(variable.size for variable in variables)))
    elif isinstance(source, Table | Variable):
        table = as_table(source)
        for position, label in enumerate(first.values):
            inner = table.at(**{first.name: label}) if first in table.variables else table
            yield from (((position, *tail), entry) for tail, entry in _walk(inner, rest, owner))
    elif isinstance(source, Tensor):
        entries = _from_array(source, variables, owner).tensor
        yield from ((position, entries[position]) for position in np.ndindex(entries.shape[: len(variables)]))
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
