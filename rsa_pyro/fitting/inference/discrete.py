"""Sum discrete latent sites out with Pyro's enumeration, and draw them back afterwards."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.infer import config_enumerate, infer_discrete
from pyro.ops.contract import contract_to_tensor
from pyro.ops.packed import broadcast_all
from pyro.ops.rings import LogRing
from pyro.poutine import Trace
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor

from rsa_pyro.errors import ModelError
from rsa_pyro.fitting.inference.sites import Site, run, sample_sites, weighted_log_prob


class Enumeration:
    """The discrete sites `names` of a program, one run of which is `trace`."""

    def __init__(self, trace: Trace, names: list[str]) -> None:
        self.names = names
        for name in names:
            site: Site = trace.nodes[name]
            if not site["fn"].has_enumerate_support:
                raise ModelError(
                    f"The discrete parameter {name!r} cannot be summed out. Give it a prior with finitely many values "
                    "(Bernoulli or Categorical), and use pyro.plate in place of to_event."
                )
            if site["mask"] is not None or not (torch.as_tensor(site["scale"]) == 1).all():
                raise ModelError(f"The discrete parameter {name!r} is scaled or masked. Scale or mask only the data.")
        frames = [frame for site in sample_sites(trace) for frame in site["cond_indep_stack"] if frame.vectorized]
        self.depth = max((-frame.dim for frame in frames), default=0)
        for site in sample_sites(trace):
            plated = {frame.dim for frame in site["cond_indep_stack"] if frame.vectorized}
            shape = () if site["infer"].get("_deterministic") else weighted_log_prob(site).shape
            if any(length > 1 and axis not in plated for axis, length in enumerate(shape, -len(shape))):
                raise ModelError(
                    f"To sum out {names[0]!r}, every axis of {site['name']!r} must belong to a pyro.plate or be "
                    "declared with to_event."
                )

    def score(self, program: Callable[[], Any]) -> tuple[Tensor, Tensor]:
        """The log prior of the continuous sites and the log likelihood, with the discrete sites summed out."""
        enumerated = poutine.enum(config_enumerate(program), first_available_dim=-1 - self.depth)
        try:
            trace = _with_weights_folded_in(run(enumerated))
        except (RuntimeError, IndexError) as error:
            raise ModelError(
                f"The model cannot take all values of {self.names[0]!r} at once, as summing it out needs: {error}\n"
                "Use it to index tensors or in torch.where, never in an `if`."
            ) from error
        trace.pack_tensors()
        sites = list(sample_sites(trace))
        log_prior = _summed_out(trace, [site for site in sites if not site["is_observed"]])
        return log_prior, _summed_out(trace, sites) - log_prior

    def draw(self, program: Callable[[], Any]) -> dict[str, Tensor]:
        """One draw of the discrete sites from their posterior."""
        posterior = infer_discrete(config_enumerate(_ScalesInside()(program)), first_available_dim=-1 - self.depth)
        trace = run(posterior)
        return {site["name"]: site["value"] for site in sample_sites(trace) if site["name"] in self.names}


def _summed_out(trace: Trace, sites: list[Site]) -> Tensor:
    by_plates: OrderedDict[frozenset[str], list[Tensor]] = OrderedDict()
    for site in sites:
        plates = frozenset(trace.plate_to_symbol[frame.name] for frame in site["cond_indep_stack"] if frame.vectorized)
        by_plates.setdefault(plates, []).append(site["packed"]["log_prob"])
    return contract_to_tensor(
        by_plates, set(trace.symbol_to_dim) - set(trace.plate_to_symbol.values()), ring=_AddFirst()
    )


class _AddFirst(LogRing):
    """Pyro exponentiates each term by itself, which gives 0 when two data sets strongly favour different values."""

    def sumproduct(self, terms: list[Any], dims: set[str]) -> Tensor:
        alike = defaultdict(list)
        for term in terms:
            alike[frozenset(term._pyro_dims).intersection(dims)].append(term)
        totals = []
        for group in alike.values():
            first, *rest = broadcast_all(*group)
            totals.append(sum(rest, first))
            totals[-1]._pyro_dims = first._pyro_dims
        return super().sumproduct(totals, dims)


def _with_weights_folded_in(trace: Trace) -> Trace:
    trace = prune_subsample_sites(trace)
    for site in list(sample_sites(trace)):
        if site["infer"].get("_deterministic"):
            trace.remove_node(site["name"])
        else:
            site["log_prob"] = site["unscaled_log_prob"] = weighted_log_prob(site)
            site["scale"], site["mask"] = 1.0, None
    return trace


class _Scored(dist.TorchDistribution):
    """Stands in for the distribution of a site whose log probability is already known."""

    def __init__(self, log_prob: Tensor, event_shape: torch.Size) -> None:
        self._log_prob = log_prob
        super().__init__(log_prob.shape, event_shape, validate_args=False)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob


class _ScalesInside(Messenger):
    """Pyro's `infer_discrete` ignores scales, so this hands it observed sites that are scaled already."""

    def _pyro_sample(self, site: Site) -> None:
        if site["is_observed"] and not site["infer"].get("_deterministic"):
            site.update(fn=_Scored(weighted_log_prob(site), site["fn"].event_shape), scale=1.0, mask=None)
