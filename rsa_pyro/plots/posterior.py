"""Posterior draws."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from rsa_pyro.plots.panels import bin_edges, panels, wrapped
from rsa_pyro.plots.style import PALETTE, new_figure, styled

MOST_PANELS = 24
MOST_INTERVALS = 80
_BINS = 36


@styled()
def plot_posterior(draws: pd.DataFrame, prior: pd.DataFrame) -> Figure:
    """A histogram of each column of draws, over the prior's density in the same range."""
    if len(draws.columns) > MOST_PANELS:
        return plot_intervals(draws)
    figure, grid = panels(len(draws.columns), width=3.0, height=2.3)
    for axes, (name, values) in zip(grid, draws.items(), strict=False):
        whole = (values % 1 == 0).all() and np.ptp(values) < 50
        edges = np.arange(values.min() - 0.5, values.max() + 1) if whole else bin_edges(values, _BINS, trim=0.0005)
        axes.stairs(*np.histogram(values, edges, density=True), fill=True, alpha=0.75, label="posterior")
        if name in prior and not whole:
            places = np.linspace(edges[0], edges[-1], 100)
            axes.plot(places, _density(prior[name].to_numpy(), places), color="0.3", lw=1, ls="--", label="prior")
        axes.plot(np.quantile(values, [0.025, 0.975]), [0, 0], color="black", lw=4, clip_on=False, label="95% interval")
        axes.set(xlabel=wrapped(name, 30), ylabel="", yticks=[])
        axes.locator_params(axis="x", nbins=4)
    if len(draws.columns):
        figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, fontsize="small")
    return figure


def _density(draws: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A rough density from a few quantiles. Unlike a kernel estimate, it respects bounds and long tails."""
    shares = np.array([0, 0.02, 0.07, 0.17, 0.33, 0.5, 0.67, 0.83, 0.93, 0.98, 1])
    knots, first = np.unique(np.quantile(draws[np.isfinite(draws)], shares), return_index=True)
    if len(knots) < 2:
        return np.zeros_like(places)
    log_heights = np.log(np.diff(shares[first]) / np.diff(knots))
    middles = [knots[0], *(knots[1:] + knots[:-1]) / 2, knots[-1]]
    return np.exp(np.interp(places, middles, np.pad(log_heights, 1, "edge"), np.nan, np.nan))


@styled()
def plot_intervals(draws: pd.DataFrame) -> Figure:
    """The mean and the 50% and 95% intervals of each column, sorted by the mean."""
    ordered = draws[draws.mean().sort_values().index]
    ends, rows = ordered.quantile([0.025, 0.25, 0.75, 0.975]).to_numpy(), np.arange(len(ordered.columns))
    named = len(rows) <= MOST_INTERVALS
    figure = new_figure(6.4, 1 + 0.17 * len(rows) if named else 5)
    axes = figure.subplots()
    axes.hlines(rows, ends[0], ends[3], color=PALETTE[0], lw=0.8)
    axes.hlines(rows, ends[1], ends[2], color=PALETTE[0], lw=2.4 if named else 1)
    sns.scatterplot(x=ordered.mean().to_numpy(), y=rows, color="black", s=12 if named else 3, lw=0, zorder=3, ax=axes)
    axes.set_yticks(rows if named else [], [name[:60] for name in ordered] if named else [], fontsize="x-small")
    axes.set(xlabel="posterior mean, with 50% and 95% intervals", ylim=(-1, len(rows)))
    return figure
