"""`recover`: whether a design gives back the parameters, and the model, that made its data."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from rsa_pyro.data.memory import require_memory
from rsa_pyro.data.text import counted
from rsa_pyro.engine.workers import cores, one_thread
from rsa_pyro.errors import InputError
from rsa_pyro.fitting.model import Data
from rsa_pyro.fitting.parameters import Prior, require_parameters
from rsa_pyro.options import require_count, require_number, require_seed
from rsa_pyro.planning.cells import on_one_thread
from rsa_pyro.planning.executors import on_cores
from rsa_pyro.planning.posteriors import ESS, EVIDENCE_ESS, Fitter, Posterior
from rsa_pyro.planning.simulation import by_entry, clipped_shares, departures
from rsa_pyro.planning.study import Models, Study, read_studies
from rsa_pyro.progress import Progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_QUANTILES = {"lower_95": 0.025, "lower_50": 0.25, "upper_50": 0.75, "upper_95": 0.975}
_ESTIMATES = ["true", "mean", "sd", *_QUANTILES, "rank"]
_TIED = 1e-9
_AT_ONCE = 50
_Key = tuple[str, int, str]
"""The true model, the data set's number, and the fitted model."""


@dataclass(frozen=True, repr=False)
class Recovery:
    estimates: pd.DataFrame
    """A row for each model, data set and parameter: the true value, and the posterior under the true model."""
    fits: pd.DataFrame
    """A row for each true model, data set and fitted model: its log evidence, and how that was found."""
    trials: int
    """In one data set."""
    from_prior: bool
    """Whether every true value was drawn from its prior, which calibration assumes."""
    departures: list[str]
    """Where the simulated data depart from what the fits assume."""

    def summary(self) -> pd.DataFrame:
        """A row for each model and parameter. The entries of a vector are pooled."""
        rows = []
        for (model, parameter), own in self.estimates.groupby(["model", "site"], sort=False):
            true, error = own["true"], own["mean"] - own["true"]
            is_spread = true.nunique() > 1 and own["mean"].std() > _TIED * true.std()
            # Entries of one data set depend on each other, so each is tested by itself, with Bonferroni's correction.
            tests = [stats.kstest(ranks, "uniform").pvalue for _, ranks in own.groupby("parameter")["rank"]]
            rows.append(
                {
                    "model": model,
                    "parameter": parameter,
                    "correlation": true.corr(own["mean"]) if is_spread else np.nan,
                    "bias": error.mean(),
                    "rmse": math.sqrt((error**2).mean()),
                    "width_95": (own["upper_95"] - own["lower_95"]).mean(),
                    **{f"coverage_{n}": true.between(own[f"lower_{n}"], own[f"upper_{n}"]).mean() for n in (50, 95)},
                    "calibration_p": min(1, min(tests) * len(tests)) if self.from_prior else np.nan,
                }
            )
        return pd.DataFrame(rows, columns=None if rows else ["model", "parameter"])

    @property
    def has_rivals(self) -> bool:
        return self.fits["model"].nunique() > 1

    @property
    def headline(self) -> str:
        each = " from each model" if self.has_rivals else ""
        return f"{counted(self.fits['data_set'].nunique(), 'data set')} of {counted(self.trials, 'trial')}{each}"

    def _evidence(self) -> pd.DataFrame:
        models = list(self.fits["model"].unique())
        if not self.has_rivals:
            raise InputError("Only one model was simulated. Give rivals, as {'pragmatic': ..., 'literal': ...}.")
        return self.fits.pivot(index=["true_model", "data_set"], columns="model", values="log_evidence").loc[
            models, models
        ]

    def confusion(self) -> pd.DataFrame:
        """For each true model, the share of data sets in which each model has the highest evidence. Ties are split.

        Where some evidence could not be estimated, the data set is `undecided`.
        """
        evidence = self._evidence()
        best = evidence.ge(evidence.max(axis=1, skipna=False) - _TIED, axis=0)
        shares = best.div(best.sum(axis=1), axis=0).fillna(0.0)
        if (undecided := ~best.any(axis=1)).any():
            shares["undecided"] = undecided
        return shares.groupby("true_model", sort=False).mean().rename_axis(columns="chosen")

    def decisive(self, bayes_factor: float = 10) -> pd.DataFrame:
        """For each true model, the chance that it beats every rival by this factor, with a 95% interval.

        `misleading` is the chance that a rival beats the true model by as much.
        """
        require_bayes_factor(bayes_factor)
        rows = []
        for model, own in self._evidence().groupby("true_model", sort=False):
            lead = own[model] - own.drop(columns=model).max(axis=1, skipna=False)
            wins = int((lead >= math.log(bayes_factor)).sum())
            low, high = stats.binomtest(wins, len(own)).proportion_ci(method="wilson")
            rows.append((model, wins / len(own), low, high, (lead <= -math.log(bayes_factor)).mean()))
        return pd.DataFrame(rows, columns=["true_model", "chance", "chance_low", "chance_high", "misleading"])

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know."""
        notes = []
        if failed := int((self.fits["method"] == "failed").sum()):
            notes.append(
                f"{failed:,} of {len(self.fits):,} fits did not converge. They give no estimates, and their data sets "
                "count as undecided, so the summary may flatter the design."
            )
        if not self.from_prior:
            notes.append("Some true values were set, not drawn from the priors, so coverage need not be nominal.")
        return notes + self.departures

    def plot(self) -> Figure:
        """Each parameter's estimates against the truth, beside the calibration of its posteriors."""
        from rsa_pyro.plots.planning import plot_recovery

        if self.estimates.empty:
            raise InputError("These models have no free parameter. See plot_confusion.")
        return plot_recovery(self.estimates, calibration=self.from_prior)

    def plot_confusion(self) -> Figure:
        from rsa_pyro.plots.planning import plot_confusion

        return plot_confusion(self.confusion())

    def __repr__(self) -> str:
        parts = [self.headline]
        parts += [self.summary().to_string(index=False, float_format="{:.3f}".format)] if len(self.estimates) else []
        parts += [self.confusion().to_string(float_format="{:.3f}".format)] if self.has_rivals else []
        return "\n".join([*parts, *(f"Note: {note}" for note in self.notes)])


