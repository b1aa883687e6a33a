"""Predictive checks. The frames are those of `Check`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rsa_pyro.plots.panels import bin_edges, panels, wrapped
from rsa_pyro.plots.style import PALETTE, styled

MOST_CONDITIONS = 18
_MOST_ROWS = 40
_MOST_OPTIONS = 12
_MOST_ERROR_BARS = 400
_FEW_TRIALS = 5
_INSIDE, _OUTSIDE = PALETTE[0], PALETTE[3]


@styled()
def plot_against(cells: pd.DataFrame, summary: pd.DataFrame, quantities: Mapping[str, str]) -> Figure:
    """People's mean response against the model's, with the intervals of both."""
    figure, grid = panels(len(summary), width=4.0, height=3.7, columns=2)
    for axes, site in zip(grid, summary.itertuples(), strict=True):
        own = cells[cells["site"] == site.site]
        ranged = own[["observed", "predicted"]].to_numpy()
        if len(own) <= _MOST_ERROR_BARS:
            bars: dict[str, Any] = {"color": "0.6", "lw": 0.8, "alpha": 1 if len(own) < 50 else 0.4}
            # The interval of two or three trials can be many times the scale, and would squash every point.
            sure = own.loc[own["trials"] >= _FEW_TRIALS, ["observed_low", "observed_high"]]
            ranged = np.concatenate([ranged, sure, own[["predicted_low", "predicted_high"]]])
            axes.vlines(own["predicted"], own["observed_low"], own["observed_high"], **bars)
            axes.hlines(own["observed"], own["predicted_low"], own["predicted_high"], **bars)
        size = float(np.clip(2000 / len(own), 6, 36))
        colours = np.where(own["inside"].to_numpy()[:, None], _INSIDE, _OUTSIDE)
        axes.scatter(own["predicted"], own["observed"], c=colours, s=size, lw=0, alpha=0.85, zorder=3)
        ends = _limits(ranged)
        axes.plot(ends, ends, color="0.4", lw=0.8, ls="--", zorder=1)
        fit = "" if np.isnan(site.r2) else f": r² = {site.r2:.3f}"
        axes.set(xlim=ends, ylim=ends, title=wrapped(f"{site.site}{fit}", 40))
        axes.set(xlabel="model", ylabel=f"people ({quantities[site.site]})")
    keys = [grid[0].scatter([], [], color=colour, lw=0) for colour in (_INSIDE, _OUTSIDE)]
    figure.legend(
        keys, ["as predicted", "outside the predictive interval"], loc="outside lower center", ncols=2, fontsize="small"
    )
    return figure


@styled()
def plot_conditions(cells: pd.DataFrame, quantity: str, level: float) -> Figure:
    """People's mean responses over the model's predictive intervals. Of many conditions, the worst are drawn."""
    single = not cells["condition"].duplicated().any()
    most, column, width = (_MOST_ROWS, "condition", 50) if single else (MOST_CONDITIONS, "option", 20)
    misfit = (cells["trials"] * (cells["observed"] - cells["predicted"]) ** 2).groupby(cells["condition"]).mean()
    cells = cells[cells["condition"].isin(misfit.nlargest(most).index)]
    size = cells[["observed", "predicted"]].max(axis=1)
    minor = size.groupby(cells["condition"]).rank(method="first", ascending=False) > _MOST_OPTIONS
    cells = cells[~minor].assign(name=lambda kept: [wrapped(name, width, 1) for name in kept[column]])
    if not single and (numbers := pd.to_numeric(cells["option"], errors="coerce")).notna().all():
        cells = cells.iloc[np.lexsort((numbers, pd.factorize(cells["condition"])[0]))]
    # With one response to a condition, the conditions share a panel.
    groups = [("", cells)] if single else list(cells.groupby("condition", sort=False))
    tallest = max(len(own) for _, own in groups)
    inches = 6.4 if single else 3.0 + 0.07 * cells["name"].str.len().max()
    figure, grid = panels(len(groups), width=inches, height=1.1 + 0.2 * tallest)
    ends = _limits(cells[["observed", "replicated_low", "replicated_high"]].to_numpy())
    lowest = {axes.get_position(original=True).x0: axes for axes in grid}.values()
    for axes, (condition, own) in zip(grid, groups, strict=True):
        rows = np.arange(len(own))
        label = f"model: {level:.0%} predictive interval"
        axes.hlines(rows, own["replicated_low"], own["replicated_high"], color=_INSIDE, lw=8, alpha=0.35, label=label)
        axes.scatter(own["predicted"], rows, marker="|", s=70, color=_INSIDE, label="model: mean")
        axes.scatter(own["observed"], rows, color="black", s=24, lw=0, label="people")
        axes.set_yticks(rows, own["name"])
        axes.set_title("\n".join(wrapped(part, 38, 2) for part in str(condition).split("; ")), fontsize="small")
        axes.set(xlim=ends, ylim=(len(own) - 0.4, -0.6))
        axes.locator_params(axis="x", nbins=5)
        # All panels have one scale, so the lowest of each column shows it.
        axes.tick_params(labelsize="small", labelbottom=axes in lowest)
    shown = [f"the {most} worst-fitting of {len(misfit):,} conditions"] * (len(misfit) > most)
    shown += [f"the {_MOST_OPTIONS} likeliest options"] * bool(minor.any())
    figure.supxlabel(f"{quantity} ({'; '.join(shown)})" if shown else quantity, fontsize="medium")
    figure.legend(
        *grid[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=3 if len(grid) > 1 or single else 1,
        fontsize="small",
    )
    return figure


@styled()
def plot_statistics(simulated: pd.DataFrame, statistics: pd.DataFrame) -> Figure:
    """Each statistic over simulated reruns, with people's value."""
    figure, grid = panels(len(statistics), width=3.4, height=2.5)
    for axes, row in zip(grid, statistics.itertuples(), strict=True):
        values = simulated.loc[simulated["statistic"] == row.statistic, "value"].to_numpy()
        axes.stairs(*np.histogram(values, bin_edges(values, 25)), fill=True, alpha=0.75, label="model")
        axes.axvline(row.observed, color="black", lw=2, label="people")
        axes.set(xlabel=wrapped(row.statistic, 34), ylabel="", yticks=[], title=f"p = {row.p:.3f}")
        axes.locator_params(axis="x", nbins=4)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, fontsize="small")
    return figure


def _limits(values: np.ndarray) -> tuple[float, float]:
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.05 * (high - low or 1)
    return low - margin, high + margin
