"""Cut fits, in which later data do not feed back into earlier parameters (Plummer, 2015).

The part of the program before the cut is fitted by itself. Each of its draws then gets a Markov chain of its own over
the remaining parameters, and all those chains move in one batch.
"""

import time
from contextlib import suppress

import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor

from rsa_pyro.errors import ConvergenceError, ModelError
from rsa_pyro.fitting import inference
from rsa_pyro.fitting.inference.density import Density, isolated
from rsa_pyro.fitting.inference.draws import diagnose
from rsa_pyro.fitting.inference.sites import Finished, Site
from rsa_pyro.fitting.problem import Run
from rsa_pyro.progress import Progress

CUT = "(cut)"
MOST_LATER_DIMENSIONS = 20
_TWINS = 128  # draws that get a second chain, which shows whether a chain forgets its start
_FIRST_LENGTH, _MOST_LENGTH = 12, 1536
_LEAST_EFFECTIVE = 2.5  # draws in the second half of a chain; its end then hardly depends on its start


def cut() -> None:
    """A statement in a model: the parameters sampled so far see only the data observed so far.

    Later parameters are fitted given each draw of the earlier ones, so the uncertainty in those carries over.
    """
    pyro.factor(CUT, torch.zeros(()))


def is_cut(run: Run) -> bool:
    return CUT in run.trace.nodes


class _StopAtCut(Messenger):
    def _pyro_sample(self, site: Site) -> None:
        if site["name"] == CUT:
            raise Finished


def sample(run: Run, sampler: str, *, seed: int, ess: float, progress: Progress | None = None) -> inference.Draws:
    """As `inference.sample`, heeding the model's cut if it has one."""
    whole = run.density
    if not is_cut(run):
        return inference.sample(whole, sampler, seed=seed, ess=ess, progress=progress)

    def until_cut() -> None:
        with suppress(Finished), _StopAtCut():
            run.program()

    started, earlier = time.perf_counter(), Density(until_cut, device=whole.device)
    _require_cuttable(earlier, whole)
    draws = inference.sample(earlier if earlier.dimension else whole, sampler, seed=seed, ess=ess, progress=progress)
    if earlier.dimension:
        first = draws
        with isolated(seed):
            is_later = torch.tensor([name not in earlier.shapes for name in whole.owners])
            points = torch.zeros(first.points.shape[:2].numel(), whole.dimension)
            points[:, ~is_later] = first.points.flatten(0, 1)
            if is_later.any():
                points[:, is_later] = _draw_later(whole, points, is_later, progress)
            draws = diagnose(whole, points.unflatten(0, first.points.shape[:2]))
            draws.add(whole.draw_discrete(points))
        draws.values = {name: draws.values[name] for name in whole.shapes}
        draws.sampler, draws.notes = first.sampler, first.notes
    later = [name for name in whole.shapes if name not in earlier.shapes]
    draws.notes = [note for note in draws.notes if "evidence" not in note]
    draws.notes.append(
        f"This is a cut fit: the data after the cut inform only {', '.join(later) or 'no parameter'}. It is no "
        "Bayesian posterior, so it has neither evidence nor a leave-one-out score. Cross-validate to compare it."
    )
    draws.log_evidence = draws.log_evidence_se = None
    draws.seconds = time.perf_counter() - started
    return draws


def _require_cuttable(earlier: Density, whole: Density) -> None:
    if earlier.discrete:
        raise ModelError(f"The discrete parameter {earlier.discrete[0]!r} comes before the cut. Sample it afterwards.")
    if earlier.dimension and (later := whole.dimension - earlier.dimension) > MOST_LATER_DIMENSIONS:
        raise ModelError(
            f"A cut fit takes at most {MOST_LATER_DIMENSIONS} parameters after the cut, and this model has {later}. "
            "Fit it jointly, or sample some of them before the cut."
        )


def _draw_later(density: Density, points: Tensor, is_later: Tensor, progress: Progress | None) -> Tensor:
    """For each point, a draw of its later coordinates given the others."""
    twins = points[torch.arange(_TWINS) * len(points) // _TWINS].repeat(2, 1)
    # A pilot on few chains finds the posterior, so that the many start near it.
    pilot = _Chains(density, twins, is_later, density.prior_points(2 * _TWINS)[:, is_later])
    pilot.settle(progress)
    given = torch.cat([twins, points])
    chains = _Chains(density, given, is_later, pilot.free[torch.randint(2 * _TWINS, (len(given),))])
    chains.settle(progress)
    return chains.free[2 * _TWINS :]


class _Chains:
    """A Metropolis chain for each row of `given`. The first rows are two copies of the same draws."""

    def __init__(self, density: Density, given: Tensor, is_free: Tensor, free: Tensor) -> None:
        self.density, self.given, self.is_free, self.free = density, given, is_free, free
        self.log_prob = self._log_prob(free)
        self.walking = False

    def _log_prob(self, free: Tensor) -> Tensor:
        return self.density.log_prob(self.given.masked_scatter(self.is_free, free))

    def _move(self) -> None:
        """Propose from the population or, when little of that is accepted, step by a difference between twins."""
        size, width = self.free.shape
        if self.walking:
            gaps = (self.free[:_TWINS] - self.free[_TWINS : 2 * _TWINS])[torch.randint(_TWINS, (size,))]
            proposed = self.free + gaps * torch.randn(size, 1) * (2 / width) ** 0.5
            correction = torch.zeros(())
        else:
            spread = torch.linalg.cholesky(torch.atleast_2d(self.free.T.cov()) + 1e-18 * torch.eye(width))
            population = dist.MultivariateStudentT(torch.tensor(6.0), self.free.mean(0), spread)
            proposed = population.sample(torch.Size([size]))
            correction = population.log_prob(self.free) - population.log_prob(proposed)
        log_prob = self._log_prob(proposed)
        accepted = (torch.rand(size).log() < log_prob - self.log_prob + correction) | self.log_prob.isinf()
        self.free = torch.where(accepted[:, None], proposed, self.free)
        self.log_prob = torch.where(accepted, log_prob, self.log_prob)
        self.walking = not self.walking and bool(accepted.sum() < 0.3 * size)

    def settle(self, progress: Progress | None) -> None:
        """Run until twins, which have the same target, differ no more than their own wandering explains."""
        visited: list[Tensor] = []
        length = _FIRST_LENGTH
        while length <= _MOST_LENGTH:
            while len(visited) < length:
                self._move()
                visited.append(self.free[: 2 * _TWINS].clone())
                if progress:
                    progress("Sampling after the cut", len(visited), length)
            recent = torch.stack(visited[length // 2 :]).unflatten(1, (2, _TWINS))
            within, between = recent.var(0).mean((0, 1)), recent.mean(0).var(0).mean(0)
            if (within > _LEAST_EFFECTIVE * between).all() and self.log_prob.isfinite().all():
                return
            length *= 2
        raise ConvergenceError(
            f"The parameters after the cut did not converge in {_MOST_LENGTH:,} steps, so there is no result. Check "
            "that the later data are possible under every draw of the earlier parameters, or fit jointly."
        )
