"""What a sampler returns, and the loop that runs Markov chains until they have converged."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import torch
from arviz_stats.base import array_stats
from torch import Tensor

from rsa_pyro.errors import ConvergenceError
from rsa_pyro.fitting.inference.density import Density
from rsa_pyro.progress import Progress

LARGEST_R_HAT = 1.01
LARGEST_PARETO_K = 0.7
FEWEST_EFFECTIVE_DRAWS = 25
_FEWEST_TAIL_VALUES = 10
KEPT_PER_EFFECTIVE_DRAW = 4  # longer chains are thinned, so that checks and files stay small
REMEDIES = (
    "Check that the data can tell these parameters apart; fix one of them, or give them tighter priors. "
    "Write group effects as mean + sd * z, with z standard normal."
)


@dataclass
class Draws:
    """Posterior draws by site name, shape (chain, draw, *site shape), with diagnostics in the shape of each site."""

    values: dict[str, Tensor]
    points: Tensor  # the same draws, unconstrained: (chain, draw, dimension)
    ess_bulk: dict[str, np.ndarray]
    ess_tail: dict[str, np.ndarray]
    r_hat: dict[str, np.ndarray]
    sampler: str = ""
    log_evidence: float | None = None
    log_evidence_se: float | None = None
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)

    def add(self, values: dict[str, Tensor]) -> None:
        """Take in more sites, given with chains and draws on one axis, and diagnose them."""
        for name, flat in values.items():
            self.values[name] = flat.reshape(*self.points.shape[:2], *flat.shape[1:]).contiguous()
        if not values:
            return
        columns = [self.values[name].reshape(*self.points.shape[:2], -1).double() for name in values]
        chains = torch.cat(columns, -1).permute(2, 0, 1).contiguous().numpy()
        ends = np.cumsum([column.shape[-1] for column in columns])[:-1]
        with np.errstate(invalid="ignore", divide="ignore"):
            for table, statistic in (
                (self.ess_bulk, array_stats.ess(chains, method="bulk")),
                (self.ess_tail, array_stats.ess(chains, method="tail", prob=(0.05, 0.95))),
                (self.r_hat, array_stats.rhat(chains)),
            ):
                for name, part in zip(values, np.split(statistic, ends), strict=True):
                    table[name] = part.reshape(values[name].shape[1:])

    def shortfall(self, ess: float) -> float:
        """About how many times longer the chains must be. At most 1 means that they have converged."""
        if (self.points == self.points[:, :1]).all(1).any():  # R-hat is undefined for chains that never moved
            return math.inf
        return max((float(part.max(initial=0)) for part in self._shortfalls(ess).values()), default=0.0)

    def _shortfalls(self, ess: float) -> dict[str, np.ndarray]:
        shortfalls = {}
        for name, r_hat in self.r_hat.items():
            each = [(r_hat - 1) / (LARGEST_R_HAT - 1), ess / self.ess_bulk[name], ess / 2 / self.ess_tail[name]]
            shortfalls[name] = np.nan_to_num(np.fmax.reduce(each), posinf=math.inf)
        return shortfalls

    def failure(self, ess: float, sampler: str, advice: str) -> ConvergenceError:
        """The error for chains that fell short, naming the worst parameters."""
        worst = [
            (float(part[index]), name, index)
            for name, part in self._shortfalls(ess).items()
            for index in np.ndindex(part.shape)
        ]
        worst.sort(reverse=True)
        listed = "; ".join(
            f"{name}{list(index) or ''} (R-hat {self.r_hat[name][index]:.3f}, ESS {self.ess_bulk[name][index]:.0f}, "
            f"tail ESS {self.ess_tail[name][index]:.0f})"
            for rank, (shortfall, name, index) in enumerate(worst[:5])
            if shortfall > 1 or not rank
        )
        return ConvergenceError(
            f"{sampler} did not converge, so there is no result. It needs R-hat at most {LARGEST_R_HAT} and an ESS of "
            f"{ess:g}. Worst: {listed}. {REMEDIES} {advice}"
        )


def diagnose(density: Density, points: Tensor) -> Draws:
    """The draws at `points`, shape (chain, draw, dimension)."""
    draws = Draws({}, points, {}, {}, {})
    draws.add(density.constrain(points.flatten(0, 1)))
    return draws


def converge(
    density: Density, extend: Callable[[int], Tensor], *, first: int, most: int, ess: float, progress: Progress
) -> Draws:
    """Lengthen chains until they converge, or clearly will not within `most` steps.

    `extend(n)` gives the next n or more points of each chain, shape (chain, n, dimension).
    """
    wanted, stride = first, 1
    points = extend(first)
    while True:
        chains, length, _ = points.shape
        if (thinning := length // max(math.ceil(KEPT_PER_EFFECTIVE_DRAW * ess / chains), 400)) > 1:
            points, stride = points[:, (length - 1) % thinning :: thinning], stride * thinning
        draws = diagnose(density, points)
        shortfall = draws.shortfall(ess)
        progress("Sampling", min(1 / max(shortfall, 1e-9), 1) * ess, ess)
        if shortfall <= 1 or wanted >= most or (wanted > first and wanted * shortfall > 4 * most):
            return draws
        more = stride * math.ceil(min(wanted * min(max(1.1 * shortfall - 1, 0.2), 2), most - wanted) / stride)
        points = torch.cat([points, extend(more)[:, stride - 1 :: stride]], 1)
        wanted += more


def effective_size(log_weights: Tensor) -> Tensor:
    """Kish's effective sample size along the last axis."""
    return 1 / log_weights.softmax(-1).square().sum(-1)


def log_total(logs: np.ndarray) -> float:
    """SciPy's logsumexp spends far longer on its arguments than on a few thousand numbers."""
    return float(torch.from_numpy(logs).logsumexp(0))


def pareto_k(log_weights: Tensor) -> float:
    """The tail index of importance weights. Above 0.7, averages with them cannot be trusted."""
    finite = log_weights[log_weights.isfinite()]
    # A few weights just above a flat rest look like a heavy tail, though none of them matters.
    if finite.softmax(0).max() < min(0.01, 0.5 / len(finite) ** 0.5):
        return 0.0
    return smoothed_weights(finite.numpy())[1]


def smoothed_weights(log_weights: np.ndarray, relative_ess: float = 1.0) -> tuple[np.ndarray, float]:
    """Normalised log weights, and Pareto k. Where no tail can be fitted, k is 0 if many draws carry them and else ∞."""
    raw = log_weights - log_total(log_weights)
    # Weights that all lie within a factor of 2 have no tail to smooth.
    if np.ptp(log_weights) <= math.log(2):
        return raw, 0.0
    # Discrete parameters give tied weights, and a tail that is fitted to ties misleads. The fit takes its scale from
    # the lowest quarter of the tail, so that must not be flat.
    tail = np.sort(raw)[-math.ceil(min(3 * math.sqrt(len(raw) / relative_ess), len(raw) / 5)) - 1 :]
    if len(np.unique(tail)) >= _FEWEST_TAIL_VALUES and tail[len(tail) // 4] > tail[0]:
        with np.errstate(all="ignore"), suppress(ValueError):
            smoothed, k = array_stats.psislw(-log_weights, r_eff=relative_ess)
            if not np.isnan(smoothed).any() and not np.isnan(k):
                return smoothed, float(k)
    effective = relative_ess / np.exp(2 * raw).sum()
    return raw, 0.0 if effective >= FEWEST_EFFECTIVE_DRAWS else math.inf