def require_bayes_factor(bayes_factor: float) -> None:
    require_number("bayes_factor", bayes_factor)
    if bayes_factor <= 1:
        raise InputError(f"A decisive Bayes factor must be above 1, such as 10, not {bayes_factor}.")


def recover(
    models: Models,
    design: Data,
    *,
    participants: int | None = None,
    data_sets: int = 200,
    true: Mapping[str, Any] | None = None,
    priors: Mapping[str, Prior] | None = None,
    fix: Mapping[str, Any] | None = None,
    vary: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Recovery:
    """Simulate data sets from each model, and fit every model to each.

    Args:
        models: one model, or rivals by name.
        data_sets: how many to simulate from each model, each with its own draw from the priors.
        true: parameters to simulate at a value. Unlike those in `fix`, they are still estimated.

    The other arguments are as for `simulate`.
    """
    studies = read_studies(models, design, priors, fix, vary, columns)
    return recover_studies(studies, participants, data_sets, true or {}, seed, progress)


@one_thread()
def recover_studies(
    studies: Mapping[str, Study],
    participants: int | None,
    data_sets: int,
    true: Mapping[str, Any],
    seed: int,
    progress: Progress | None = None,
    *,
    estimate: bool = True,
) -> Recovery:
    """Unless `estimate`, only the evidence is found, for which a smaller sample will do."""
    require_count("data_sets", data_sets, least=2)
    seed = require_seed(seed)
    require_parameters(true, {name for study in studies.values() for name in study.run.density.shapes})
    for study in studies.values():
        study.require_generative()
    expanded = {name: study.expanded(participants) for name, study in studies.items()}
    n_entries = sum(study.run.density.dimension + len(studies) for study in expanded.values())
    require_memory(400 * data_sets * n_entries, f"Recovering {data_sets:,} data sets", "Use fewer.")
    # True values and importance samples must come from different streams.
    seeds = np.random.default_rng(seed).integers(2**63, size=(len(studies), data_sets + 2)).tolist()
    fitters = {
        name: Fitter(study, ESS if estimate else EVIDENCE_ESS, own[0])
        for (name, study), own in zip(expanded.items(), seeds, strict=True)
    }
    values = {
        name: study.parameters(data_sets, own[1], true)
        for (name, study), own in zip(expanded.items(), seeds, strict=True)
    }
    truths = {name: by_entry(study.run, values[name]) for name, study in expanded.items() if estimate}
    fits: dict[_Key, tuple[float, str, float]] = {}
    found: dict[str, dict[int, np.ndarray]] = {name: {} for name in studies}
    in_full: deque[tuple[_Key, int]] = deque()
    notes: list[str] = []

    def keep(key: _Key, seed: int, posterior: Posterior) -> None:
        name, number, model = key
        # A model's own data are possible, even where no draw from its prior shows it.
        posterior = Posterior("failed", math.nan) if model == name and posterior.method == "impossible" else posterior
        fits[key] = posterior.log_evidence, posterior.method, posterior.ess
        if estimate and model == name and posterior.draws.size:
            found[name][number] = _describe(posterior, truths[name].iloc[number - 1].to_numpy(dtype=float), seed)
        if progress:
            progress("Fitting simulated data", len(fits), data_sets * len(fitters) ** 2)

    def full_fits() -> Iterator[Callable[[], Posterior]]:
        """Keeps what importance sampling can fit, and yields the rest."""
        for (name, source), (_, drawing, *fitting) in zip(fitters.items(), seeds, strict=True):
            simulated, shares = source.study.data_sets(values[name], drawing), []
            for start in range(0, data_sets, _AT_ONCE):
                block, own = list(islice(simulated, _AT_ONCE)), fitting[start : start + _AT_ONCE]
                shares += [clipped_shares(source.study, answers) for answers in block]
                for model, fitter in fitters.items():
                    reweigh = partial(fitter.reweigh, source, block)
                    # Torch's threads wait on each other for long where full fits have taken the cores.
                    for at, posterior in enumerate(on_one_thread(reweigh) if in_full else reweigh()):
                        key = name, start + at + 1, model
                        if posterior:
                            keep(key, own[at], posterior)
                        else:
                            in_full.append((key, own[at]))
                            yield partial(on_one_thread, fitter.full_fit(source, block[at], own[at]))
            notes.extend(f"{name}: " * (len(fitters) > 1) + note for note in departures(source.study, shares))

    with closing(on_cores(full_fits(), cores())) as posteriors:
        for posterior in posteriors:
            keep(*in_full.popleft(), posterior)
    estimates = [_estimates(name, expanded[name], list(truths[name]), own) for name, own in found.items() if own]
    empty = pd.DataFrame(columns=["model", "data_set", "site", "parameter", *_ESTIMATES])
    rows = [(*key, *fits[key]) for key in product(studies, range(1, data_sets + 1), studies)]
    return Recovery(
        pd.concat(estimates or [empty], ignore_index=True),
        pd.DataFrame(rows, columns=["true_model", "data_set", "model", "log_evidence", "method", "ess"]),
        next(iter(expanded.values())).trials,
        from_prior=not true,
        departures=notes,
    )


def _estimates(model: str, study: Study, entries: list[str], found: Mapping[int, np.ndarray]) -> pd.DataFrame:
    sites = [site for site, shape in study.run.density.shapes.items() for _ in range(shape.numel())]
    keys = {"data_set": np.repeat(sorted(found), len(sites)), "site": sites * len(found)}
    labels = pd.DataFrame({"model": model, **keys, "parameter": entries * len(found)})
    return labels.join(pd.DataFrame(np.vstack([found[number] for number in sorted(found)]), columns=_ESTIMATES))


def _describe(posterior: Posterior, true: np.ndarray, seed: int) -> np.ndarray:
    """`_ESTIMATES` for each entry. The rank is the posterior mass below the truth, with ties split at random."""
    counted = posterior.weights > posterior.weights.max() * np.finfo(np.float32).eps
    draws, weights = posterior.draws[counted], posterior.weights[counted]
    weights = weights / weights.sum()
    mean = weights @ draws
    ends = np.quantile(draws, list(_QUANTILES.values()), axis=0, weights=weights, method="inverted_cdf")
    rank = weights @ (draws < true) + np.random.default_rng(seed).random(len(true)) * (weights @ (draws == true))
    return np.column_stack([true, mean, np.sqrt(weights @ (draws - mean) ** 2), *ends, rank])
