"""The Pyro handlers with which `Density` sets and scores a program's sample sites."""

from collections.abc import Callable, Iterator
from typing import Any

import pyro.distributions as dist
import torch
from pyro.poutine import Trace
from pyro.poutine.messenger import Messenger
from pyro.poutine.trace_messenger import TraceMessenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

Site = Any  # Pyro's message for one sample statement


def is_latent(site: Site) -> bool:
    return not (site["is_observed"] or site_is_subsample(site) or isinstance(unwrapped(site["fn"]), dist.Delta))


def unwrapped(distribution: Any) -> Any:
    while isinstance(distribution, torch.distributions.Independent):
        distribution = distribution.base_dist
    return distribution


def run(program: Callable[[], Any]) -> Trace:
    """Unlike `get_trace`, this adds no table of shapes to the program's own errors."""
    with TraceMessenger() as tracer:
        program()
    return tracer.trace


def sample_sites(trace: Trace) -> Iterator[Site]:
    return (site for site in trace.nodes.values() if site["type"] == "sample" and not site_is_subsample(site))


def weighted_log_prob(site: Site) -> Tensor:
    """A site's log probability under its scale and mask. A count of zero cancels even an impossible response."""
    log_prob = (site["from_logit"] if "from_logit" in site else site["fn"].log_prob(site["value"])).double()
    scale = torch.as_tensor(site["scale"])
    kept = (scale != 0) & torch.as_tensor(True if site["mask"] is None else site["mask"])
    if not kept.all():
        log_prob = torch.where(kept, log_prob, 0.0)
    return log_prob if isinstance(site["scale"], float) and site["scale"] == 1 else log_prob * scale


class Finished(Exception):
    """Ends a run of the program once the rest of it is not needed."""


class SetValues(Messenger):
    """Gives each latent site the value that `choose(site)` returns, or leaves it to be drawn if that is None."""

    def __init__(self, choose: Callable[[Site], Tensor | None], *, stop_after: str | None = None) -> None:
        super().__init__()
        self.choose, self.stop_after = choose, stop_after
        self.sites: dict[str, Site] = {}

    def _pyro_sample(self, site: Site) -> None:
        if is_latent(site) and (value := self.choose(site)) is not None:
            site["value"] = value

    def _pyro_post_sample(self, site: Site) -> None:
        if is_latent(site):
            if site["value"].is_floating_point():
                site["value"] = site["value"].double()
            self.sites[site["name"]] = site
            if site["name"] == self.stop_after:
                raise Finished

    @property
    def values(self) -> dict[str, Tensor]:
        return {name: site["value"] for name, site in self.sites.items()}
