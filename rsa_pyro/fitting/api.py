"""The entry points: `fit`, `maximize` and `load`."""

import operator
import platform
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from rsa_pyro.data.table import source_name
from rsa_pyro.engine import resolve_device
from rsa_pyro.errors import InputError
from rsa_pyro.fitting import inference, recording, storage
from rsa_pyro.fitting.cut import is_cut, sample
from rsa_pyro.fitting.identity import fitted_units
from rsa_pyro.fitting.inference.draws import Progress
from rsa_pyro.fitting.model import Data, Model, as_model
from rsa_pyro.fitting.parameters import Prior, bare, describe_prior, require_parameters
from rsa_pyro.fitting.problem import Problem, Run
from rsa_pyro.fitting.result import Fit, _columns

AnyModel = Model | Callable[..., Any]
_TABLE = "table_"
# A posterior piles against a bound if its 95% interval ends within this many sds of it. A normal that is cut off
# at its mode gives 0.05, one sd from it 0.11, and two sds from it 0.35.
_PILED = 0.15


def fit(
    model: AnyModel,
    data: Data = None,
    *,
    priors: Mapping[str, Prior] | None = None,
    fix: Mapping[str, Any] | None = None,
    vary: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    sampler: str = "auto",
    ess: float = 1000,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress | None = None,
) -> Fit:
    """Sample a model's posterior until it has converged, or raise `ConvergenceError`.

    Args:
        model: a Pyro model, or a ready-made one from `rsa_pyro.suite`.
        data: a file or DataFrame, which the model gets as its argument, or a mapping of them, which it gets by name.
        priors: other priors, by parameter: distributions, or text such as "Uniform(0, 10)".
        fix: parameters to hold at a value.
        vary: parameters that differ between individuals, with partial pooling, as in `{"alpha": "participant"}`.
        columns: the model's name for a column and the table's own, as in `{"response": "answer"}`.
        sampler: "auto" (SMC in few dimensions, HMC in many), "smc", "hmc", "nuts" (Pyro's) or "svi" (approximate).
        ess: the bulk effective sample size that every parameter must reach.
        seed: the same seed gives the same fit.
        device: where the model is computed, such as "cuda".
        progress: called with (description, done, total).
    """
    run = checked_run(model, data, priors, fix, columns, device, vary)
    result = fit_run(run, sampler=sampler, ess=ess, seed=operator.index(seed), progress=progress)
    result.info["columns"] = dict(columns or {})
    return result


def fit_run(run: Run, *, sampler: str, ess: float, seed: int, progress: Progress | None) -> Fit:
    draws = sample(run, sampler, seed=seed, ess=ess, progress=progress)
    return assemble(run, draws, seed=seed, settings={"sampler": sampler, "ess": ess})


def checked_run(
    model: AnyModel,
    data: Data,
    priors: Mapping[str, Prior] | None = None,
    fix: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    device: str = "cpu",
    vary: Mapping[str, str] | None = None,
) -> Run:
    """Read the data, run the model once, and refuse what no sampler could fit."""
    model = as_model(model)
    run = Problem(
        model, model.read(data, columns), priors or {}, fix or {}, str(resolve_device(device)), vary or {}
    ).run()
    require_parameters([*(priors or {}), *(fix or {}), *(vary or {})], run.parameters)
    run.require_fittable()
    return run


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
    groups |= {_TABLE + name: storage.table_to_dataset(frame) for name, frame in stored.items()}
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


@dataclass(frozen=True)
class Maximum:
    """The best parameters that were found. `agreeing` of the `starts` reached the same height."""

    values: pd.Series
    log_likelihood: float
    starts: int
    agreeing: int


def maximize(
    model: AnyModel,
    data: Data = None,
    *,
    priors: Mapping[str, Prior] | None = None,
    fix: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    of: Literal["likelihood", "posterior"] = "likelihood",
    starts: int = 16,
    seed: int = 0,
) -> Maximum:
    """The maximum within the priors' support, from several starts. The other arguments are as for `fit`."""
    run = checked_run(model, data, priors, fix, columns)
    if is_cut(run):
        raise InputError("A model with a cut has no one likelihood to maximise. Use fit, or take the cut out.")
    best = inference.maximize(run.density, starts=starts, seed=seed, of=of)
    values = _columns(recording.labelled(run, best.values, {}), 0)
    return Maximum(
        values.iloc[0].rename("value") if values.size else pd.Series(), best.log_likelihood, best.starts, best.agreeing
    )


def load(
    path: str | PathLike[str],
    model: AnyModel | None = None,
    data: Data = None,
    *,
    priors: Mapping[str, Prior] | None = None,
) -> Fit:
    """Open a saved fit, from its file or from the folder that `rsa-pyro fit` wrote.

    A file holds no code. To predict, cross-validate or simulate statistics, pass the model too and, unless it is one of
    the suite's, its data. `priors` restores any that were given to `fit` and cannot be written as text.
    """
    groups, info = storage.load(Path(path).expanduser())
    if model is None:
        return Fit(groups, info, None)
    model, settings = as_model(model), info["settings"]
    stored = {n.removeprefix(_TABLE): storage.dataset_to_table(g) for n, g in groups.items() if n.startswith(_TABLE)}
    if data is None and info["data"] and not stored:
        raise InputError(
            f"A fit of {info['model']} does not store its data ({', '.join(info['data'].values())}). Pass them too."
        )
    tables = model.read(stored or None) if data is None else model.read(data, info.get("columns"))
    result = Fit(
        groups, info, Problem(model, tables, {**settings["priors"], **(priors or {})}, info["fixed"], vary=info["vary"])
    )
    result._rerun()
    return result
