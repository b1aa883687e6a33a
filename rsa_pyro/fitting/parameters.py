"""Parameters with labelled axes, and replacing a model's priors from outside."""

import ast
import inspect
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions.torch_distribution import TorchDistributionMixin
from pyro.poutine.messenger import Messenger

from rsa_pyro.core import Table, Variable, tabulate
from rsa_pyro.core.tabulation import as_axes
from rsa_pyro.errors import InputError, ModelError, suggest

VARIABLES = "rsa_variables"
Prior = str | torch.distributions.Distribution
_FAMILIES = {
    name.casefold(): getattr(dist, name)
    for name in (
        *("Beta", "Cauchy", "Exponential", "Gamma", "HalfCauchy", "HalfNormal"),
        *("InverseGamma", "Laplace", "LogNormal", "Normal", "StudentT", "Uniform"),
    )
}


def parameter(name: str, prior: TorchDistributionMixin, *variables: Variable) -> Table:
    """A Pyro sample site with one independent draw for each value of `variables`, labelled in the results."""
    variables = as_axes(variables)
    sizes = torch.Size(variable.size for variable in variables)
    free = len(sizes) - prior.event_dim
    if sizes[max(free, 0) :] != prior.event_shape or any(variable.within for variable in variables):
        raise ModelError(
            f"{name}: a parameter takes variables without `within`, and a prior on single numbers or, like a "
            "Dirichlet, on the values of the last variable."
        )
    value = pyro.sample(name, prior.expand(sizes[:free]).to_event(free), infer={VARIABLES: variables})  # type: ignore[arg-type]
    return tabulate(value, *variables)


def derived(name: str, table: Table) -> Table:
    """Record a table that is computed from parameters, so that the posterior holds it too."""
    value = table.tensor.movedim(list(range(len(table.variables))), list(range(-len(table.variables), 0)))
    point = dist.Delta(value, event_dim=len(table.variables)).mask(False)
    pyro.sample(name, point, obs=value, infer={"_deterministic": True, VARIABLES: table.variables})  # type: ignore[arg-type]
    return table


