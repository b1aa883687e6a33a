"""Hamiltonian Monte Carlo with many chains in lockstep, so that one batched gradient serves them all."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from rsa_pyro.errors import ConvergenceError
from rsa_pyro.fitting.inference.bridge import add_evidence
from rsa_pyro.fitting.inference.density import Density
from rsa_pyro.fitting.inference.draws import REMEDIES, Draws, converge
from rsa_pyro.fitting.inference.metric import Metric
from rsa_pyro.fitting.inference.smc import possible_prior_draws
from rsa_pyro.progress import Progress

ACCEPTANCES = (0.8, 0.93, 0.985)  # each is aimed at once the last has led to divergences
CLIMBING_WINDOWS, TUNING_WINDOWS = (6, 8, 10, 12), (16, 32)  # iterations between updates of the metric
FEW_DIMENSIONS = 20  # up to here HMC is chosen for awkward shapes, so it starts with smaller steps
MOST_STEPS = 256
USUAL_LEAPFROGS = 3000  # of one chain in a whole fit
PROBES = 64  # trajectories from which the number of steps is chosen
DIVERGENT_ENERGY = 1000.0
TOLERATED_DIVERGENCES = 0.001  # as a share of all trajectories
SEVERAL_MODES = "If the model is symmetric, as a mixture is in its labels, order the parameters."


class Diverged(Exception):
    """Too many trajectories have diverged for the draws to be used."""


def hmc(density: Density, ess: float, progress: Progress, found: Tensor | None = None) -> Draws:
    """Chains start among the points `found`, if any, so that they disagree if those lie in several modes."""
    chains = _Chains(density, progress, found)
    chains.climb()
    caution = int(density.dimension <= FEW_DIMENSIONS)
    for attempt in range(len(ACCEPTANCES)):
        chains.tune([window * 2**attempt for window in TUNING_WINDOWS], ACCEPTANCES[caution])
        first = max(math.ceil(1.5 * ess / chains.count), 200)
        try:
            draws = converge(
                density, chains.extend, first=first, most=first * 10 * (attempt + 1), ess=ess, progress=progress
            )
        except Diverged:
            error = divergence_error(
                "HMC", density, torch.cat(chains.divergences), chains.state.points, chains.trajectories
            )
            if (caution := caution + 1) == len(ACCEPTANCES):
                break
            continue
        if draws.shortfall(ess) <= 1:
            note_divergences(draws, sum(map(len, chains.divergences)), chains.trajectories)
            add_evidence(density, draws)
            return draws
        error = draws.failure(ess, "HMC", SEVERAL_MODES)
    raise error


def note_divergences(draws: Draws, count: int, trajectories: int) -> None:
    if count:
        draws.notes.append(f"{count} of {trajectories:,} trajectories diverged, which is at most 1 in 1,000.")


def divergence_error(sampler: str, density: Density, origins: Tensor, usual: Tensor, total: int) -> ConvergenceError:
    """Names the parameter in which the `origins` of divergent trajectories differ most from the `usual` points."""
    odd, normal = density.constrain(origins), density.constrain(usual)

    def oddness(name: str) -> float:
        return float(((odd[name][:, None] < normal[name]).double().mean((0, 1)) - 0.5).abs().max())

    return ConvergenceError(
        f"{sampler} did not converge, so there is no result: {len(origins)} of {total:,} trajectories diverged even "
        f"with small steps, mostly at unusual values of {max(odd, key=oddness)}. {REMEDIES}"
    )


def starting_points(density: Density, n: int) -> Tensor:
    """Possible points, spread about the prior's centre, since a vague prior's own draws can lie very far out."""
    typical = density.typical_points
    points = typical.median(0).values + typical.std(0).clamp(max=1) * (2 * torch.rand(n, density.dimension) - 1)
    usable = density.log_prob(points).isfinite()
    if not usable.all():
        possible = possible_prior_draws(density, 4 * n).points
        points = torch.where(usable[:, None], points, possible[torch.arange(n) % len(possible)])
    if not density.gradient(points)[1].isfinite().all(1).any():
        raise ConvergenceError(
            'The gradient of the model is not finite where the chains start. Use sampler="smc", which needs none, or '
            "look for the log, root or power of an exact zero."
        )
    return points


@dataclass
class _State:
    points: Tensor
    log_prob: Tensor
    gradient: Tensor

    def where(self, chosen: Tensor, other: "_State") -> "_State":
        return _State(
            torch.where(chosen[:, None], self.points, other.points),
            torch.where(chosen, self.log_prob, other.log_prob),
            torch.where(chosen[:, None], self.gradient, other.gradient),
        )

    def __getitem__(self, index: Tensor) -> "_State":
        return _State(self.points[index], self.log_prob[index], self.gradient[index])


class _Chains:
    def __init__(self, density: Density, progress: Progress, found: Tensor | None) -> None:
        self.density, self.progress = density, progress
        # Further chains cost little while the time goes to calling operations and not to their arithmetic.
        self.count = 32 if density.work < 60_000 else 16 if density.work < math.inf else 4
        points = (
            starting_points(density, self.count) if found is None else found[torch.randint(len(found), (self.count,))]
        )
        self.state = _State(points, *density.gradient(points))
        density.expect_gradients(points, self.count * USUAL_LEAPFROGS)
        self.metric = Metric.diagonal((1 + self.state.gradient.nan_to_num(0, 0, 0).abs().mean(0)).rsqrt())
        self.step_size = torch.full((self.count, 1), 0.25)
        self.steps = 6  # of the longest trajectory
        self.divergences: list[Tensor] = []
        self.trajectories = 0

    def _trajectory(self, start: _State, step_size: Tensor) -> Iterator[tuple[_State, Tensor, Tensor]]:
        """After each leapfrog step: the state, its chance of acceptance, and whether the trajectory has diverged."""
        momentum = torch.randn_like(start.points)
        energy = momentum.square().sum(1) / 2 - start.log_prob
        state, half_kick = start, step_size / 2 * self.metric.pull_back(start.gradient)
        alive = torch.ones_like(energy, dtype=torch.bool)
        diverged = ~alive
        while True:
            momentum = momentum + half_kick
            # A lost trajectory waits at its start, where the model is known to be defined.
            points = torch.where(alive[:, None], state.points + step_size * self.metric.colour(momentum), start.points)
            state = _State(points, *self.density.gradient(points))
            half_kick = step_size / 2 * self.metric.pull_back(state.gradient)
            momentum = momentum + half_kick
            error = momentum.square().sum(1) / 2 - state.log_prob - energy
            lost = alive & ~(error < DIVERGENT_ENERGY)
            # To step where the data are impossible is an ordinary rejection.
            alive, diverged = alive & ~lost, diverged | (lost & (state.log_prob != -math.inf))
            yield state, torch.where(alive, (-error).clamp(max=0).exp(), 0.0), diverged

    def _transition(self) -> tuple[Tensor, Tensor]:
        """Move every chain once. Lengths vary, so that no direction can return to where it began every time."""
        steps = int(torch.randint(_shortest(self.steps), self.steps + 1, ()))
        step_size = self.step_size * (0.7 + 0.45 * torch.rand(self.count, 1))
        proposal, chance, diverged = next(islice(self._trajectory(self.state, step_size), steps - 1, None))
        self.state = proposal.where(torch.rand(self.count) < chance, self.state)
        return chance, diverged

    def _window(self, iterations: int, acceptance: float, *, together: bool) -> _State:
        """Adapt the step size over some iterations, and return their states, shape (iteration, chain, ...)."""
        states = []
        for iteration in range(iterations):
            chance, _ = self._transition()
            if together:
                gain = 0.4 / (1 - acceptance) ** 0.75 / (1 + iteration) ** 0.6
                self.step_size = self.step_size * math.exp(max(gain * (float(chance.mean()) - acceptance), -0.7))
            else:
                self.step_size = self.step_size * (1.2 * (chance[:, None] - acceptance)).exp()
            states.append(vars(self.state).values())
        return _State(*map(torch.stack, zip(*states, strict=True)))

    def climb(self) -> None:
        """Reach the posterior's bulk, each chain with its own step size."""
        for done, iterations in enumerate(CLIMBING_WINDOWS):
            self.progress("Warming up", done, len(CLIMBING_WINDOWS) + len(TUNING_WINDOWS))
            recent = self._window(iterations, 0.65, together=False)[torch.arange(iterations // 2, iterations)]
            heights = recent.log_prob.mean(0)
            # A chain far below the rest is late, or caught on a bump that holds no mass.
            well = heights >= heights.median() - 10 - 3 * math.sqrt(self.density.dimension)
            source = torch.where(
                well, torch.arange(self.count), torch.multinomial(well.double(), self.count, replacement=True)
            )
            self.state, self.step_size = self.state[source], self.step_size[source]
            points, gradients = recent.points[:, well].flatten(0, 1), recent.gradient[:, well].flatten(0, 1)
            self.metric = Metric.fit(points, gradients.nan_to_num(0, 0, 0), correlated=done > 1)
        self.step_size = self.step_size.median().expand(self.count, 1)

    def tune(self, windows: list[int], acceptance: float) -> None:
        """Fit the metric, the step size and the number of steps."""
        for done, iterations in enumerate(windows, len(CLIMBING_WINDOWS) + 1):
            seen = self._window(iterations, acceptance, together=True)
            points, stride = seen.points.flatten(0, 1), math.ceil(iterations / 64)
            self.metric = Metric.fit(points[::stride], seen.gradient.flatten(0, 1)[::stride].nan_to_num(0, 0, 0))
            self._window(iterations // 3, acceptance, together=True)
            self.steps = self._best_length(points)
            self.progress("Warming up", done, len(CLIMBING_WINDOWS) + len(windows))
        self.divergences, self.trajectories = [], 0

    def _best_length(self, points: Tensor) -> int:
        """The number of steps with which the slowest parameters forget their past at the least cost.

        As in ChEES, squared deviations count too, since a trajectory that ends opposite its start has not mixed them.
        """
        centre, spread = points.mean(0), points.std(0).clamp(min=1e-12)

        def features(x: Tensor) -> Tensor:
            standard = (x - centre) / spread
            return torch.cat([standard, standard.abs()], 1)

        start = self.state[torch.arange(PROBES) % self.count]
        origin, variance = features(start.points), features(points).var(0).clamp(min=1e-12)
        jumps: list[Tensor] = []  # one minus the autocorrelation, by number of steps
        best, best_rate = 1, 0.0
        for steps, (state, chance, _) in enumerate(self._trajectory(start, self.step_size[:1] * 0.925), 1):
            jumps.append(
                chance @ (features(state.points) - origin).square().nan_to_num() / (2 * len(origin) * variance)
            )
            jump = torch.stack(jumps[_shortest(steps) - 1 :]).mean(0)
            slowest = float(jump.topk(1 + len(jump) // 100, largest=False).values.mean().clamp(max=1))
            rate = slowest / (2 - slowest) / (steps + _shortest(steps) + 1)
            best_rate = max(best_rate, rate)
            if rate >= 0.9 * best_rate:  # of nearly equal lengths, the longest brings R-hat down soonest
                best = steps
            if steps >= min(1.2 * best + 2, MOST_STEPS):
                break
        return best

    def extend(self, iterations: int) -> Tensor:
        allowed = TOLERATED_DIVERGENCES * (self.trajectories + self.count * iterations)
        visited = []
        for _ in range(iterations):
            origins = self.state.points
            _, diverged = self._transition()
            visited.append(self.state.points)
            self.trajectories += self.count
            if diverged.any():
                self.divergences.append(origins[diverged])
                if sum(map(len, self.divergences)) > allowed:
                    raise Diverged
        return torch.stack(visited, 1)


def _shortest(steps: int) -> int:
    return math.ceil(steps / 3)
