"""Choose a sampler and run it."""

import math
import time

import torch

from rsa_pyro.data.memory import require_memory
from rsa_pyro.errors import ConvergenceError, InputError, suggest
from rsa_pyro.fitting.inference.booleans import score_function
from rsa_pyro.fitting.inference.density import Density, isolated
from rsa_pyro.fitting.inference.draws import KEPT_PER_EFFECTIVE_DRAW, Draws, diagnose
from rsa_pyro.fitting.inference.hmc import hmc
from rsa_pyro.fitting.inference.independence import NotCovered, smc
from rsa_pyro.fitting.inference.nuts import nuts
from rsa_pyro.fitting.inference.svi import svi
from rsa_pyro.options import require_seed
from rsa_pyro.progress import Progress

_SAMPLERS = {"smc": smc, "hmc": hmc, "nuts": nuts, "svi": svi}
SAMPLERS = ("auto", *_SAMPLERS)
MOST_SMC_DIMENSIONS = 20
MOST_SMC_DIMENSIONS_ON_REQUEST = 100


def sample(
    density: Density, sampler: str = "auto", *, seed: int = 0, ess: float = 1000, progress: Progress | None = None
) -> Draws:
    """Draw from the posterior until every parameter has R-hat ≤ 1.01, a bulk ESS of `ess` and a tail ESS of half that.

    Raises `ConvergenceError` if that cannot be reached. The same seed gives the same draws.
    """
    if sampler not in SAMPLERS:
        raise InputError(f"There is no sampler {sampler!r}. {suggest(sampler, SAMPLERS)}")
    if not 1 <= ess < math.inf:
        raise InputError(f"The effective sample size must be a number of at least 1, not {ess}.")
    seed = require_seed(seed)
    if sampler == "smc" and density.dimension > MOST_SMC_DIMENSIONS_ON_REQUEST:
        raise InputError(
            f"SMC takes at most {MOST_SMC_DIMENSIONS_ON_REQUEST} parameters, and this model has {density.dimension}. "
            'Use sampler="hmc".'
        )
    copies = 8 * KEPT_PER_EFFECTIVE_DRAW  # proposals, chains before thinning, and the diagnostics' own
    require_memory(8 * copies * ess * (density.dimension + 8), f"An ESS of {ess:,.0f}", "Ask for a smaller one.")
    started = time.perf_counter()
    with isolated(seed):
        draws = _run(density, sampler, ess, progress or (lambda description, done, total: None))
        draws.add(density.draw_discrete(draws.points.flatten(0, 1)))
    draws.values = {name: draws.values[name] for name in density.shapes}
    draws.seconds = time.perf_counter() - started
    return draws


def _run(density: Density, sampler: str, ess: float, progress: Progress) -> Draws:
    if density.booleans:
        if sampler != "auto":
            raise InputError(f'{sampler} cannot sample the Boolean table {density.booleans[0]!r}. Use sampler="auto".')
        draws = score_function(density, ess, progress)
        draws.sampler = "score-function"
        return draws
    if not density.dimension:
        return _exact(density, ess)
    if sampler != "auto":
        draws = _SAMPLERS[sampler](density, ess, progress)
        draws.sampler = sampler
        return draws
    if density.dimension > MOST_SMC_DIMENSIONS:
        return _run(density, "hmc", ess, progress)
    try:
        return _run(density, "smc", ess, progress)
    except ConvergenceError as error:
        draws = hmc(density, ess, progress, error.points if isinstance(error, NotCovered) else None)
        draws.sampler = "hmc"
        draws.notes.append("SMC did not converge, so HMC was used.")
        return draws


def _exact(density: Density, ess: float) -> Draws:
    """With no continuous parameter there is nothing to approximate."""
    nowhere = density.typical_points[:1]
    log_evidence = float(density.log_prob(nowhere))
    if log_evidence == -math.inf:
        density.explain(nowhere[0])
    draws = diagnose(density, torch.zeros((4, math.ceil(ess / 2), 0) if density.discrete else (1, 1, 0)))
    draws.sampler, draws.log_evidence, draws.log_evidence_se = "exact", log_evidence, 0.0
    return draws
