"""Lexica and learners that were fitted to people, and people's kinds."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rsa_pyro.plots.panels import wrapped
from rsa_pyro.plots.style import PALETTE, new_figure, styled

_MOST_NUMBERED_CELLS = 150
_MOST_NAMED_GROUPS = 60


@styled()
def plot_entries(entries: pd.DataFrame) -> Figure:
    """A table of numbers between 0 and 1, with words in rows and objects in columns."""
    figure = new_figure(min(2.6 + 0.6 * entries.shape[1], 11), min(1.3 + 0.4 * entries.shape[0], 11))
    numbered = entries.size <= _MOST_NUMBERED_CELLS
    axes = sns.heatmap(entries, vmin=0, vmax=1, cmap="Blues", annot=numbered, fmt=".2f", ax=figure.subplots())
    axes.tick_params(axis="y", rotation=0)
    return figure


@styled()
def plot_learning_curve(curves: pd.DataFrame) -> Figure:
    """Accuracy by `step`, from a row for each participant and step with the columns `people` and `model`."""
    figure = new_figure(6, 3.4)
    axes = figure.subplots()
    shared = {"data": curves, "x": "step", "errorbar": ("se", 1.96), "ax": axes}
    sns.lineplot(y="model", label="model", **shared)
    sns.lineplot(y="people", label="people", color="black", marker="o", ls="", err_style="bars", **shared)
    axes.set(xlabel="trial", ylabel="share of right picks", ylim=(0, 1.05))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


@styled()
def plot_kinds(kinds: pd.DataFrame) -> Figure:
    """A stacked bar for each row of probabilities, sorted by the expected column."""
    kinds = kinds.iloc[np.argsort(kinds.to_numpy() @ np.arange(kinds.shape[1]), kind="stable")]
    figure = new_figure(7.5, 3.2)
    axes = figure.subplots()
    colours = PALETTE if kinds.shape[1] <= 5 else sns.color_palette("viridis", kinds.shape[1])
    edges, tops = np.arange(len(kinds) + 1) - 0.5, kinds.cumsum(axis=1)
    for (name, shares), colour in zip(kinds.items(), colours, strict=False):
        axes.stairs(tops[name], edges, baseline=(tops[name] - shares).to_numpy(), fill=True, color=colour, label=name)
    names = kinds.index.to_frame().astype(str).agg(", ".join, axis=1) if len(kinds) <= _MOST_NAMED_GROUPS else []
    axes.set_xticks(range(len(names)), [wrapped(name, 30, 1) for name in names], rotation=90, fontsize="xx-small")
    axes.tick_params(axis="y", labelsize="small")
    axes.set(xlabel=", ".join(filter(None, kinds.index.names)), xlim=edges[[0, -1]])
    axes.set(ylabel="posterior probability", ylim=(0, 1))
    axes.grid(False)
    figure.legend(loc="outside right upper", title=kinds.columns.name, fontsize="small", ncols=1 + kinds.shape[1] // 12)
    return figure
