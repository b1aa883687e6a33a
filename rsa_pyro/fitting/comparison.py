"""Comparing fits to the same data."""

from __future__ import annotations

import html
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd
from scipy import stats

from rsa_pyro.data.text import counted
from rsa_pyro.errors import InputError
from rsa_pyro.fitting.result import Fit
from rsa_pyro.fitting.scores import Score
from rsa_pyro.fitting.validation import FOLDS
from rsa_pyro.progress import Progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A difference in elpd counts as clear beyond this many standard errors, and this many nats.
_CLEAR_SES, _CLEAR_NATS = 2, 4


@dataclass(frozen=True, repr=False)
class Comparison:
    """`table` has a row for each model, best first.

    `elpd` is the out-of-sample score by `method`, and `elpd_diff` its difference from the best, with the standard
    error of that paired difference. `log_bayes_factor` is against the first row, with its Monte Carlo error.
    """

    table: pd.DataFrame
    method: str
    notes: list[str]
    units: int = 0
    """How many trials or groups were left out in turn."""

    def verdict(self) -> str:
        """The outcome in words."""
        best, second = self.table.index[:2]
        row, sentences = self.table.iloc[1], []
        if self.method:
            gap, se = -float(row["elpd_diff"]), float(row["elpd_diff_se"])
            apart = f"{gap:.1f} ± {se:.1f} nats" if math.isfinite(se) else f"{gap:.1f} nats"
            if self.units == 1 and gap < math.inf:
                sentences.append(f"One left-out unit cannot tell {best} from {second} ({self.method}).")
            elif gap == math.inf or gap > max(_clear_ses(self.units) * se, _CLEAR_NATS):
                sentences.append(f"{best} predicts best ({self.method}), {apart} ahead of {second}.")
            elif gap > max(_CLEAR_SES * se, _CLEAR_NATS):
                sentences.append(
                    f"{best} is {apart} ahead of {second} ({self.method}), but {self.units} left-out units are too few "
                    "to be sure of that."
                )
            else:
                sentences.append(f"{best} and {second} cannot be told apart ({self.method}): they differ by {apart}.")
        if len(evidence := self.table["log_evidence"].dropna().sort_values(ascending=False)) > 1:
            first, runner_up = evidence.index[:2]
            error = math.hypot(*self.table.loc[[first, runner_up], "log_evidence_se"])
            sentences.append(
                f"The log Bayes factor for {first} over {runner_up} is {evidence.iloc[0] - evidence.iloc[1]:.2f} "
                f"(Monte Carlo error {error:.2g}); it depends on the priors."
            )
        return " ".join(sentences)

    def plot(self) -> Figure:
        from rsa_pyro.plots.comparison import plot_comparison

        return plot_comparison(self.table.reset_index(), self.method)

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.2f}".format, na_rep="")
        return "\n".join([table, self.verdict(), *(f"Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def _clear_ses(units: int) -> float:
    """As many standard errors as make a paired t test as strict as `_CLEAR_SES` is for many units."""
    if units < 2:
        return math.inf
    return float(stats.t.ppf(stats.norm.cdf(_CLEAR_SES), units - 1))


def compare(fits: Mapping[str, Fit], *, by: str | None = None, progress: Progress | None = None) -> Comparison:
    """Rank fits to the same data by leave-one-out or, with `by`, by cross-validation over that column."""
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError("Give at least two fits, by name, as compare({'pragmatic': fit, 'literal': other}).")
    (first_name, first), *_ = fits.items()
    for name, other in fits.items():
        if other.info["data_hash"] != first.info["data_hash"]:
            raise InputError(
                f"{first_name} and {name} were fitted to different data ({first.info['trials']:,} and "
                f"{counted(other.info['trials'], 'trial')}), or score them as different kinds of response, so they "
                "cannot be compared. Fit both to the same rows and columns."
            )
    notes = [f"{name} is an approximate fit, by SVI." for name, each in fits.items() if each.info["sampler"] == "svi"]
    scores = _scores(fits, by, progress, notes)
    evidence = {"log_evidence": [each.log_evidence for each in fits.values()]}
    evidence["log_evidence_se"] = [each.log_evidence_se for each in fits.values()]
    table = pd.DataFrame(evidence, index=pd.Index(list(fits), name="model"), dtype=float)
    if missing := list(table.index[table["log_evidence"].isna()]):
        notes.append(
            f"There is no reliable estimate of the evidence, and so no Bayes factor, for {', '.join(missing)}."
        )
        if not scores:
            raise InputError(" ".join(notes))
    order = sorted(fits, key=lambda name: -(scores[name].elpd if scores else table["log_evidence"][name]))
    table, best = table.loc[order], order[0]
    table["log_bayes_factor"] = table["log_evidence"] - table["log_evidence"][best]
    table["log_bayes_factor_se"] = (table["log_evidence_se"] ** 2 + table["log_evidence_se"][best] ** 2) ** 0.5
    table.loc[best, "log_bayes_factor_se"] *= 0
    if not scores:
        return Comparison(table, "", notes)
    predictive = {
        name: {
            "elpd": scores[name].elpd,
            "elpd_se": scores[name].se,
            "elpd_diff": scores[name].elpd - scores[best].elpd,
            "elpd_diff_se": scores[name].difference_se(scores[best]),
        }
        for name in order
    }
    table = pd.DataFrame.from_dict(predictive, orient="index").rename_axis("model").join(table)
    return Comparison(table, scores[best].method, notes, scores[best].size)


def _scores(fits: Mapping[str, Fit], by: str | None, progress: Progress | None, notes: list[str]) -> dict[str, Score]:
    if by is not None:
        for name, each in fits.items():
            if by not in each.held_out and each.problem is None:
                raise InputError(f"{name} was not cross-validated by {by}. Fit it again with --cross-validate {by}.")
        done = [int(each.held_out[by].units.attrs["folds"]) for each in fits.values() if by in each.held_out]
        folds = done[0] if done else FOLDS
        scores = {
            name: each.held_out.get(by) or each.cross_validate(by, folds=folds, progress=progress)
            for name, each in fits.items()
        }
    elif cut := [name for name, each in fits.items() if each.info.get("cut")]:
        raise InputError(f"{cut[0]} is a cut fit, which only cross-validation can compare. Give a column to do it by.")
    elif all(each.has_loo for each in fits.values()):
        scores = {name: each.loo() for name, each in fits.items()}
    else:
        raise InputError("A model that has only factors has no trials to compare on. Score its data with observe.")
    first = next(iter(scores.values()))
    if not all(score.pairs_with(first) and score.method == first.method for score in scores.values()):
        if by is not None:
            sizes = ", ".join(f"{name}: {each.method}, {counted(each.size, 'group')}" for name, each in scores.items())
            raise InputError(
                f"These fits were cross-validated in different folds ({sizes}). Use the same number for all, and "
                f"spell each {by} in one way throughout the table."
            )
        notes.append(
            "Leave-one-out would leave out single trials in one fit and whole groups in another, so it is not shown. "
            "Compare them by cross-validation over participants or items."
        )
        return {}
    notes += [f"{name}: {score.caution}" for name, score in scores.items() if score.caution]
    return scores
