"""The mass of a density between edges, in logarithms, with bins on the first axis and the batch after it.

No step branches on a value, and quadrature nodes follow the density without passing gradients, so the results can be
traced and differentiated to any order.
"""

import math
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor
from torch.distributions import Beta, Distribution, Gamma, Normal, constraints

from rsa_pyro.core import scaled
from rsa_pyro.core.scaled import Scaled
from rsa_pyro.errors import ModelError

_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(16)
_WIDEST_PIECE = 1.7  # in log odds
_END = 0.01  # nearer than this to 0 or 1, a Beta density may diverge
_NEGLIGIBLE = 21.0  # a density is ignored where its logarithm has fallen this far below its piece's highest
_SERIES_TERMS = 16
_TANH_SINH_STEP = 1 / 12
_TANH_SINH_STEPS = np.arange(-72, 73) * _TANH_SINH_STEP
_LEAST_DIFFERENCE = 1e-6  # a smaller difference of cumulative probabilities has lost too many digits
_FAR = 1e100


def nodes_per_bin(distribution: Distribution) -> int:
    return len(_GAUSS_NODES) if isinstance(distribution, Beta) else 2 * len(_TANH_SINH_STEPS)


def between(distribution: Distribution, edges: tuple[float, ...], batch_ndim: int, owner: str) -> Scaled:
    """Each bin's mass, up to a common factor."""
    if support_of(distribution).is_discrete:
        raise ModelError(f"{owner} is discrete already. Leave out edges= to take its probability at each value.")

    def lead(parameter: Tensor) -> Tensor:
        return parameter.double().reshape((1,) * (1 + batch_ndim - parameter.ndim) + parameter.shape)

    if isinstance(distribution, Normal):
        return _normal(lead(distribution.loc), lead(distribution.scale), edges)
    if isinstance(distribution, Beta):
        return _beta(lead(distribution.concentration1), lead(distribution.concentration0), edges)
    return _any(distribution, lead(centre(distribution)), edges)


def centre(distribution: Distribution) -> Tensor:
    """A point well inside the support: the mode or else the mean, where there is one."""
    support = support_of(distribution)
    low, high = _bounds(distribution)
    point = torch.where(
        high < math.inf, torch.where(low > -math.inf, (low + high) / 2, high - 1), low.clamp(min=-1) + 1
    )
    point = point.floor() if support.is_discrete else point
    for name in ("mean", "mode"):
        with suppress(NotImplementedError):
            candidate = getattr(distribution, name).detach().double()
            inside = (candidate > low) & (candidate < high) & support.check(candidate)
            point = torch.where(inside, candidate, point.to(candidate.device))
    return point.expand(distribution.batch_shape)


def support_of(distribution: Distribution) -> constraints.Constraint:
    return distribution.support or constraints.real


def _bounds(distribution: Distribution) -> tuple[Tensor, Tensor]:
    low = getattr(distribution.support, "lower_bound", -math.inf)
    high = getattr(distribution.support, "upper_bound", math.inf)
    return torch.as_tensor(low, dtype=torch.float64).detach(), torch.as_tensor(high, dtype=torch.float64).detach()


def _column(values: object, like: Tensor) -> Tensor:
    """Constants, with room after their axes for the batch that follows the first axis of `like`."""
    tensor = torch.tensor(values, dtype=like.dtype, device=like.device)
    return tensor.reshape(tensor.shape + (1,) * (like.ndim - 1))


def _normal(loc: Tensor, scale: Tensor, edges: tuple[float, ...]) -> Scaled:
    finite = [edge if math.isfinite(edge) else 0 for edge in edges]
    z = (_column(finite, loc) - loc) / (scale * math.sqrt(2))
    if math.isinf(edges[0]) or math.isinf(edges[-1]):
        z = torch.where(_column(edges, loc).isinf(), _column(edges, loc), z)
    above = z > 0
    distance = torch.where(above, z, -z).clamp(max=_FAR)
    # Twice the smaller tail at each edge. The gradient of log_ndtr overflows far out, and this one does not.
    tail = torch.special.erfcx(distance).log() - distance * distance
    near, far = torch.where(above[:-1], tail[:-1], tail[1:]), torch.where(above[:-1], tail[1:], tail[:-1])
    central = above[:-1] != above[1:]
    share = -torch.expm1(torch.where(central, far, far - near)) - torch.where(central, torch.expm1(near), 0)
    return Scaled(share, torch.where(central, 0, near))


