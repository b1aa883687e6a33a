"""`Fit`: a converged posterior, and everything that is asked of it."""

from __future__ import annotations

import html
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting import inference, new_trials, storage, validation
from rsa_pyro.fitting.checks import Check, interval, simulate_statistics, site_cells
from rsa_pyro.fitting.cut import sample
from rsa_pyro.fitting.identity import fitted_units
from rsa_pyro.fitting.inference.draws import Progress
from rsa_pyro.fitting.model import Data, Statistic, Tables
from rsa_pyro.fitting.observation import Reading
from rsa_pyro.fitting.predictive import draws_to_simulate, predictions, spread
from rsa_pyro.fitting.problem import Problem, Run
from rsa_pyro.fitting.recording import POINTWISE, Groups, log_likelihoods, predictive_groups, site_group, stored_name
from rsa_pyro.fitting.responses import PARTICIPANT
from rsa_pyro.fitting.scores import Score, leave_one_out

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STATISTIC_DRAWS = 500


class Fit:
    """What `fit` returns and `load` opens.

    `groups` holds the labelled arrays that are saved, and `info` the settings, versions and totals.
    """

    def __init__(self, groups: Groups, info: dict[str, Any], problem: Problem | None) -> None:
        self.groups, self.info, self.problem = groups, info, problem

    @property
    def posterior(self) -> xr.Dataset:
        return self.groups["posterior"]

    @property
    def prior(self) -> xr.Dataset:
        return self.groups["prior"]

    @property
    def log_evidence(self) -> float | None:
        """The log marginal likelihood, summed over trials with no multinomial coefficient. None if not estimated."""
        return self.info["log_evidence"]

    @property
    def log_evidence_se(self) -> float | None:
        return self.info["log_evidence_se"]

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know."""
        return self.info["notes"]

    @property
    def tables(self) -> Tables:
        """The input tables, as they were read."""
        return self._problem().tables

    @property
    def sites(self) -> list[str]:
        """The names under which trials were observed."""
        return list(self._records(self.groups))

    def draws(self, *, prior: bool = False) -> pd.DataFrame:
        """A row for each draw and a column for each parameter."""
        return _columns(self.prior if prior else self.posterior, 2)

    def summary(self) -> pd.DataFrame:
        """Each parameter's mean, sd, central 95% interval and diagnostics."""
        draws = self.draws()
        low, high = interval(draws.to_numpy(dtype=float), 0.95) if draws.size else ([], [])
        table = pd.DataFrame({"mean": draws.mean(), "sd": draws.std(), "lower_95": low, "upper_95": high})
        diagnostics = self.groups["diagnostics"]
        table[list(diagnostics["statistic"].to_numpy())] = _columns(diagnostics, 1).T.reindex(columns=range(3))
        return table.rename_axis("parameter")

    def plot(self, *parameters: str) -> Figure:
        """Posterior histograms over their priors: of these parameters, or of all that are single numbers."""
        from rsa_pyro.plots.posterior import plot_posterior

        draws = self.draws()
        for name in set(parameters) - {*draws.columns, *self.posterior}:
            raise InputError(f"The fit has no parameter {name!r}. {suggest(name, self.posterior)}")
        chosen = [name for name in draws if name in parameters or name.split("[")[0] in parameters]
        chosen = chosen or [name for name in draws if "[" not in name] or list(draws)
        return plot_posterior(draws[chosen], self.draws(prior=True))

    def to_arviz(self) -> Any:
        """The prior, posterior, predictive, log likelihood and observed groups, as the installed ArviZ takes them."""
        return storage.to_arviz(self.groups)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write one netCDF file, which `load` opens."""
        storage.save(self.groups, self.info, Path(path).expanduser(), overwrite=overwrite)

    @property
    def has_loo(self) -> bool:
        return POINTWISE in self.groups and not self.info.get("cut")

    def loo(self) -> Score:
        """Leave one trial out (or one group, where trials share a latent), by Pareto-smoothed importance sampling."""
        if self.info.get("cut"):
            raise InputError(
                "Leave-one-out reweights a Bayesian posterior, which a cut fit is not. Use cross_validate."
            )
        if POINTWISE not in self.groups:
            raise InputError("This model has only factors, so there is no trial to leave out. Use observe.")
        return self._loo

    @cached_property
    def _loo(self) -> Score:
        stored = self.groups[POINTWISE]
        ess = self.summary()["ess_bulk"].mean()
        return leave_one_out(stored, min(1, ess / (stored.sizes["chain"] * stored.sizes["draw"])))

    @property
    def held_out(self) -> dict[str, Score]:
        """The cross-validations that have been run, by column."""
        runs = [group for name, group in self.groups.items() if name.startswith("held_out_")]
        return {run.attrs["by"]: Score(f"{run.attrs['folds']}-fold by {run.attrs['by']}", run) for run in runs}

    def cross_validate(
        self, by: str = PARTICIPANT, *, folds: int = validation.FOLDS, progress: Progress | None = None
    ) -> Score:
        """Refit without each fold of participants or items, and score their responses. The fit keeps the result."""
        settings = self.info["settings"]

        def refit(run: Run) -> inference.Draws:
            return sample(run, settings["sampler"], seed=self.info["seed"], ess=settings["ess"])

        scores = validation.cross_validate(self._rerun().problem, by, folds, refit, progress)
        self.groups[f"held_out_{[*self.held_out, by].index(by)}"] = scores
        return self.held_out[by]

    @property
    def latent_sites(self) -> list[str]:
        return [name for name, record in self._records(self.groups).items() if "latent" in record]

    def latent(self, site: str | None = None) -> pd.DataFrame:
        """The posterior of a latent that `observe` summed out: a row for each group and a column for each value."""
        record = self._latent_record(site)
        labels = pd.DataFrame(record["group_labels"].to_numpy(), columns=record["group_column"].to_numpy())
        table = pd.DataFrame(
            record["latent"].to_numpy(),
            columns=pd.Index(record["value"].to_numpy(), name=record["value"].attrs["variable"]),
        )
        return table.set_index([labels[column] for column in labels]) if labels.size else table

    def conditioned(self, site: str | None = None) -> pd.DataFrame:
        """Each outcome of a site with a latent: people's mean, the `predicted` one, and the `conditioned` one.

        The last takes the latent from its posterior, so it has seen the responses and is no prediction of them.
        """
        record = self._latent_record(site)
        table = pd.DataFrame(record["labels"].to_numpy(), columns=record["column"].to_numpy())
        predicted = record["posterior_expected"].to_numpy().mean(0, dtype=float)
        return table.assign(
            trials=record["trials"], observed=record["mean"], predicted=predicted, conditioned=record["conditioned"]
        )

    def _latent_record(self, site: str | None) -> xr.Dataset:
        if (site := site or next(iter(self.latent_sites), "")) not in self.latent_sites:
            raise InputError(f"No latent was summed out{f' at {site!r}' if site else ''}. See observe's latent=.")
        return self._records(self.groups)[site]

    def check(
        self,
        by: str | Sequence[str] | None = None,
        *,
        prior: bool = False,
        statistics: Mapping[str, Statistic | Callable[[pd.DataFrame], float]] | None = None,
        level: float = 0.95,
    ) -> Check:
        """Set the model's predictions beside people's responses.

        Args:
            by: the columns that make a condition. By default, all the model's variables but `participant`.
            prior: check the prior and not the posterior.
            statistics: functions from a table of trials, with a column `response`, to a number. With several sites,
                wrap each as `Statistic(site, function)`.
            level: the probability of each interval.
        """
        stage, groups = "prior" if prior else "posterior", self.groups
        wanted = [by] if isinstance(by, str) else list(by or ())
        if not (records := self._records(groups)):
            raise InputError("Checks need trials that are scored with observe, and this model has none.")
        if wanted and not all(set(wanted) <= set(record["column"].to_numpy()) for record in records.values()):
            run = self._rerun(Reading(by=wanted))
            groups = predictive_groups(
                run, self._values("posterior"), spread(self._values("prior"), 1000), self.info["seed"]
            )
            records = self._records(groups)
            for name in set(wanted).difference(*(record["column"].to_numpy() for record in records.values())):
                columns = {column for frame in run.reading.seen for column in frame.columns}
                raise InputError(f"The trials have no column {name!r}. {suggest(name, columns)}")
        parts = []
        for site, record in records.items():
            own = [column for column in record["column"].to_numpy() if column != record.attrs["option"]]
            kept = [name for name in wanted if name in own] if by is not None else []
            if by is None or (wanted and not kept):
                kept = [name for name in own if name.casefold() != PARTICIPANT] or own
            replicated = groups[f"{stage}_predictive"][stored_name(site)].to_numpy()[0]
            parts.append(site_cells(record, record[f"{stage}_expected"].to_numpy(), replicated, kept, level))
        cells, labels = (pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True))
        quantities = {site: record.attrs["quantity"] for site, record in records.items()}
        return Check(cells, labels, stage, level, quantities, self._simulate(statistics or {}, stage, list(records)))

    def _simulate(
        self, statistics: Mapping[str, Any], stage: str, sites: list[str]
    ) -> dict[str, tuple[float, np.ndarray]]:
        by_site: dict[str, dict[str, Any]] = {}
        for name, statistic in statistics.items():
            if not isinstance(statistic, Statistic):
                if len(sites) > 1:
                    raise InputError(
                        f"Say which of {', '.join(sites)} {name!r} is about, as Statistic(site, function)."
                    )
                statistic = Statistic(sites[0], statistic)
            if statistic.site not in sites:
                raise InputError(f"There is no site {statistic.site!r}. {suggest(statistic.site, sites)}")
            by_site.setdefault(statistic.site, {})[name] = statistic
        if not by_site:
            return {}
        run, rng = self._rerun(), np.random.default_rng(self.info["seed"])
        predicted = predictions(run, spread(self._values(stage), min(_STATISTIC_DRAWS, draws_to_simulate(run))))
        results: dict[str, tuple[float, np.ndarray]] = {}
        for site, functions in by_site.items():
            results |= simulate_statistics(functions, predicted[site].trial_frames(rng))
        return results

    def predict(self, trials: Data, *, columns: Mapping[str, str] | None = None, level: float = 0.95) -> pd.DataFrame:
        """The expected response in new trials, with its credible interval: a row for each option of each trial."""
        tables = self._problem().model.read(trials, columns, new=True)
        new = new_trials.NewTrials(self._rerun(), tables, self.info.get("columns", {}))
        extended = new.problem()
        run = extended.run(Reading(new_trials.only_new, answered=False))
        if not self._agrees_with(extended.run(Reading(new_trials.only_fitted))):
            raise InputError(
                "These trials change the fitted model, as a new participant or item with parameters of its own does. "
                "Predict for participants and items that were fitted."
            )
        run.require_possible()
        return new.tabulate(predictions(run, spread(self._values("posterior"), draws_to_simulate(run))).values(), level)

    @staticmethod
    def _records(groups: Groups) -> dict[str, xr.Dataset]:
        names = (site_group(position) for position in range(len(groups["observed_data"].data_vars)))
        return {groups[name].attrs["site"]: groups[name] for name in names}

    def _values(self, stage: str) -> dict[str, torch.Tensor]:
        return {name: torch.tensor(self.groups[stage][stored_name(name)].to_numpy()) for name in self.info["priors"]}

    def _problem(self) -> Problem:
        if self.problem is None:
            raise InputError("This needs the model, which a saved fit does not hold. Use load(path, model, data).")
        return self.problem

    def _rerun(self, reading: Reading | None = None) -> Run:
        """Run the model again, having made sure that it is still the one that was fitted."""
        run = self._problem().run()
        if run.priors() != self.info["priors"] or not self._agrees_with(run):
            raise InputError(
                "The model or its data are not the ones that were fitted: the priors or the likelihood have changed. "
                "Restore them, or fit again."
            )
        return run if reading is None else run.problem.run(reading)

    def _agrees_with(self, run: Run) -> bool:
        values = self._values("posterior")
        if {name: value.shape[2:] for name, value in values.items()} != run.density.shapes:
            return False
        if POINTWISE not in self.groups:
            return True
        stored = self.groups[POINTWISE].isel(chain=0, draw=0)
        counts = [np.bincount(part.column, part.count) for part in fitted_units(run)[0].values()]
        if not counts:
            return False
        now = log_likelihoods(run, spread(values, 1))[0].numpy() @ np.concatenate(counts)
        return math.isclose(now, float((stored["log_likelihood"] * stored["count"]).sum()), rel_tol=1e-7)

    def _headline(self) -> str:
        evidence = (
            "" if self.log_evidence is None else f"; log evidence {self.log_evidence:.2f} ± {self.log_evidence_se:.2g}"
        )
        return f"{self.info['model']}: {self.info['trials']:,} trials, sampler {self.info['sampler']}{evidence}"

    def __repr__(self) -> str:
        table = (
            self.summary().round({"ess_bulk": 0, "ess_tail": 0}).to_string(float_format="{:.4g}".format, max_rows=40)
        )
        return "\n".join([self._headline(), table, *(f"Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def _columns(dataset: xr.Dataset, leading: int) -> pd.DataFrame:
    """Flatten the leading dimensions into rows, and each variable's own into columns such as `phi[dogs]`."""
    columns = {}
    for name, array in dataset.items():
        labels = [array[dim].to_numpy() for dim in array.dims[leading:]]
        flat = array.to_numpy().reshape(math.prod(array.shape[:leading]), -1)
        for column, index in enumerate(np.ndindex(array.shape[leading:])):
            inside = ", ".join(str(axis[at]) for axis, at in zip(labels, index, strict=True))
            columns[f"{name}[{inside}]" if index else str(name)] = flat[:, column]
    return pd.DataFrame(columns)
