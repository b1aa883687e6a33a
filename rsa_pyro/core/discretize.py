"""Continuous distributions on a grid."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Beta, Distribution, Normal

from rsa_pyro.core import axes, bin_masses, scaled
from rsa_pyro.core.axes import Axes
from rsa_pyro.core.conditional import Conditional
from rsa_pyro.core.scaled import Scaled
from rsa_pyro.core.table import Table, align, as_table
from rsa_pyro.core.variable import Variable
from rsa_pyro.errors import ModelError


def discretize(
    variable: Variable, density: Distribution | Callable[..., Distribution], *parameters: Any, edges: Any = None
) -> Conditional:
    """A distribution over a grid, in proportion to a density at its values or, with `edges`, to each bin's mass.

    `density` is a torch or Pyro distribution, or a class or function that makes one from `parameters`. Those may be
    numbers, batched tensors or tables, and the result is given every variable of a table:
    `discretize(height, Normal, mean_of_each_kind, 10.0)`. There is one more edge than values; the outer two may be
    infinite. Mass beyond the grid is left out, and the rest is normalised.
    """
    if not isinstance(variable, Variable) or variable.within:
        raise ModelError(f"discretize needs a variable with one list of values, the grid, first. It got {variable!r}.")
    owner = f"The density over {variable.name}"
    given, distribution = _instantiate(density, parameters, owner)
    if variable in given:
        raise ModelError(f"{owner} has a parameter that depends on {variable.name!r} itself. Use another variable.")
    shape = (1,) * (len(given) - len(distribution.batch_shape)) + tuple(distribution.batch_shape)
    values = {
        name: value for name in distribution.arg_constraints if (value := vars(distribution).get(name)) is not None
    }
    for name, value in values.items():
        _require_valid(distribution, name, value.expand(shape), given, owner)
    if isinstance(distribution, Beta):
        _require_valid(distribution, "concentration1", distribution.concentration1, given, owner)
        _require_valid(distribution, "concentration0", distribution.concentration0, given, owner)
    variables = axes.union([variable], given, owner=owner)
    nodes = 1 if edges is None or isinstance(distribution, Normal) else bin_masses.nodes_per_bin(distribution)
    axes.require_room(variables, nodes * math.prod(shape[len(given) :]), owner)

    if edges is None:
        numbers = _at_points(distribution, variable.table.tensor, len(shape))
    else:
        numbers = bin_masses.between(distribution, _checked_edges(edges, variable, owner), len(shape), owner)
    weights = Table(numbers, *variables)
    weights.require(
        numbers.log() < math.inf,
        lambda at: f"{owner} is infinite or NaN{at}. Leave that value out, or pass edges= to take each bin's mass.",
    )
    return Conditional.of_weights(
        weights, (variable,), lambda at: f"{owner} is 0 on the whole grid{at}. Move the grid to where the density is."
    )


def _instantiate(density: Any, parameters: tuple[Any, ...], owner: str) -> tuple[Axes, Distribution]:
    given: Axes = ()
    if callable(density) and parameters and not isinstance(density, Distribution):
        given, aligned = align(*(as_table(parameter).to(torch.float64) for parameter in parameters))
        tensors = [numbers.value() for numbers in aligned]
        for variable in given:
            if variable.is_padded:
                raise ModelError(f"{owner}: its parameters vary with {variable.name!r}, whose contexts differ in size.")
        try:
            density, parameters = density(*tensors), ()
        except ValueError as error:
            raise ModelError(f"{owner}: {error}\nGive each parameter a value, or a prior, within its range.") from error
    if parameters or not isinstance(density, Distribution) or density.event_shape:
        raise ModelError(
            f"{owner} must be a distribution over one number, such as Normal(0, 1), or a class and its parameters, "
            "such as Normal, 0, 1."
        )
    return given, density


def _require_valid(distribution: Distribution, name: str, value: Tensor, given: Axes, owner: str) -> None:
    """Torch's own validation is off in a traced program."""
    constraint = distribution.arg_constraints[name]
    if not torch.distributions.constraints.is_dependent(constraint):
        Table(Scaled(value), *given).require(
            constraint.check(value), lambda at: f"{owner}: {name}{at} is out of range. It must satisfy {constraint}."
        )


def _at_points(distribution: Distribution, points: Tensor, batch_ndim: int) -> Scaled:
    example = bin_masses.centre(distribution)
    points = points.to(example.device).reshape(-1, *[1] * batch_ndim)
    inside = bin_masses.support_of(distribution).check(points)
    log_density = distribution.log_prob(torch.where(inside, points, example))
    return scaled.exp(torch.where(inside, log_density, -math.inf))


def _checked_edges(edges: Any, variable: Variable, owner: str) -> tuple[float, ...]:
    edges = tuple(map(float, edges.tolist() if hasattr(edges, "tolist") else edges))
    if len(edges) != variable.size + 1 or not all(low < high for low, high in pairwise(edges)):
        raise ModelError(
            f"{owner} needs {variable.size + 1} increasing edges, one more than its values, but got "
            f"{len(edges)}{'' if len(edges) != variable.size + 1 else ' that do not increase'}."
        )
    return edges