@lru_cache(maxsize=32)
def _beta_pieces(edges: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Cuts on the log-odds scale, and the pieces that make up each bin, padded with −1.

    The pieces are: the stretches between cuts, the stretch beyond either outer cut, and the tail beyond each of those.
    """
    bounds = logit(np.clip(edges, 0, 1))
    fixed = np.unique([*bounds[np.isfinite(bounds)], logit(_END), logit(1 - _END)])
    parts = [np.linspace(low, high, math.ceil((high - low) / _WIDEST_PIECE) + 1)[1:] for low, high in pairwise(fixed)]
    cuts = np.concatenate([fixed[:1], *parts])
    starts = np.array([*cuts[:-1], *[-_FAR, cuts[-1]] * 2])
    members = [np.flatnonzero((starts >= low) & (starts < high)) for low, high in pairwise(bounds)]
    most = max(1, *map(len, members))
    return cuts, np.array([[*pieces, *[-1] * (most - len(pieces))] for pieces in members]).T.copy()


def _beta(a: Tensor, b: Tensor, edges: tuple[float, ...]) -> Scaled:
    """In log odds y the density is exp(a y − (a + b) log(1 + exp y)): smooth and log-concave for any shapes."""
    cuts, members = _beta_pieces(edges)
    n = a + b
    # Mirrored, the upper end is a lower end with the shapes exchanged.
    shapes = torch.cat([a, b])
    outermost = _column(expit([cuts[0], -cuts[-1]]), a)
    shape, total = shapes.detach(), n.detach()
    start = torch.minimum(outermost / 2, (shape + 1) / (4 * total))
    stop = torch.minimum(outermost, (shape + (2 * _NEGLIGIBLE * shape).sqrt() + _NEGLIGIBLE) / total)
    inner = [_column(part, a).expand(-1, *a.shape[1:]) for part in (cuts[:-1], cuts[1:])]
    low = torch.cat([inner[0], start[:1].logit(), -stop[1:].logit()])
    high = torch.cat([inner[1], stop[:1].logit(), -start[1:].logit()])

    low, high = _beta_windows(a.detach(), total, low, high)
    y = torch.addcmul(low, high - low, _column((_GAUSS_NODES[:, None] + 1) / 2, a))
    terms = torch.addcmul(torch.addcmul(_column(np.log(_GAUSS_WEIGHTS[:, None] / 2), a), a, y), -n, y.exp().log1p())
    shift = terms.detach().amax(0)
    stretches = ((terms - shift).exp().sum(0) * (high - low)).log() + shift

    # The hypergeometric series of the incomplete beta function; below `start` each term is under a quarter of the last.
    k = _column(np.arange(_SERIES_TERMS)[:, None], a)
    series = (start * (n + k) / (shapes + (k + 1))).log().cumsum(0).exp().sum(0)
    tails = shapes * start.log() + torch.cat([b, a]) * (-start).log1p() + series.log1p() - shapes.log()

    pieces = torch.cat([stretches, tails])[torch.as_tensor(members, device=a.device)]
    masses = Scaled(_column(members >= 0, a), pieces, binary=True)
    masses = masses.reduced(lambda t: t.sum(0, keepdim=True), lambda t: t.amax(0, keepdim=True))
    return masses.map(lambda t: t[0])


def _beta_windows(a: Tensor, n: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """The part of each piece that holds its mass, so that the nodes find a density however narrow it is."""
    peak = torch.minimum(torch.maximum((a / n).logit(), low), high)
    x = peak.sigmoid()
    slope, curvature = (a - n * x).abs(), n * x * (1 - x)
    reach = 2 * _NEGLIGIBLE / (slope + (slope * slope + 2 * _NEGLIGIBLE * curvature).sqrt())
    side = _column([[-1], [1]], a)
    room = torch.stack([peak - low, high - peak])
    guess = torch.minimum(reach, room)
    # The fall is convex in the distance, so one Newton step can only overshoot.
    step = side * guess
    fall = n * (x * step.expm1()).log1p() - a * step
    steepness = (a - n * (peak + step).sigmoid()).abs().clamp(min=1 / _FAR)
    window = peak + side * torch.minimum(guess + (_NEGLIGIBLE - fall) / steepness, room)
    return window[0], window[1]


def _any(distribution: Distribution, middle: Tensor, edges: tuple[float, ...]) -> Scaled:
    lowest, highest = (bound.to(middle.device) for bound in _bounds(distribution))
    bounds = torch.minimum(torch.maximum(_column(edges, middle), lowest), highest).expand(-1, *middle.shape[1:])
    masses = _by_quadrature(distribution, middle, bounds, lowest, highest)
    # The cumulative function of a Gamma has no gradient in its shape.
    if isinstance(distribution, Gamma) or isinstance(getattr(distribution, "base_dist", None), Gamma):
        return masses
    inside = (bounds > lowest) & (bounds < highest)
    try:
        cumulative = torch.where(inside, distribution.cdf(torch.where(inside, bounds, middle)), bounds >= highest)
    except NotImplementedError:
        return masses
    difference = cumulative[1:] - cumulative[:-1]
    exact = difference > _LEAST_DIFFERENCE
    return Scaled(torch.where(exact, difference, masses.mantissa), torch.where(exact, 0, masses.scale))  # type: ignore[arg-type]


def _by_quadrature(
    distribution: Distribution, middle: Tensor, bounds: Tensor, lowest: Tensor, highest: Tensor
) -> Scaled:
    """Tanh-sinh on either side of the centre. Its nodes crowd to the ends, where peaks, kinks and poles then lie."""
    split = torch.minimum(torch.maximum(middle, bounds[:-1]), bounds[1:]).clamp(-_FAR, _FAR)
    end = torch.stack([bounds[:-1], bounds[1:]])
    steps = _TANH_SINH_STEPS[:, None, None]
    u = _column(math.pi * np.sinh(steps), middle)
    log_step = _column(np.log(math.pi * np.cosh(steps) * _TANH_SINH_STEP), middle)
    endless = end.isinf()
    span = torch.where(endless, end.sign(), end - split)
    # Measured from the nearer end, so that a node can come within 1e-270 of a pole at 0.
    x = torch.where(u < 0, split + span * u.sigmoid(), end - span * (-u).sigmoid())
    x = torch.where(endless, split + span * (u / 16).exp(), x)
    log_weight = torch.where(endless, u / 16 - math.log(16), (u.sigmoid() * (-u).sigmoid()).log()) + log_step
    usable = (x > lowest) & (x < highest) & (span != 0)
    terms = distribution.log_prob(torch.where(usable, x, middle)) + log_weight + span.abs().log()
    masses = scaled.exp(torch.where(usable, terms, -math.inf))
    masses = masses.reduced(lambda t: t.sum((0, 1), keepdim=True), lambda t: t.amax((0, 1), keepdim=True))
    return masses.map(lambda t: t[0, 0])
