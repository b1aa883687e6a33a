"""The ready-made jobs of a sweep."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting.problem import Problem
from rsa_pyro.learning import Experiment
from rsa_pyro.options import split_names
from rsa_pyro.planning.recovery import recover_studies
from rsa_pyro.planning.study import studies_of

_RESAMPLES = 2000


def experiment(**settings: Any) -> Experiment:
    """`learners` may be text, such as "literal,pragmatic"."""
    known = [field.name for field in fields(Experiment)]
    for name in settings.keys() - set(known):
        raise InputError(f"Learning has no setting {name!r}. {suggest(name, known, most=len(known))}")
    if isinstance(learners := settings.get("learners"), str):
        settings["learners"] = split_names(learners)
    return Experiment(**settings)


def learning_job(*, compile: bool | None = None, **settings: Any) -> pd.DataFrame:
    """Train with the settings of `Experiment`. Gives a row for each kind of learner, with 95% intervals over runs.

    The intervals are bootstrapped. `epochs_to_90`, or an end of its interval, is empty if training ended first.
    """
    asked = experiment(**settings)
    data = asked.run(workers=1, compile=compile).data
    resampled = np.random.default_rng(asked.seed).multinomial(asked.runs, [1 / asked.runs] * asked.runs, _RESAMPLES)
    weights = np.vstack([np.ones(asked.runs), resampled]) / asked.runs
    rows = []
    for kind in asked.learners:
        own = data.sel(trained=kind, tested=kind).transpose("run", ...)
        curves = weights @ own["reward"].to_numpy()
        index = own["me_index"].to_numpy()[:, -1] if asked.withheld else np.full(asked.runs, np.nan)
        reached = np.where((curves > 0.9).any(1), (curves > 0.9).argmax(1) + 1, np.inf)
        row: dict[str, Any] = {"trained": kind}
        for name, values in {"me_index": weights @ index, "reward": curves[:, -1], "epochs_to_90": reached}.items():
            ends = np.quantile(values[1:], [0.025, 0.975], method="inverted_cdf") if asked.runs > 1 else [np.nan] * 2
            row |= dict(zip([name, f"{name}_low", f"{name}_high"], [values[0], *ends], strict=True))
        rows.append(row)
    return pd.DataFrame(rows).replace(np.inf, np.nan)


def recovery_job(
    problems: Mapping[str, Problem],
    *,
    participants: int | None,
    data_sets: int,
    bayes_factor: float,
    seed: int,
    **values: float,
) -> pd.DataFrame:
    """`Recovery.summary`, joined by `decisive` if there are rivals. `values` are named true.NAME or fix.NAME.

    If the simulated data could not follow the likelihood exactly, a column `caution` says so.
    """
    true, fix = (
        {name.removeprefix(kind): value for name, value in values.items() if name.startswith(kind)}
        for kind in ("true.", "fix.")
    )
    own = {name: replace(problem, fix={**problem.fix, **fix}) for name, problem in problems.items()}
    recovery = recover_studies(studies_of(own, fix), participants, data_sets, true, seed)
    failed = (recovery.fits["method"] == "failed").groupby(recovery.fits["true_model"], sort=False)
    table = pd.DataFrame({"model": list(own), "trials": recovery.trials, "failed_fits": failed.sum().to_numpy()})
    table = table.merge(recovery.summary(), how="left")
    if recovery.has_rivals:
        table = table.merge(recovery.decisive(bayes_factor).rename(columns={"true_model": "model"}))
    return table.assign(caution=" ".join(recovery.departures)) if recovery.departures else table
