"""Lining tensors up by the names of their axes. Named axes come first and unnamed batch dimensions last."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rsa_pyro.core.variable import ABSENT, Lookup, Variable, quote
from rsa_pyro.data.memory import require_memory
from rsa_pyro.errors import ModelError, suggest

Axes = tuple[Variable, ...]
Variables = Variable | Sequence[Variable]

_ALWAYS_FITS = 2**22
# Normalising a table keeps about this many float64 copies of it alive at once.
_BYTES_PER_ENTRY = 6 * 8


def as_axes(variables: Variables) -> Axes:
    listed = tuple(variables) if isinstance(variables, list | tuple) else (variables,)
    for item in listed:
        if not isinstance(item, Variable):
            raise ModelError(f"Expected a Variable, not {item!r}. Make one with Variable(name, values).")
    if len(union(listed)) < len(listed):
        raise ModelError(f"A variable is listed twice in ({names(listed)}). Give the second another name.")
    return listed


def union(*groups: Iterable[Variable], owner: str = "") -> Axes:
    by_name: dict[str, Variable] = {}
    for group in groups:
        for variable in group:
            if (first := by_name.setdefault(variable.name, variable)) is not variable and first != variable:
                raise ModelError(
                    f"{f'{owner}: two' if owner else 'Two'} different variables are both named {variable.name!r}: "
                    f"{first} and {variable}. Use one of them in both places, or rename one."
                )
    return tuple(by_name.values())


def without(variables: Iterable[Variable], removed: Sequence[Variable]) -> Axes:
    gone = {variable.name: variable for variable in removed}
    return tuple([v for v in variables if v.name not in gone or (gone[v.name] is not v and gone[v.name] != v)])


def with_contexts(variables: Sequence[Variable]) -> Axes:
    """The variables, followed by the contexts that any of them lie within."""
    return union(variables, [variable.within for variable in variables if variable.within is not None])


def names(variables: Iterable[Variable]) -> str:
    return ", ".join(variable.name for variable in variables)


def resolve(wanted: Iterable[Variable | str], variables: Axes, owner: str) -> Axes:
    """Find variables, or their names, among a table's."""
    by_name = {variable.name: variable for variable in variables}
    found = []
    for item in wanted:
        name = item.name if isinstance(item, Variable) else item
        if not isinstance(name, str) or name not in by_name:
            raise ModelError(f"{owner} has no variable {name!r}. {suggest(name, by_name) if by_name else ''}".strip())
        found.append(by_name[name])
    return union(found)


def describe(variables: Axes, position: Sequence[int]) -> str:
    """One entry of a table in words, such as "word = 'blue', state = 2"."""
    where = dict(zip(variables, position, strict=False))
    labels = {v: v.lookup.labels[tuple(where.get(axis, 0) for axis in v.lookup.variables)] for v in variables}
    return ", ".join(f"{variable.name} = {quote(label)}" for variable, label in labels.items())


def require_room(variables: Axes, batch_size: int = 1, owner: str = "") -> None:
    entries = math.prod([variable.size for variable in variables]) * batch_size
    if entries > _ALWAYS_FITS:
        axes = " × ".join(f"{variable.name} ({variable.size:,})" for variable in variables)
        batch = f" × a batch of {batch_size:,}" if batch_size > 1 else ""
        require_memory(
            entries * _BYTES_PER_ENTRY,
            f"{f'{owner}: a' if owner else 'A'} table over {axes}{batch}, with {entries:,} entries,",
            "Use coarser grids, or sum out or fix a variable before combining it with the others.",
        )


def arrange(tensor: Tensor, variables: Axes, target: Axes, batch_ndim: int) -> Tensor:
    """View a tensor with its axes in the order of `target`, and length 1 on those that it lacks."""
    return arrangement(variables, target, batch_ndim)(tensor)


def arrangement(variables: Axes, target: Axes, batch_ndim: int) -> Callable[[Tensor], Tensor]:
    """`arrange`, as a function of the tensor."""
    return _arrangement(tuple([v.name for v in variables]), tuple([v.name for v in target]), batch_ndim)


@lru_cache(maxsize=1024)
def _arrangement(source: tuple[str, ...], target: tuple[str, ...], batch_ndim: int) -> Callable[[Tensor], Tensor]:
    order = [source.index(name) for name in target if name in source]
    named, moves, ndim = len(source), order != sorted(order), len(target) + batch_ndim
    added = [dim for dim, name in enumerate(target) if name not in source]

    def view(tensor: Tensor) -> Tensor:
        if moves:
            tensor = tensor.permute(*order, *range(named, tensor.ndim))
        if tensor.ndim == ndim:
            return tensor
        shape = list(tensor.shape)
        shape[named:named] = [1] * (ndim - len(added) - len(shape))
        for dim in added:
            shape.insert(dim, 1)
        return tensor.reshape(shape)

    return view


def padding(variables: Axes) -> np.ndarray:
    """Which entries of a table over these variables lie beyond the values of their context."""
    beyond = np.zeros([variable.size for variable in variables], dtype=bool)
    for variable in variables:
        if variable.is_padded:
            own = variable.lookup.variables
            absent = (variable.counts == 0).transpose(np.argsort([variables.index(axis) for axis in own]))
            beyond |= absent.reshape([axis.size if axis in own else 1 for axis in variables])
    return beyond


class Positions(NamedTuple):
    """Positions on one axis, as a function of other variables and of the batch."""

    variables: Axes
    tensor: Tensor


def locate(variable: Variable, lookup: Lookup, owner: str) -> Positions:
    """Where a lookup's labels lie on a variable's axis; `ABSENT` for padding and for labels that a context lacks."""
    variables = union(lookup.variables, [variable.within] if variable.within else [])
    labels = lookup.labels.reshape(lookup.labels.shape + (1,) * (len(variables) - len(lookup.variables)))
    contexts = np.arange(len(variable.tallies)).reshape([-1 if v == variable.within else 1 for v in variables])
    index = np.frompyfunc(lambda label, at: ABSENT if label is None else variable.index(label, at, owner), 2, 1)
    return Positions(variables, torch.as_tensor(np.asarray(index(labels, contexts), dtype=np.int64)))
