"""Picking entries of a table by label, by position or through a lookup."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rsa_pyro.core import axes
from rsa_pyro.core.axes import Axes, Positions
from rsa_pyro.core.checks import require
from rsa_pyro.core.scaled import Scaled
from rsa_pyro.core.variable import ABSENT, Lookup, Variable, as_label
from rsa_pyro.errors import ModelError


def select(numbers: Scaled, variables: Axes, where: Mapping[str, Any], owner: str) -> tuple[Scaled, Axes]:
    axes.resolve(where, variables, owner)
    remaining = dict(where)
    # Ordinary variables come first: once its context is fixed, a variable within it is ordinary too.
    for name in sorted(where, key=lambda name: axes.resolve([name], variables, owner)[0].within is not None):
        (variable,) = axes.resolve([name], variables, owner)
        if variable.within is None and not isinstance(where[name], Tensor | Variable | Lookup):
            numbers, variables = _fix(numbers, variables, variable, variable.index(remaining.pop(name), owner=owner))
    if not remaining:
        return numbers, variables

    positions: dict[Variable, Positions] = {}
    absent: list[Positions] = []
    for variable, choice in zip(axes.resolve(remaining, variables, owner), remaining.values(), strict=True):
        if isinstance(choice, Tensor):
            positions[variable] = Positions((), checked_positions(variable, choice, owner))
            continue
        if variable.within and variable.within.name in remaining:
            raise ModelError(
                f"{owner}: pick {variable.name!r} first, and then {variable.within.name!r} in a second call."
            )
        located = axes.locate(variable, _as_lookup(choice), owner)
        positions[variable] = Positions(located.variables, located.tensor.clamp(min=0))
        if variable.within or (isinstance(choice, Variable | Lookup) and _has_padding(_as_lookup(choice))):
            absent.append(Positions(located.variables, located.tensor == ABSENT))
    numbers, variables = gather(numbers, variables, positions)
    for own, missing in absent:
        missing = axes.arrange(missing, own, variables, numbers.mantissa.ndim - len(variables))
        numbers = numbers.with_mantissa(torch.where(missing.to(numbers.mantissa.device), 0, numbers.mantissa))
    return numbers, variables


def gather(numbers: Scaled, variables: Axes, positions: Mapping[Variable, Positions]) -> tuple[Scaled, Axes]:
    """Replace each chosen axis by the axes and batch of its positions."""
    kept = axes.without(variables, list(positions))
    result = axes.union(kept, *(own for own, _ in positions.values()))
    own_batch = numbers.like.ndim - len(variables)
    batch_ndim = max([own_batch, *(tensor.ndim - len(own) for own, tensor in positions.values())])
    axes.require_room(result)
    ndim = len(result) + batch_ndim
    device = numbers.like.device
    chosen = {
        variables.index(variable): axes.arrange(tensor.to(device), own, result, batch_ndim)
        for variable, (own, tensor) in positions.items()
    }
    destination = {variables.index(variable): result.index(variable) for variable in kept}
    destination |= {len(variables) + dim: ndim - own_batch + dim for dim in range(own_batch)}

    def pick(tensor: Tensor) -> Tensor:
        def whole(dim: int) -> Tensor:
            return torch.arange(tensor.shape[dim], device=device).reshape(
                [-1 if to == destination[dim] else 1 for to in range(ndim)]
            )

        varying = [dim for dim, size in enumerate(tensor.shape) if size > 1]
        tensor_on_varying = tensor.reshape([tensor.shape[dim] for dim in varying])
        if not varying:
            return tensor_on_varying.reshape([1] * ndim)
        if not ndim:  # Torch would read a bare position as a Python number, which cannot be traced.
            return tensor_on_varying[tuple(chosen[dim][None] for dim in varying)][0]
        return tensor_on_varying[tuple(chosen[dim] if dim in chosen else whole(dim) for dim in varying)]

    picked = numbers.map(pick)
    # An axis that the entries do not depend on still passes its positions' batch on.
    batch = np.broadcast_shapes(*(tensor.shape[len(result) :] for tensor in (picked.mantissa, *chosen.values())))
    if picked.shape[len(result) :] != batch:
        picked = picked.with_mantissa(picked.mantissa.expand(*picked.mantissa.shape[: len(result)], *batch))
    return picked, tuple(_by_position(v) if v.within and v.within not in result else v for v in result)


def _by_position(variable: Variable) -> Variable:
    """What is left of a variable without its contexts. Positions must not pass for numbers that it had as labels."""
    labels = (pair for tally in variable.tallies for pair in enumerate(tally))
    confusable = any(isinstance(label, int | float) and label != position for position, label in labels)
    return Variable(variable.name, [f"#{at}" if confusable else at for at in range(variable.size)])


def checked_positions(variable: Variable, positions: Tensor, owner: str) -> Tensor:
    advice = f"{owner}: a tensor for {variable.name!r} holds positions, whole numbers from 0 to {variable.size - 1}."
    if positions.is_floating_point():
        raise ModelError(f"{advice} For labels, pass a list.")
    require((positions >= 0) & (positions < variable.size), lambda: ModelError(f"{advice} For labels, pass a list."))
    return positions.long()


def _fix(numbers: Scaled, variables: Axes, fixed: Variable, position: int) -> tuple[Scaled, Axes]:
    dim = variables.index(fixed)
    numbers = numbers.map(lambda tensor: tensor.select(dim, min(position, tensor.shape[dim] - 1)))
    kept = [
        Variable(variable.name, list(variable.tallies[position])) if variable.within == fixed else variable
        for variable in axes.without(variables, [fixed])
    ]
    unpadded = tuple(slice(variable.size) for variable in kept)
    return numbers.map(lambda tensor: tensor[unpadded]), tuple(kept)


def _as_lookup(choice: Any) -> Lookup:
    if isinstance(choice, Variable | Lookup):
        return choice.lookup if isinstance(choice, Variable) else choice
    labels = np.empty((), dtype=object)
    labels[()] = as_label(choice)
    return Lookup((), labels)


def _has_padding(lookup: Lookup) -> bool:
    return any(label is None for label in lookup.labels.flat)
