"""The entry points: `fit`, `maximize` and `load`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from rsa_pyro.engine import resolve_device
from rsa_pyro.errors import InputError
from rsa_pyro.fitting import inference, recording, storage
from rsa_pyro.fitting.assembly import TABLE, assemble
from rsa_pyro.fitting.cut import is_cut, sample
from rsa_pyro.fitting.model import Data, Model, as_model
from rsa_pyro.fitting.parameters import Prior, require_parameters
from rsa_pyro.fitting.problem import Problem, Run
from rsa_pyro.fitting.result import Fit
from rsa_pyro.fitting.summaries import as_columns
from rsa_pyro.options import require_seed
from rsa_pyro.progress import Progress

AnyModel = Model | Callable[..., Any]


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
    seed = require_seed(seed)
    run = checked_run(model, data, priors, fix, columns, device, vary)
    result = fit_run(run, sampler=sampler, ess=ess, seed=seed, progress=progress)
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
    seed = require_seed(seed)
    run = checked_run(model, data, priors, fix, columns)
    if is_cut(run):
        raise InputError("A model with a cut has no one likelihood to maximise. Use fit, or take the cut out.")
    best = inference.maximize(run.density, starts=starts, seed=seed, of=of)
    values = as_columns(recording.labelled(run, best.values, {}), 0)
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
    stored = {n.removeprefix(TABLE): storage.dataset_to_table(g) for n, g in groups.items() if n.startswith(TABLE)}
    for name, frame in stored.items():
        frame.attrs["source"] = f"the fit's copy of {info['data'][name]}"
    if data is None and info["data"] and not stored:
        raise InputError(
            f"A fit of {info['model']} does not store its data ({', '.join(info['data'].values())}). Pass them too."
        )
    tables = model.read(stored or None) if data is None else model.read(data, info.get("columns"))
    result = Fit(
        groups, info, Problem(model, tables, {**settings["priors"], **(priors or {})}, info["fixed"], vary=info["vary"])
    )
    result.rerun()
    return result