def parse_prior(text: str) -> dist.TorchDistribution:
    """A distribution from text such as "Uniform(0, 10)". The text is parsed, never run."""
    problem = f"Cannot read the prior {text!r}"
    example = "Write a distribution and its numbers, with decimal points, such as Uniform(0, 10) or Normal(0, 0.5)."
    try:
        call = ast.parse(text.strip().replace("−", "-"), mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise SyntaxError
        numbers = [_number(argument) for argument in call.args]
        keywords = {str(keyword.arg): _number(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise InputError(f"{problem}. {example}") from None
    if (family := _FAMILIES.get(call.func.id.casefold())) is None:
        raise InputError(f"{problem}. {suggest(call.func.id, (family.__name__ for family in _FAMILIES.values()))}")
    names = [name for name in inspect.signature(family.__init__).parameters if name not in ("self", "validate_args")]
    try:
        prior = family(*numbers, **keywords, validate_args=True)
        if family is dist.Uniform and not prior.low < prior.high:
            raise ValueError
    except (TypeError, ValueError):
        raise InputError(
            f"{problem}: {family.__name__} takes ({', '.join(names)}), with scales and rates positive and low < high."
        ) from None
    # Pyro's own setting decides from here on, since a traced program cannot validate.
    return family(*numbers, **keywords)


def _number(node: ast.expr) -> torch.Tensor:
    number = ast.literal_eval(node)
    if not isinstance(number, int | float) or not math.isfinite(number):
        raise ValueError
    return torch.tensor(float(number), dtype=torch.float64)


def bare(prior: Any) -> Any:
    """A site's distribution without the wrappers that only reshape it."""
    while isinstance(prior, torch.distributions.Independent | dist.torch_distribution.ExpandedDistribution):
        prior = prior.base_dist
    return prior


def describe_prior(prior: Any, again: Any = None) -> str:
    """A number that differs between entries, or in the same site's prior of another run, is shown as "…"."""
    prior, again = bare(prior), bare(prior if again is None else again)
    shown = []
    for name in inspect.signature(type(prior).__init__).parameters:
        argument = getattr(prior, name, None)
        # Probabilities and logits each follow from the other, so only the one that was given counts.
        if not isinstance(argument, torch.Tensor) or (
            name in ("probs", "logits") and argument is not getattr(prior, "_param", argument)
        ):
            continue
        numbers = torch.cat([argument.flatten(), getattr(again, name, argument).flatten()]).detach().unique()
        shown.append(("logits=" if name == "logits" else "") + (f"{numbers.item():.6g}" if len(numbers) == 1 else "…"))
    return f"{type(prior).__name__}({', '.join(shown)})"


class Overrides(Messenger):
    """Gives sample sites other priors, or fixed values. A fixed site adds nothing to the evidence."""

    def __init__(self, priors: Mapping[str, Prior], fixed: Mapping[str, Any]) -> None:
        if both := sorted(priors.keys() & fixed.keys()):
            raise InputError(f"{both[0]!r} is both fixed and given a prior. Choose one.")
        self.priors = {name: parse_prior(prior) if isinstance(prior, str) else prior for name, prior in priors.items()}
        for name, prior in self.priors.items():
            if not isinstance(prior, dist.TorchDistribution | TorchDistributionMixin):
                raise InputError(f"The prior of {name!r} must be a Pyro distribution, or text such as 'Normal(0, 1)'.")
        self.fixed = {name: _finite(name, value) for name, value in fixed.items()}
        self.offered: dict[str, None] = {}

    def _pyro_sample(self, msg: Any) -> None:
        name, original = msg["name"], msg["fn"]
        if msg["is_observed"] or pyro.poutine.util.site_is_subsample(msg):
            return
        self.offered[name] = None
        shape = original.batch_shape + original.event_shape
        if name in self.fixed:
            value = self.fixed[name]
            _require_shape(name, shape, value.shape, "fixed value")
            if original.has_enumerate_support and not original.support.check(value.expand(shape)).all():
                raise InputError(f"{name!r} cannot be fixed at {value.tolist()}, which is not one of its values.")
            value = value.expand(shape)
            msg["value"] = value.long() if original.has_enumerate_support and not _takes_floats(original) else value
            msg["is_observed"] = msg["done"] = msg["stop"] = True
        elif name in self.priors:
            prior = self.priors[name]
            own = len(prior.event_shape)
            _require_shape(name, shape, prior.batch_shape + prior.event_shape, "prior", suits=own <= original.event_dim)
            msg["fn"] = prior.expand(shape[: len(shape) - own]).to_event(original.event_dim - own)


def _finite(name: str, value: Any) -> torch.Tensor:
    with suppress(TypeError, ValueError, RuntimeError):
        if (tensor := torch.as_tensor(value, dtype=torch.float64)).isfinite().all():
            return tensor
    raise InputError(f"{name!r} must be fixed at a finite number, or a list of them, not {value!r}.")


def _require_shape(name: str, shape: torch.Size, given: torch.Size, what: str, *, suits: bool = True) -> None:
    sizes = zip(reversed(shape), reversed(given), strict=False)
    if not suits or len(given) > len(shape) or any(size not in (1, own) for own, size in sizes):
        raise InputError(
            f"{name!r} has the shape {tuple(shape)}, and its {what} {tuple(given)}. "
            "Give one for all its entries, or one for each."
        )


def require_parameters(named: Collection[str], offered: Collection[str]) -> None:
    for name in sorted(set(named) - set(offered)):
        raise InputError(
            f"The model has no parameter {name!r}. {suggest(name, sorted(offered)) if offered else 'It has none.'}"
        )


def _takes_floats(distribution: Any) -> bool:
    return isinstance(bare(distribution), torch.distributions.Bernoulli | torch.distributions.Binomial)
