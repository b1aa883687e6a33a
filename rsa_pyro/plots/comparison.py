"""Models side by side. The frame is `Comparison.table`, with `model` as a column."""

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from rsa_pyro.plots.panels import panels, wrapped
from rsa_pyro.plots.style import styled


@styled()
def plot_comparison(table: pd.DataFrame, method: str) -> Figure:
    """Each model's distance from the best, with two standard errors on each side."""
    titles = {"elpd_diff": f"elpd difference ({method})", "log_bayes_factor": "log Bayes factor"}
    measures = [name for name in titles if name in table and table[name].notna().any()]
    figure, grid = panels(len(measures), width=4.0, height=0.95 + 0.36 * len(table))
    rows = range(len(table))
    for axes, name in zip(grid, measures, strict=True):
        axes.axvline(0, color="0.4", lw=0.8, ls="--")
        axes.errorbar(table[name], rows, xerr=2 * table[f"{name}_se"], fmt="none")
        sns.scatterplot(x=table[name].to_numpy(), y=rows, s=45, lw=0, zorder=3, ax=axes)
        axes.set_yticks(rows, [wrapped(model, 24, 2) if axes is grid[0] else "" for model in table["model"]])
        axes.set(xlabel=titles[name], ylim=(len(table) - 0.5, -0.5))
    figure.supxlabel(wrapped(f"relative to {table['model'].iloc[0]}", 50, 1), fontsize="medium")
    return figure
