"""What can be read from a fit's arrays alone, with no model."""

from __future__ import annotations

import html
import math
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from rsa_pyro.data.text import counted
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting import storage
from rsa_pyro.fitting.checks import interval
from rsa_pyro.fitting.recording import POINTWISE, Groups, site_group
from rsa_pyro.fitting.scores import Score, leave_one_out

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_HISTOGRAMS = 4


class Summaries:
    """`groups` holds the labelled arrays that are saved, and `info` the settings, versions and totals."""

    def __init__(self, groups: Groups, info: dict[str, Any]) -> None:
        self.groups, self.info = groups, info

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
    def sites(self) -> list[str]:
        """The names under which trials were observed."""
        return list(self._records(self.groups))

    def draws(self, *, prior: bool = False) -> pd.DataFrame:
        """A row for each draw and a column for each parameter."""
        return as_columns(self.prior if prior else self.posterior, 2)

    def summary(self) -> pd.DataFrame:
        """Each parameter's mean, sd, central 95% interval and diagnostics."""
        draws = self.draws()
        low, high = interval(draws.to_numpy(dtype=float), 0.95) if draws.size else ([], [])
        table = pd.DataFrame({"mean": draws.mean(), "sd": draws.std(), "lower_95": low, "upper_95": high})
        diagnostics = self.groups["diagnostics"]
        table[list(diagnostics["statistic"].to_numpy())] = as_columns(diagnostics, 1).T.reindex(columns=range(3))
        return table.rename_axis("parameter")

    @property
    def standard_scores(self) -> list[str]:
        """The sites through which `varying` samples individuals. Readers want the individuals' own values."""
        return [f"{name[:-5]}_z" for name in map(str, self.posterior) if name.endswith("_each")]

    def overview(self) -> pd.DataFrame:
        """The summary as it is shown: single numbers first, no standard scores, and whole sample sizes."""
        table = self.summary().round({"ess_bulk": 0, "ess_tail": 0}).astype({"ess_bulk": "Int64", "ess_tail": "Int64"})
        hidden = tuple(f"{name}[" for name in self.standard_scores)
        shown = [name for name in table.index if not name.startswith(hidden)]
        return table.loc[sorted(shown, key=lambda name: "[" in name)]

    def plot(self, *parameters: str) -> Figure:
        """Posterior histograms over their priors: of these parameters, or of all that are single numbers.

        One parameter with many entries is drawn as intervals on a shared axis.
        """
        from rsa_pyro.plots.posterior import plot_intervals, plot_posterior

        draws = self.draws()
        for name in set(parameters) - {*draws.columns, *self.posterior}:
            raise InputError(f"The fit has no parameter {name!r}. {suggest(name, self.posterior)}")
        chosen = [name for name in draws if name in parameters or name.split("[")[0] in parameters]
        chosen = chosen or [name for name in draws if "[" not in name] or list(draws)
        if len(chosen) > _MOST_HISTOGRAMS and len({name.split("[")[0] for name in chosen}) == 1:
            return plot_intervals(draws[chosen])
        return plot_posterior(draws[chosen], self.draws(prior=True))

    def to_arviz(self) -> Any:
        """The prior, posterior, predictive, log likelihood and observed groups, as the installed ArviZ takes them."""
        return storage.to_arviz(self.groups, self.info)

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

    @staticmethod
    def _records(groups: Groups) -> dict[str, xr.Dataset]:
        names = (site_group(position) for position in range(len(groups["observed_data"].data_vars)))
        return {groups[name].attrs["site"]: groups[name] for name in names}

    def _headline(self) -> str:
        evidence = (
            "" if self.log_evidence is None else f"; log evidence {self.log_evidence:.2f} ± {self.log_evidence_se:.2g}"
        )
        return (
            f"{self.info['model']}: {counted(self.info['trials'], 'trial')}, sampler {self.info['sampler']}{evidence}"
        )

    def __repr__(self) -> str:
        shown = self.overview()
        table = shown.to_string(float_format="{:#.4g}".format, max_rows=40) if len(shown) else "No parameter is free."
        return "\n".join([self._headline(), table, *(f"Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def as_columns(dataset: xr.Dataset, leading: int) -> pd.DataFrame:
    """Flatten the leading dimensions into rows, and each variable's own into columns such as `phi[dogs]`."""
    columns = {}
    for name, array in dataset.items():
        labels = [array[dim].to_numpy() for dim in array.dims[leading:]]
        flat = array.to_numpy().reshape(math.prod(array.shape[:leading]), -1)
        for column, index in enumerate(np.ndindex(array.shape[leading:])):
            inside = ", ".join(str(axis[at]) for axis, at in zip(labels, index, strict=True))
            columns[f"{name}[{inside}]" if index else str(name)] = flat[:, column]
    return pd.DataFrame(columns)
