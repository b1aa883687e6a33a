"""Predictive checks: the model beside people."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse, stats

from rsa_pyro.errors import InputError
from rsa_pyro.fitting.labels import distinct
from rsa_pyro.fitting.model import Statistic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROUNDING = 1e-9


@dataclass(frozen=True, repr=False)
class Check:
    """People's mean responses beside the model's, in each condition.

    `cells` has a row for each option in each condition, with these columns:

    - `site`, `condition`, `option` and `trials`;
    - `observed`, with a confidence interval (`observed_low`, `observed_high`) that treats trials as independent;
    - `predicted`, with its credible interval (`predicted_low`, `predicted_high`);
    - the interval for a rerun (`replicated_low`, `replicated_high`), and whether people fall `inside`;
    - `certain`, where no rerun could differ, as for a false word without a lapse. Coverage leaves such cells out.

    `labels` has the same rows, with a column for each variable.
    """

    cells: pd.DataFrame
    labels: pd.DataFrame
    stage: str
    level: float
    quantities: Mapping[str, str]
    simulated: Mapping[str, tuple[float, np.ndarray]] = field(default_factory=dict)
    """For each statistic, people's value and the simulated ones."""

    def summary(self) -> pd.DataFrame:
        """For each site, the squared correlation and root mean squared error over cells, and the coverage.

        A prior check has no r2, since its means may differ by Monte Carlo error alone.
        """
        rows, is_fitted = [], self.stage == "posterior"
        for site, cells in self.cells.groupby("site", sort=False):
            open_cells = cells[~cells["certain"] | ~cells["inside"]]
            varies = len(cells) > 2 and min(np.ptp(cells["observed"]), np.ptp(cells["predicted"])) > 1e-6
            rows.append(
                {
                    "site": site,
                    "cells": len(cells),
                    "r2": cells["observed"].corr(cells["predicted"]) ** 2 if varies and is_fitted else math.nan,
                    "rmse": math.sqrt(((cells["observed"] - cells["predicted"]) ** 2).mean()),
                    "coverage": open_cells["inside"].mean(),
                }
            )
        return pd.DataFrame(rows)

    @property
    def statistics(self) -> pd.DataFrame:
        """Each statistic, its simulated interval, and `p`: the chance that a rerun exceeds it, ties counting half."""
        rows = []
        for name, (observed, simulated) in self.simulated.items():
            tied = np.isclose(simulated, observed, rtol=_ROUNDING, atol=_ROUNDING)
            p = np.where(tied, 0.5, simulated > observed).mean()
            rows.append((name, observed, simulated.mean(), *interval(simulated, self.level), p))
        return pd.DataFrame(rows, columns=["statistic", "observed", "predicted", "low", "high", "p"])

    def plot(self) -> Figure:
        """People against the model, a panel for each site."""
        from rsa_pyro.plots import checks

        return checks.plot_against(self.cells, self.summary(), self.quantities)

    def plot_conditions(self, site: str | None = None) -> Figure:
        """A panel for each condition of one site (the first by default), with the interval for a rerun."""
        from rsa_pyro.plots import checks

        site = site or next(iter(self.quantities))
        if site not in self.quantities:
            raise InputError(f"There is no site {site!r}. Choose from {', '.join(self.quantities)}.")
        return checks.plot_conditions(self.cells[self.cells["site"] == site], self.quantities[site], self.level)

    def plot_statistics(self) -> Figure:
        from rsa_pyro.plots import checks

        if not self.simulated:
            raise InputError("This check has no statistics. Pass some, as check(statistics={name: function}).")
        simulated = pd.concat({name: pd.Series(values) for name, (_, values) in self.simulated.items()})
        return checks.plot_statistics(
            simulated.rename_axis(["statistic", None]).reset_index(0, name="value"), self.statistics
        )

    def __repr__(self) -> str:
        tables = [self.summary(), *([self.statistics] if self.simulated else [])]
        printed = (table.to_string(index=False, float_format="{:.3f}".format) for table in tables)
        return "\n".join([f"{self.stage.capitalize()} predictive check, {self.level:.0%} intervals", *printed])


