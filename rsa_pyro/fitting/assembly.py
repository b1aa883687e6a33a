"""From a sampler's draws to a `Fit`, with its settings and notes."""

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rsa_pyro.data.table import source_name
from rsa_pyro.engine.workers import one_thread
from rsa_pyro.fitting import inference, recording, storage
from rsa_pyro.fitting.cut import is_cut
from rsa_pyro.fitting.identity import fitted_units
from rsa_pyro.fitting.parameters import bare, describe_prior
from rsa_pyro.fitting.problem import Run
from rsa_pyro.fitting.result import Fit

TABLE = "table_"
# A posterior piles against a bound if its 95% interval ends within this many sds of it. A normal that is cut off
# at its mode gives 0.05, one sd from it 0.11, and two sds from it 0.35.
_PILED = 0.15


@one_thread()
def assemble(run: Run, draws: inference.Draws, *, seed: int, settings: Mapping[str, Any]) -> Fit:
    """Work out at once whatever needs the model, so that a later change to it cannot reach the fit."""
    problem, posterior = run.problem, dict(draws.values)
    prior = run.density.sample_prior(recording.PRIOR_DRAWS, seed=seed)
    units, fingerprint = fitted_units(run)
    groups = recording.predictive_groups(run, posterior, prior, seed)
    if units:
        groups[recording.POINTWISE] = recording.pointwise_group(run, draws, units)
    recording.add_derived(run, draws)
    groups = recording.parameter_groups(run, draws, prior) | groups
    responses = [design.responses for design in run.designs.values()]
    stored = problem.model.stored(problem.tables, {name for each in responses for name in each.labels})
    groups |= {TABLE + name: storage.table_to_dataset(frame) for name, frame in stored.items()}
    plain_trials = sum(int(part.count.sum()) for name, part in units.items() if name not in run.designs)
    info = {
        "format_version": storage.FORMAT_VERSION,
        **problem.model.description(),
        "priors": run.priors(),
        "vary": {name: by for name, by in problem.vary.items() if name in run.parameters},
        "fixed": {
            name: torch.as_tensor(problem.fix[name], dtype=torch.float64).tolist()
            for name in run.parameters
            if name in problem.fix
        },
        "data": {name: Path(source_name(frame)).name for name, frame in problem.tables.items()},
        "data_hash": fingerprint,
        "trials": sum(int(each.counts.sum()) for each in responses) + plain_trials,
        "log_evidence": draws.log_evidence,
        "log_evidence_se": draws.log_evidence_se,
        "cut": is_cut(run),
        "sampler": draws.sampler,
        "sampling_seconds": draws.seconds,
        "seed": seed,
        "settings": {
            **settings,
            "priors": {n: p if isinstance(p, str) else describe_prior(p) for n, p in problem.priors.items()},
        },
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("rsa-pyro", "torch", "pyro-ppl", "arviz")},
        "notes": [*run.notes(), *draws.notes, *_piled_on_bounds(run, posterior)],
    }
    return Fit(groups, info, problem)


def _piled_on_bounds(run: Run, posterior: Mapping[str, torch.Tensor]) -> Iterator[str]:
    for name, value in posterior.items():
        prior = bare(run.trace.nodes[name]["fn"])
        if not isinstance(prior, torch.distributions.Uniform) or len(prior.low.unique()) * len(prior.high.unique()) > 1:
            continue
        draws = value.flatten(0, 1).reshape(value.shape[0] * value.shape[1], -1).numpy()
        ends = np.quantile(draws, [0.025, 0.975], axis=0)
        for side, end, bound in zip(("lower", "upper"), ends, (prior.low.max(), prior.high.max()), strict=True):
            if piled := int((abs(end - float(bound)) < _PILED * draws.std(0)).sum()):
                which = name if draws.shape[1] == 1 else f"{name} ({piled} of its {draws.shape[1]} entries)"
                yield (
                    f"The posterior of {which} piles against the {side} bound of its prior, {float(bound):g}. "
                    "Unless values beyond it are impossible, the estimate reflects that choice: widen the prior."
                )
