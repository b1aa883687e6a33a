"""The maximum of the likelihood or the posterior density, from many starts."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from rsa_pyro.errors import ConvergenceError, InputError, suggest
from rsa_pyro.fitting.inference.density import Density, isolated
from rsa_pyro.fitting.inference.smc import possible_prior_draws
from rsa_pyro.progress import Progress

SAME_HEIGHT = 1e-3


@dataclass(frozen=True)
class Maximum:
    """`height` is the quantity that was maximised, and `agreeing` of the `starts` reached it."""

    values: dict[str, Tensor]
    log_likelihood: float
    height: float
    starts: int
    agreeing: int


def maximize(
    density: Density,
    *,
    starts: int = 16,
    seed: int = 0,
    of: Literal["likelihood", "posterior"] = "likelihood",
    progress: Progress | None = None,
) -> Maximum:
    """The highest point that L-BFGS reaches within the priors' support. Discrete sites are summed out."""
    if of not in ("likelihood", "posterior"):
        raise InputError(f"Cannot maximise {of!r}. {suggest(of, ['likelihood', 'posterior'])}")
    if density.booleans:
        raise InputError(f"The Boolean table {density.booleans[0]!r} has no gradient to climb. Use fit.")
    if starts < 1:
        raise InputError(f"The number of starts must be at least 1, not {starts}.")
    with isolated(seed):
        drawn = possible_prior_draws(density, 16 * starts)
        # Half of the starts are the best prior draws. The rest are any, in case the best all lie on one hill.
        order = drawn.log_likelihood.argsort(descending=True)
        best, rest = order[: (starts + 1) // 2], order[(starts + 1) // 2 :].sort().values
        ends = []
        for start in drawn.points[torch.cat([best, rest])[:starts]]:
            ends.append(_climb(density, start, of) if density.dimension else start)
            if progress:
                progress("Maximising", len(ends), starts)
        points = torch.stack(ends)
        heights = density.gradient(points, of)[0].nan_to_num(-math.inf, math.inf, -math.inf)
        top = int(heights.argmax())
        if not heights[top].isfinite():
            raise ConvergenceError(f"The {of} of {', '.join(density.shapes)} has no finite maximum. Bound the priors.")
        return Maximum(
            {name: value[0] for name, value in density.constrain(points[top, None]).items()},
            float(density.evaluate(points[top, None])[1]),
            float(heights[top]),
            len(points),
            int((heights > heights[top] - SAME_HEIGHT).sum()),
        )


def _climb(density: Density, start: Tensor, of: Literal["likelihood", "posterior"]) -> Tensor:
    worst = -math.inf
    # A program that leaves torch, as `.item()` does, hides part of its gradient.
    differentiable = density.work < math.inf

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal worst
        value, gradient = density.gradient(torch.tensor(x)[None], of)
        if not value.isfinite():
            return worst + abs(worst) + 1, np.zeros_like(x)  # finite, so that the line search backs off
        worst = max(worst, -float(value))
        if not (differentiable and gradient.isfinite().all()):
            nudges = 1e-6 * torch.eye(len(x))
            up, down = density.gradient(torch.tensor(x) + torch.cat([nudges, -nudges]), of)[0].chunk(2)
            gradient = ((up - down) / 2e-6).nan_to_num(0, 0, 0)
        return -float(value), -gradient.flatten().numpy()

    options = {"ftol": 1e-13, "gtol": 1e-6, "maxiter": 2000, "maxcor": 20}
    return torch.tensor(minimize(loss, start.numpy(), jac=True, method="L-BFGS-B", options=options).x)
