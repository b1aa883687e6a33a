"""Pyro's No-U-Turn sampler, one chain after another."""

import math
from typing import Any

import torch
from pyro.infer import NUTS
from torch import Tensor

from rsa_pyro.fitting.inference.bridge import add_evidence
from rsa_pyro.fitting.inference.density import Density
from rsa_pyro.fitting.inference.draws import Draws, converge
from rsa_pyro.fitting.inference.hmc import (
    SEVERAL_MODES,
    TOLERATED_DIVERGENCES,
    Diverged,
    divergence_error,
    note_divergences,
    starting_points,
)
from rsa_pyro.progress import Progress

CHAINS = 4
WARM_UP = 250
ACCEPTANCES = (0.8, 0.97)
MOST_DENSE_DIMENSIONS = 20


def nuts(density: Density, ess: float, progress: Progress) -> Draws:
    for acceptance in ACCEPTANCES:
        chains = _Chains(density, acceptance, progress)
        first = max(math.ceil(1.5 * ess / CHAINS), 150)
        try:
            draws = converge(density, chains.extend, first=first, most=10 * first, ess=ess, progress=progress)
        except Diverged:
            error = divergence_error(
                "NUTS", density, torch.stack(chains.divergences), chains.latest, chains.trajectories
            )
            continue
        if draws.shortfall(ess) > 1:
            raise draws.failure(ess, "NUTS", SEVERAL_MODES)
        note_divergences(draws, len(chains.divergences), chains.trajectories)
        add_evidence(density, draws)
        return draws
    raise error


class _Potential(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, point: Tensor, density: Density) -> Tensor:
        log_prob, gradient = density.gradient(point.detach()[None])
        context.slope = -gradient[0]
        return -log_prob[0]

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        return upstream[0] * context.slope, None


class _Chains:
    def __init__(self, density: Density, acceptance: float, progress: Progress) -> None:
        self.kernels, self.states = [], []
        self.divergences: list[Tensor] = []
        self.trajectories = 0
        self.latest = starting_points(density, CHAINS)
        for chain, start in enumerate(self.latest):
            kernel = NUTS(
                potential_fn=lambda state: _Potential.apply(state["point"], density),
                full_mass=density.dimension <= MOST_DENSE_DIMENSIONS,
                target_accept_prob=acceptance,
            )
            kernel.initial_params = state = {"point": start.clone()}
            kernel.setup(WARM_UP)
            for iteration in range(WARM_UP):
                state = kernel.sample(state)
                progress("Warming up", chain * WARM_UP + iteration + 1, CHAINS * WARM_UP)
            self.kernels.append(kernel)
            self.states.append(state)

    def extend(self, iterations: int) -> Tensor:
        visited = []
        for chain, kernel in enumerate(self.kernels):
            for _ in range(iterations):
                self.states[chain] = kernel.sample(self.states[chain])
                visited.append(self.states[chain]["point"].detach())
        self.trajectories += CHAINS * iterations
        points = torch.stack(visited).view(CHAINS, iterations, -1)
        self.latest = points.flatten(0, 1)[-200:]
        for chain, kernel in zip(points, self.kernels, strict=True):
            earlier = self.trajectories // CHAINS - iterations
            self.divergences += [chain[at - earlier] for at in kernel.diagnostics()["divergences"] if at >= earlier]
        if len(self.divergences) > TOLERATED_DIVERGENCES * self.trajectories:
            raise Diverged
        return points
