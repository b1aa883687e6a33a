"""Out-of-sample scores, kept in an order that lets two fits to the same data be paired trial by trial."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from rsa_pyro.data.text import counted
from rsa_pyro.engine.workers import one_thread
from rsa_pyro.fitting.inference.draws import FEWEST_EFFECTIVE_DRAWS, LARGEST_PARETO_K, log_total, smoothed_weights


@dataclass(frozen=True)
class Units:
    """What is left out in turn. Each entry is one or more identical trials, or a whole group of trials."""

    key: np.ndarray
    """A hash of the entry's content."""
    tiebreak: np.ndarray
    """A hash of the participant, which counts leave out and so the key must too."""
    count: np.ndarray
    column: np.ndarray
    """Where the entry's log likelihood is stored."""

    @staticmethod
    def join(parts: Sequence[Units]) -> Units:
        columns, offset = [], 0
        for part in parts:
            columns.append(part.column + offset)
            offset += part.column.max(initial=-1) + 1
        keys, tiebreaks, counts = zip(*((part.key, part.tiebreak, part.count) for part in parts), strict=True)
        return Units(*map(np.concatenate, (keys, tiebreaks, counts, columns)))

    def grouped(self, group: np.ndarray) -> Units:
        """One entry for each group, whatever the order of its members."""
        size = group.max() + 1
        key, tiebreak = np.zeros((2, size), dtype=np.uint64)
        np.add.at(key, group, self.key * self.count.astype(np.uint64))
        np.add.at(tiebreak, group, self.tiebreak * self.count.astype(np.uint64))
        return Units(pd.util.hash_array(key), tiebreak, np.ones(size, dtype=np.int64), np.arange(size))

    @property
    def fingerprint(self) -> str:
        """The same for the same entries in any order, as trials or as counts."""
        return f"{int((self.key * self.count.astype(np.uint64)).sum()):016x}"

    @property
    def order(self) -> np.ndarray:
        """The entries by the hashes of their content: a shuffle, and the same one in every fit to these data."""
        return np.lexsort((self.tiebreak, self.key))

    def to_dataset(self) -> xr.Dataset:
        """Counts by column, and the columns in order of content, as runs. The hashes are not kept."""
        order = self.order
        column, count = self.column[order], self.count[order]
        starts = np.flatnonzero(np.diff(column, prepend=-1))
        variables = {
            "count": ("unit", np.bincount(column, count).astype(np.int64)),
            "run_unit": ("run", column[starts]),
            "run_length": ("run", np.add.reduceat(count, starts)),
        }
        return xr.Dataset(variables, attrs={"fingerprint": self.fingerprint})


@dataclass(frozen=True, repr=False)
class Score:
    """The expected log predictive density of data that the fit did not see. Higher is better."""

    method: str
    units: xr.Dataset
    """`elpd` and `count` for each distinct unit that is left out, with its `pareto_k` or its `effective_draws`."""
    effective_parameters: float = math.nan
    """ArviZ's p_loo. Cross-validation has none."""

    @property
    def elpd(self) -> float:
        return float(self.units["elpd"].to_numpy() @ self.units["count"].to_numpy())

    @property
    def se(self) -> float:
        return _standard_error(self.units["elpd"].to_numpy(), self.units["count"].to_numpy())

    @property
    def size(self) -> int:
        return int(self.units["count"].sum())

    @property
    def unreliable(self) -> int:
        """How many left-out units have a score that rests on too few draws to trust."""
        if "pareto_k" in self.units:
            return int(self.units["count"][self.units["pareto_k"] > LARGEST_PARETO_K].sum())
        return int((self.units["effective_draws"] < FEWEST_EFFECTIVE_DRAWS).sum())

    @property
    def caution(self) -> str:
        """What the score leaves out or cannot be trusted for; empty if there is nothing."""
        if not (unscored := self.units.attrs.get("unscored")):
            return self._too_few_draws()
        return (
            f"The elpd ({self.method}) does not score the responses at {unscored}, whose table has no column "
            f"{self.units.attrs['by']!r}. {self._too_few_draws()}"
        ).strip()

    def _too_few_draws(self) -> str:
        if not self.unreliable:
            return ""
        some = f"{self.unreliable:,} of {counted(self.size, 'left-out unit')}"
        have, rest = ("has", "rests") if self.unreliable == 1 else ("have", "rest")
        if "pareto_k" in self.units:
            return f"{some} {have} Pareto k above {LARGEST_PARETO_K}, so the elpd may be too high. Cross-validate."
        return (
            f"{some} ({self.method}) {rest} on fewer than {FEWEST_EFFECTIVE_DRAWS} effective draws, so the elpd is "
            "rough and probably too low. Fit with a larger ess, or leave out smaller groups."
        )

    @property
    def estimate(self) -> str:
        """The elpd in words. One unit has no standard error, and nor has an infinite score."""
        return f"{self.elpd:.2f}" + (f" (standard error {self.se:.2f})" if math.isfinite(self.se) else "")

    def pairs_with(self, other: Score) -> bool:
        return self.units.attrs["fingerprint"] == other.units.attrs["fingerprint"]

    def difference_se(self, other: Score) -> float:
        """The standard error of the difference from another score on the same units."""
        ends = [score.units["run_length"].to_numpy().cumsum() for score in (self, other)]
        shared = np.union1d(*ends)
        ours, theirs = (
            score.units["elpd"].to_numpy()[score.units["run_unit"].to_numpy()[own.searchsorted(shared)]]
            for score, own in zip((self, other), ends, strict=True)
        )
        return _standard_error(ours - theirs, np.diff(shared, prepend=0))

    def __repr__(self) -> str:
        return f"{self.method}: elpd {self.estimate} over {counted(self.size, 'unit')}. {self.caution}".strip()


def _standard_error(values: np.ndarray, counts: np.ndarray) -> float:
    """Of the total, from the sample variance of the units."""
    if (size := int(counts.sum())) < 2:
        return math.nan
    with np.errstate(invalid="ignore"):
        return math.sqrt(counts @ (values - np.average(values, weights=counts)) ** 2 * size / (size - 1))


@one_thread()
def leave_one_out(stored: xr.Dataset, relative_ess: float) -> Score:
    """Pareto-smoothed importance sampling, once for each distinct response."""
    log_likelihood = stored["log_likelihood"].to_numpy().reshape(-1, stored.sizes["unit"])
    elpd, pareto_k, within = np.array([_left_out(column.copy(), relative_ess) for column in log_likelihood.T]).T
    units = stored.drop_vars(["log_likelihood", "chain", "draw"], errors="ignore")
    units = units.assign(elpd=("unit", elpd), pareto_k=("unit", pareto_k))
    return Score("leave-one-out", units, float((within - elpd) @ stored["count"].to_numpy()))


def _left_out(log_likelihood: np.ndarray, relative_ess: float) -> tuple[float, float, float]:
    log_weights, pareto_k = smoothed_weights(-log_likelihood, relative_ess)
    within = log_total(log_likelihood) - math.log(len(log_likelihood))
    return log_total(log_weights + log_likelihood), pareto_k, within
