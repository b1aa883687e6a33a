"""Individual differences: parameters that vary by participant or item, and kinds of reasoner."""

from collections.abc import Mapping
from typing import Any

import pyro
import pyro.distributions as dist
from pyro.poutine.messenger import Messenger
from torch.distributions import biject_to

from rsa_pyro.core import Conditional, Table, Variable, tabulate
from rsa_pyro.errors import ModelError
from rsa_pyro.fitting.parameters import derived, parameter


def varying(name: str, prior: Any, by: Variable, *, support: Any = None) -> Table:
    """A parameter with a value for each participant or item, partially pooled.

    The site `name` is the population's median and has this prior. Individuals are normal around it on an unbounded
    scale: the log of a positive parameter, or the logit of a bounded one. `name_sd` is their spread on that scale,
    and `name_each` their values. `support` replaces the prior's as the range that individuals can take.
    """
    support = support or prior.support
    if prior.shape() or support.is_discrete:
        raise ModelError(f"{name!r} cannot vary by {by.name}: only a single continuous number, outside plates, can.")
    bounded = biject_to(support)
    centre = bounded.inv(pyro.sample(name, prior))
    sd = pyro.sample(f"{name}_sd", dist.HalfNormal(1.0))
    # Standard scores, and not the values themselves, leave no funnel when individuals hardly differ.
    scores = parameter(f"{name}_z", dist.Normal(0.0, 1.0), by)
    return derived(f"{name}_each", (scores * sd + centre).apply(bounded))


def either(kind: Variable, agents: Mapping[Any, Conditional]) -> Conditional:
    """One agent for each value of `kind`, as a single agent who is given the kind.

    Pass it to `observe` with `latent=` a distribution over `kind`, and `per="participant"`.
    """
    if {kind.value(label) for label in agents} != set(kind) or len({frozenset(a.over) for a in agents.values()}) > 1:
        raise ModelError(f"Give one agent for each value of {kind.name!r}, all over the same variables.")
    parts = [agent * tabulate({label: 1}, kind, default=0) for label, agent in agents.items()]
    first = next(iter(agents.values()))
    return first.with_probabilities(sum(parts[1:], parts[0]))


class Varying(Messenger):
    """Makes sample sites of a model that was written for one population vary by individual.

    Such a site returns a table, so the model must use it as agents and tables do.
    """

    def __init__(self, by: Mapping[str, Variable], priors: Mapping[str, Any]) -> None:
        self.by, self.priors = by, priors
        self._inside = False

    def _pyro_sample(self, msg: Any) -> None:
        name = msg["name"]
        if self._inside or name not in self.by or msg["is_observed"]:
            return
        self._inside = True
        try:
            msg["value"] = varying(name, msg["fn"], self.by[name], support=self.priors.get(name, msg["fn"]).support)
        finally:
            self._inside = False
        msg["done"] = msg["stop"] = True
