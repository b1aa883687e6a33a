"""How the values of a program's continuous sites lie in one unconstrained vector."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyro.distributions as dist
import torch
from pyro.distributions.util import sum_rightmost
from torch import Tensor
from torch.distributions import biject_to
from torch.nn.functional import softplus

from rsa_pyro.errors import ModelError
from rsa_pyro.fitting.inference.sites import Site, unwrapped

# A logit's tails are exponential, and very long where mass piles on a bound. Past this size they are drawn in.
KNEE = 1.5
_FLOAT = torch.finfo(torch.float64)


class Layout:
    """Uniform and Beta sites come first, as logit = KNEE sinh(x / KNEE). The others use torch's bijections."""

    def __init__(self, latents: list[Site]) -> None:
        self.discrete = [s["name"] for s in latents if s["fn"].has_enumerate_support or s["fn"].support.is_discrete]
        continuous = [site for site in latents if site["name"] not in self.discrete]
        self.names = [site["name"] for site in continuous]
        self.bounded = {site["name"]: site["value"].shape for site in continuous if _is_bounded(site)}
        # Not `inverse_shape`, which takes a third of a second to import SymPy.
        self.others = {
            site["name"]: _bijection(site).inv(site["value"]).shape
            for site in continuous
            if site["name"] not in self.bounded
        }
        self.sizes = [sum(shape.numel() for shape in part.values()) for part in (self.bounded, self.others)]

    def owners(self) -> list[str]:
        """The site of each coordinate."""
        return [name for name, shape in (self.bounded | self.others).items() for _ in range(shape.numel())]

    def point(self, sites: Mapping[str, Site]) -> Tensor:
        """The vector for the values at these sites."""
        logits, others = (
            _joined(_bijection(sites[name]).inv(sites[name]["value"]) for name in part)
            for part in (self.bounded, self.others)
        )
        return torch.cat([KNEE * (logits / KNEE).asinh(), others])


class Reader:
    """Gives each continuous site its value at `point`, and sums the log Jacobians."""

    def __init__(self, layout: Layout, point: Tensor) -> None:
        self.layout = layout
        bounded, others = point.split(layout.sizes) if layout.bounded and layout.others else (point, point)
        self._pieces: dict[str, Any] = dict(zip(layout.others, _pieces(others, layout.others), strict=True))
        self._log_jacobian = torch.zeros(())
        if layout.bounded:
            angle = bounded / KNEE
            logit = KNEE * angle.sinh()
            log_share = -softplus(-logit, threshold=40)
            log_rest = log_share - logit
            self._log_jacobian = (log_share + log_rest + angle.cosh().log()).sum()
            parts = (_pieces(whole, layout.bounded) for whole in (log_share.exp(), log_share, log_rest))
            self._pieces.update(zip(layout.bounded, zip(*parts, strict=True), strict=True))
        self.rewind()

    def rewind(self) -> None:
        """Get ready for another run of the program."""
        self.unread, self.log_jacobian = dict(self._pieces), self._log_jacobian

    def __call__(self, site: Site) -> Tensor | None:
        name = site["name"]
        if name in self.layout.discrete:
            return None
        if name not in self.unread or _is_bounded(site) != (name in self.layout.bounded):
            raise changing_sites(name)
        if name in self.layout.bounded:
            return self._within_bounds(site, *self.unread.pop(name))
        free, transform = self.unread.pop(name), biject_to(site["fn"].support)
        value = transform(free)
        self.log_jacobian = self.log_jacobian + transform.log_abs_det_jacobian(free, value).sum()
        return value

    def _within_bounds(self, site: Site, share: Tensor, log_share: Tensor, log_rest: Tensor) -> Tensor:
        """Scores the site too. A Beta with a small shape has mass nearer to 1 than float64 can tell from 1."""
        prior = unwrapped(site["fn"])
        if isinstance(prior, dist.Beta):
            a, b = (shape.double() for shape in prior._dirichlet.concentration.unbind(-1))
            low, width = torch.zeros(()), torch.ones(())
            log_prob = (a - 1) * log_share + (b - 1) * log_rest + ((a + b).lgamma() - a.lgamma() - b.lgamma())
        else:
            low, width = prior.low.double(), prior.high.double() - prior.low.double()
            log_prob = -width.log()
            self.log_jacobian = self.log_jacobian - log_prob.sum()
        site["from_logit"] = sum_rightmost(log_prob, site["fn"].event_dim)
        return (low + _FLOAT.tiny) + width * (1 - _FLOAT.eps) * share


def changing_sites(name: str) -> ModelError:
    return ModelError(
        f"The model samples {name!r} on some runs only, or from different kinds of prior. "
        "Sample every parameter in the same way on every run, and branch afterwards."
    )


def _is_bounded(site: Site) -> bool:
    return type(unwrapped(site["fn"])) in (dist.Uniform, dist.Beta)


def _bijection(site: Site) -> Any:
    try:
        return biject_to(site["fn"].support)
    except NotImplementedError:
        raise ModelError(
            f"The prior of {site['name']!r} has a support that cannot be sampled, {site['fn'].support}. "
            "Sample it from a standard distribution and transform the result."
        ) from None


def _pieces(vector: Tensor, shapes: Mapping[str, torch.Size]) -> list[Tensor]:
    pieces = vector.split([shape.numel() for shape in shapes.values()]) if shapes else ()
    return [piece.view(shape) for piece, shape in zip(pieces, shapes.values(), strict=True)]


def _joined(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([torch.zeros(0), *(tensor.flatten() for tensor in tensors)])