def interval(draws: np.ndarray, level: float) -> np.ndarray:
    """The central interval along the first axis. Its ends are values that were drawn, as counts need."""
    if not 0 < level < 1:
        raise InputError(f"An interval's level must lie between 0 and 1, such as 0.95, not {level}.")
    return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="inverted_cdf")


def site_cells(
    record: xr.Dataset, expected: np.ndarray, replicated: np.ndarray, by: Sequence[str], level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One site's cells and their labels, pooled over every column that is not in `by`."""
    labels = pd.DataFrame(record["labels"].to_numpy(), columns=record["column"].to_numpy(), dtype=object)
    option = record.attrs["option"]
    kept = [*by, *([option] if option else [])]
    group, example = distinct(*(pd.factorize(labels[column])[0] for column in kept), size=len(labels))
    labels = labels.iloc[example][kept].reset_index(drop=True)
    trials = np.bincount(group, record["trials"])
    pooling = sparse.csr_array((record["trials"].to_numpy() / trials[group], (np.arange(len(group)), group)))
    observed, expected, replicated = record["mean"].to_numpy() @ pooling, expected @ pooling, replicated @ pooling
    if record.attrs["is_share"]:
        low, high = wilson(observed, trials, level)
    else:
        variance = np.maximum(record["mean_square"].to_numpy() @ pooling - observed**2, 0)
        freedom = np.where(trials > 1, trials - 1, np.nan)
        margin = stats.t.ppf((1 + level) / 2, freedom) * np.sqrt(variance / freedom)
        low, high = observed - margin, observed + margin
    predicted, rerun = interval(expected, level), interval(replicated, level)
    cells = {
        "site": record.attrs["site"],
        "condition": _in_words(labels[list(by)]),
        "option": labels[option] if option else "",
        "trials": trials.astype(np.int64),
        **{"observed": observed, "observed_low": low, "observed_high": high},
        **{"predicted": expected.mean(0, dtype=float), "predicted_low": predicted[0], "predicted_high": predicted[1]},
        **{"replicated_low": rerun[0], "replicated_high": rerun[1]},
        "inside": (rerun[0] - _ROUNDING <= observed) & (observed <= rerun[1] + _ROUNDING),
        "certain": np.ptp(replicated, axis=0) < _ROUNDING,
    }
    return pd.DataFrame(cells), labels


def _in_words(labels: pd.DataFrame) -> list[str]:
    """Each row as "word = blue; item = cup", without the columns that tell no rows apart."""
    varying = labels.loc[:, labels.nunique() > 1]
    shown = varying if len(varying.columns) else labels
    rows = shown.to_numpy(dtype=object)
    return ["; ".join(f"{name} = {label}" for name, label in zip(shown, row, strict=True)) or "all" for row in rows]


def wilson(share: np.ndarray, trials: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    added = stats.norm.ppf((1 + level) / 2) ** 2 / trials
    margin = np.sqrt(added * np.maximum(share * (1 - share), 0) + added**2 / 4)
    return (share + added / 2 - margin) / (1 + added), (share + added / 2 + margin) / (1 + added)


def simulate_statistics(
    statistics: Mapping[str, Statistic], frames: Iterator[pd.DataFrame]
) -> dict[str, tuple[float, np.ndarray]]:
    """Each statistic on the observed trials, which come first, and on every simulated set."""
    values = np.array([[float(s.compute(frame.copy(deep=False))) for s in statistics.values()] for frame in frames])
    columns = dict(zip(statistics, values.T, strict=True))
    columns = {name: own for name, own in columns.items() if not (statistics[name].optional and np.isnan(own[0]))}
    for name, column in columns.items():
        if np.isnan(column).any():
            which = "observed" if np.isnan(column[0]) else "some simulated"
            raise InputError(f"The statistic {name!r} is NaN on {which} trials. Make it a number for any responses.")
    return {name: (column[0], column[1:]) for name, column in columns.items()}
