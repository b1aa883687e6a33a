"""The Pyro handlers with which `Density` sets and scores a program's sample sites."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyro.distributions as dist
import torch
from pyro.distributions.util import sum_rightmost
from pyro.poutine import Trace
from pyro.poutine.messenger import Messenger
from pyro.poutine.trace_messenger import TraceMessenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import biject_to
from torch.nn.functional import softplus

from rsa_pyro.errors import ModelError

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


class FromPoint:
    """Reads each continuous site's value from one unconstrained vector, and keeps the log Jacobians."""

    def __init__(self, point: Tensor, shapes: Mapping[str, torch.Size], discrete: list[str]) -> None:
        pieces = point.split([shape.numel() for shape in shapes.values()]) if shapes else ()
        self._free = {name: piece.view(shape) for (name, shape), piece in zip(shapes.items(), pieces, strict=True)}
        self.discrete = discrete
        self.rewind()

    def rewind(self) -> None:
        self.unread = dict(self._free)
        self.log_jacobian = torch.zeros(())

    def __call__(self, site: Site) -> Tensor | None:
        if site["name"] in self.discrete:
            return None
        if site["name"] not in self.unread:
            raise changing_sites(site["name"])
        free = self.unread.pop(site["name"])
        if type(unwrapped(site["fn"])) in (dist.Uniform, dist.Beta):
            return self._from_logit(site, free)
        transform = biject_to(site["fn"].support)
        value = transform(free)
        self.log_jacobian = self.log_jacobian + transform.log_abs_det_jacobian(free, value).sum()
        return value

    def _from_logit(self, site: Site, logit: Tensor) -> Tensor:
        """Scores the site too. A Beta with a small shape has mass nearer to 1 than float64 can tell from 1."""
        prior, log_share = unwrapped(site["fn"]), -softplus(-logit, threshold=40)
        log_rest = log_share - logit
        if isinstance(prior, dist.Beta):
            a, b = (shape.double() for shape in prior._dirichlet.concentration.unbind(-1))
            low, width = torch.zeros(()), torch.ones(())
            log_prob = (a - 1) * log_share + (b - 1) * log_rest + ((a + b).lgamma() - a.lgamma() - b.lgamma())
        else:
            low, width = prior.low.double(), prior.high.double() - prior.low.double()
            log_prob = -width.log()
        site["from_logit"] = sum_rightmost(log_prob, site["fn"].event_dim)
        self.log_jacobian = self.log_jacobian + (log_share + log_rest + width.log()).sum()
        inside = torch.finfo(torch.float64)
        return (low + inside.tiny) + width * (1 - inside.eps) * log_share.exp()


def changing_sites(name: str) -> ModelError:
    return ModelError(
        f"The model samples {name!r} on some runs only. Sample every parameter on every run, and branch afterwards."
    )
